import importlib
import os

import pytest

from tests.adapters.kit import KITS, LACKING
from tests.adapters.providers.models import KEY_VARIABLE
from tests.adapters.providers.pairs import SCRIPT, Pair
from tests.adapters.providers.server import KEY, StandIn
from tests.adapters.shop import Shop

os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_BANNER="1",
    LANGSMITH_TRACING="false",
    OTEL_SDK_DISABLED="true",
    DO_NOT_TRACK="1",
    HF_HUB_OFFLINE="1",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
)


def pytest_generate_tests(metafunc):
    if "kit" in metafunc.fixturenames:
        lacking = LACKING.get(metafunc.function.__name__, ())
        metafunc.parametrize("kit", [name for name in KITS if name not in lacking], indirect=True)


@pytest.fixture
def kit(request):
    """One framework's way to build the agents of the conformance suite."""
    pytest.importorskip(KITS[request.param])
    return importlib.import_module(f"tests.adapters.kits.{request.param}")


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with StandIn(list(SCRIPT)) as server:
        yield server


@pytest.fixture
def pair(request, server, shop):
    return Pair(request.param, server, shop)
