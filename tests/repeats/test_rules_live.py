"""The loop rules in a running simulator, where they can also block."""

import pytest

from agentsim import (
    Agent,
    Cycle,
    NoProgress,
    RepeatPolicy,
    Rule,
    SameError,
    ScriptedModel,
    Simulator,
    UsageError,
    call,
)
from agentsim.repeats.watcher import marked


@pytest.fixture
def play():
    """Runs a script, and gives the simulator with the calls that reached a real tool."""
    ran = []

    async def fetch(key: str = "") -> str:
        ran.append(key)
        if key.startswith("bad"):
            raise PermissionError("no access")
        return key

    def play(keys, **policy):
        model = ScriptedModel([*(call("fetch", key=key) for key in keys), "Done."])
        with Simulator(Agent(model, tools=[fetch]), repeats=RepeatPolicy(**policy)) as sim:
            sim.run("go")
            return sim, sim.status, ran

    return play


def levels(sim):
    return list(sim.timeline.repeat_level.dropna())


def test_by_default_rules_report_live_what_they_would_on_a_recording(play):
    keys = [*"abababab", "bad1", "bad2", "bad3", *"cdedcec"]
    sim, status, ran = play(keys)
    assert (status, ran, set(levels(sim))) == ("idle", keys, {"notice"})
    assert [finding.rule for finding in sim.findings] == ["cycle", "same_error", "no_progress"]
    assert list(marked(sim.events, RepeatPolicy())) == list(sim.events)


def test_an_enforced_cycle_is_warned_about_and_then_ended(play):
    sim, status, ran = play("ab" * 20, rules=[Cycle(enforce=True)])
    assert (status, ran) == ("aborted", list("ababa"))
    assert levels(sim) == ["warn"] * 4 + ["abort"]


def test_an_enforced_same_error_lets_a_corrected_call_through(play):
    keys = ["bad1", "bad2", "bad3", "bad4", "bad1", "good", "bad2"]
    sim, status, ran = play(keys, rules=[SameError(enforce=True)])
    assert (status, ran) == ("idle", ["bad1", "bad2", "bad3", "good", "bad2"])
    told = sim.timeline.output[sim.timeline.source == "guard"]
    assert [("same error" in text) for text in told] == [True, True]


def test_an_enforced_same_error_ends_a_model_that_keeps_guessing(play):
    _, status, ran = play([f"bad{n}" for n in range(50)], rules=[SameError(enforce=True)])
    assert (status, len(ran)) == ("aborted", 7)


def test_an_enforced_no_progress_ends_the_turn(play):
    _, status, ran = play("abcbaca" + "bca" * 9, rules=[NoProgress(enforce=True)])
    assert (status, ran) == ("aborted", list("abcbaca"))


def test_a_policy_that_does_not_enforce_overrides_its_rules(play):
    sim, status, ran = play("ab" * 6, rules=[Cycle(enforce=True)], enforce=False)
    assert (status, len(ran), levels(sim)[-1]) == ("idle", 12, "abort")


def test_the_guards_warnings_are_not_the_tools_errors(play):
    sim, _, _ = play([*"aaaab", *"aaaac", *"aaaad"], rules=[SameError()])
    assert {finding.rule for finding in sim.findings} == {"consecutive"}


def test_a_rule_that_raises_gives_a_clear_error(play):
    class Broken(Rule):
        def on_call(self, call, recent):
            raise KeyError("x")

    with pytest.raises(UsageError, match="'Broken' failed at step 2: KeyError"):
        play("a", rules=[Broken()])
