import os

import pytest

from agentsim.adapters.watching import watch_imports
from tests.models.loopback import Loopback


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every client's base URL is pinned here, and any request for another host fails unsent."""
    pytest.importorskip("openai")
    import httpx2

    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    watch_imports()  # Or the first simulator would hook `send`, and the end of the test unhook it.
    loopback, send = Loopback(), httpx2.AsyncClient.send
    monkeypatch.setenv("OPENAI_BASE_URL", loopback.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    hosts = set()

    async def send_to_loopback(client, request, **options):
        hosts.add(request.url.host)
        assert request.url.host == "127.0.0.1"
        return await send(client, request, **options)

    monkeypatch.setattr(httpx2.AsyncClient, "send", send_to_loopback)
    with loopback:
        yield loopback
        loopback.shutdown()
    assert hosts <= {"127.0.0.1"}
    loopback.until(lambda: loopback.connections == 0)  # No test may leave a client open.
