"""Each SDK with a hooked name taken away. `test_unknown_versions.py` runs this."""

import logging.handlers
import sys

import pytest

from agentsim import Simulator
from tests.adapters.providers.loops import STYLES
from tests.adapters.providers.pairs import TEXTS, finish, played
from tests.adapters.test_sdk_loops import Chatbot
from tests.adapters.unknown.renaming import rename

GONE = {
    "openai": "_sleep_for_retry",
    "anthropic": "_sleep_for_retry",
    "google.genai": "_async_request",
}
rename({sdk: rf"\b{name}\b" for sdk, name in GONE.items()})
said = logging.handlers.BufferingHandler(10_000)
logging.getLogger("agentsim").addHandler(said)


@pytest.mark.parametrize("way", ["sync", "async", "stream", "async stream"])
@pytest.mark.parametrize("wire", STYLES)
def test_its_requests_are_held_at_the_transport(wire, way, server, shop, monkeypatch):
    bot = Chatbot(wire, way, server, shop)
    bot.bare(monkeypatch)
    bare = server.take()
    with played(bot.agent()) as sim:
        assert server.take() == bare
        with sim.fork(at=4) as fork:
            assert server.take() == []
            finish(fork)
        assert server.take() == bare[1:]
    gone = f".{GONE[STYLES[wire].sdk]} is gone"
    warnings = (record.getMessage() for record in said.buffer)
    (text,) = [text for text in warnings if gone in text and STYLES[wire].sdk in text]
    assert text.endswith("each retry is a model call of its own.")


def test_none_of_its_hooks_is_left_in_place(server, shop):
    bot, server.outages = Chatbot("chat", "sync", server, shop), 1
    with Simulator(bot.agent(max_retries=1)) as sim:
        sim.say(TEXTS[0])
        sim.step()
        # With its hooks, the retry would have been inside the first call.
        assert ([call.kind for call in sim.pending], len(server.take())) == (["model"], 1)
    client = sys.modules["openai._base_client"].SyncAPIClient
    assert not hasattr(client.request, "__wrapped__")
