"""`replace=`, `settings=` and `blame` reach the provider, whatever runs the agent."""

import json

import pytest

from agentsim import Simulator, UsageError, blame
from tests.adapters.kit import INSTRUCTIONS, Script
from tests.adapters.providers.pairs import SCRIPT, TEXTS, every_pair, finish, only, played
from tests.adapters.providers.wires import Says
from tests.adapters.shop import FIND

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
PAIRS = {
    INSTRUCTIONS: f"{INSTRUCTIONS} Now.",
    TEXTS[0]: f"{TEXTS[0]} Now.",
    SCRIPT[0].text: f"{SCRIPT[0].text} Now.",
    "Look up an order.": "Look up an order. Now.",
    "The order's id.": "The order's id. Now.",
    "pending": "pending now",
}


async def find_order(order_id: str) -> dict:
    """Look up an order.

    Args:
        order_id: The order's id.
    """
    return {"status": "pending"}


def blanks_in(data):
    if isinstance(data, list):
        return [blank for each in data for blank in blanks_in(each)]
    if not isinstance(data, dict):
        return []
    names = ["text", "parts", "system", *([] if data.get("tool_calls") else ["content"])]
    own = [data] if any(data.get(name, "x") in ("", []) for name in names) else []
    return own + blanks_in(list(data.values()))


def without_strict(bodies):
    """LiveKit asks for it only for a function whose parameters it reads itself."""
    for body in bodies:
        body["tools"] = json.dumps(body["tools"]).count("Now.")
    return bodies


@every_pair
def test_text_and_settings_reach_the_provider_and_the_request_stays_valid(pair, server):
    pair.tools = [find_order, *pair.tools[1:]]
    with played(pair.agent()) as sim:
        before = server.take()[1]
        expected = json.dumps(before)
        pairs = {old: new for old, new in PAIRS.items() if old in expected}
        assert len(pairs) >= len(PAIRS) - 1  # Not every framework sends a parameter's description.
        for old, new in pairs.items():
            expected = expected.replace(old, new)
        with sim.fork(at=4, replace=pairs) as fork:
            finish(fork)
            assert "Look up an order. Now." in str(fork.request(4).tools)
        sent, expected = server.take()[0], json.loads(expected)
        if pair.framework == "livekit":
            sent, expected = without_strict([sent, expected])
        assert sent == expected

        emptied = dict.fromkeys([*pairs, sim.request(4).messages[0]["content"]], "")
        with sim.fork(at=4, replace=emptied, settings={"max_tokens": 1234}) as fork:
            fork.step()
            assert 1234 in flat(fork.request(4).settings)
        (sent,) = server.take()
        assert [old for old in pairs if old in json.dumps(sent)] == []
        assert (len(blanks_in(sent)) <= len(blanks_in(before)), flat(sent).count(1234)) == (True, 1)


def flat(data):
    inner = data.values() if isinstance(data, dict) else None
    return [data] if inner is None else [leaf for each in inner for leaf in flat(each)]


def test_a_frameworks_own_scripted_model_gets_the_text_too(kit, shop):
    script = Script(FIND, "Done.")
    with Simulator(kit.agent(script, shop.tools)) as sim:
        sim.run("Where is it?")
        with sim.fork(at=3, replace={"Where": "How", "pending": "lost"}) as fork:
            fork.run()
    assert (script.heard[-1][0], "lost" in script.last_heard) == ("How is it?", True)


@only(
    *("own-chat", "pydantic_ai-anthropic", "openai_agents-responses"),
    *("adk-gemini", "langchain-chat", "livekit-chat"),
)
def test_blame_asks_the_agents_own_model(pair, server, shop):
    def says(position, _, body):
        is_misled = "pending" in json.dumps(body) and "Pay an order back." in json.dumps(body)
        find = SCRIPT[1].calls[0]
        calls = [find, ("refund", find[1]) if is_misled else SCRIPT[0].calls[1]]
        return Says(None, (calls[position],))

    server.says = says
    with Simulator(pair.agent()) as sim:
        sim.run(TEXTS[0], until="refund")
        server.take()
        why = blame(sim, "refund", seed=1, progress=False)
    found = dict(zip(why.pieces["where"], why.pieces.source_step.fillna(0), strict=True))
    assert found == {
        "the description of refund": 0,
        "the field status of the result of find_order": 2,
    }
    assert (len(server.take()), shop.ran) == (why.model_calls, ["B2"])


@only("pydantic_ai-chat", "adk-gemini")
def test_a_setting_that_the_framework_would_pass_over_is_refused(pair):
    with played(pair.agent()) as sim, pytest.raises(UsageError, match="Did you mean 'temperature'"):
        sim.fork(at=1, settings={"temprature": 0})


def test_settings_that_reach_no_provider_are_refused():
    pytest.importorskip("livekit.agents")
    from tests.adapters.kits import livekit

    with Simulator(livekit.agent(Script("Done."))) as sim:
        sim.run("Go.")
        with (
            sim.fork(at=1, settings={"seed": 1}) as fork,
            pytest.raises(UsageError, match="sent none"),
        ):
            fork.run()
