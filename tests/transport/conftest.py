import asyncio
import json

import pytest

from tests.transport.clients import CLIENTS
from tests.transport.server import AWS_KEY, AWS_SECRET, Server


@pytest.fixture(autouse=True)
def nothing_leaves_the_machine(monkeypatch):
    settings = {
        "AWS_ACCESS_KEY_ID": AWS_KEY,
        "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        "LANGSMITH_TRACING": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "OTEL_SDK_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture(params=CLIENTS)
def post(request):
    """Returns a sync `post(url, data, take)`."""
    if (library := request.param.split()[-1]) not in ("urllib", "http.client"):
        pytest.importorskip(library)

    def send(url, data, take):
        if (running := CLIENTS[request.param](url, json.dumps(data).encode(), take)) is not None:
            asyncio.run(running)

    return send
