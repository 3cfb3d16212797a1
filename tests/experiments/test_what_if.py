"""Forks with a change, resuming, sandboxes, simulated users and seeds."""

import random

import pytest

from agentsim import (
    Agent,
    HumanModel,
    Sandbox,
    ScriptedModel,
    SimulatedUser,
    Simulator,
    StateError,
    UsageError,
    adapt,
    call,
    load,
)
from agentsim.simulator.commands import Back
from tests.kit import counted, scripted, sources, values


def parrot(name="agent", tools=(), first=None):
    """It calls a tool, and then says its instructions."""

    def model(chat):
        return chat.messages[0]["content"] if chat.position else first or call("lookup")

    return Agent(model, tools=[counted()[0], *tools], name=name, instructions=f"I am {name}.")


def reloaded(sim, folder):
    sim.save(folder / "run.jsonl")
    return load(folder / "run.jsonl")


def test_a_change_holds_from_its_step_on_and_leaves_the_parent_alone(simulate, tmp_path):
    sim = simulate(agent := parrot())
    sim.run("go")
    fork = sim.fork(at=2, instructions=lambda old: f"{old} Really.")
    fork.run()
    assert (fork.result, sim.result, agent.instructions) == (
        "I am agent. Really.",
        *["I am agent."] * 2,
    )
    for run in (fork, fork.fork(), reloaded(fork, tmp_path)):
        texts = [run.request(step).messages[0]["content"] for step in (1, 3)]
        assert (texts, run.stale_replies) == ([sim.result, fork.result], [])
    fork.rewind(at=3, instructions=str.upper).run()
    assert fork.result == "I AM AGENT. REALLY."
    fork.rewind(at=3, branch=fork.branches[0]).run()
    assert fork.result == "I am agent. Really."


def test_a_change_at_the_present_reaches_the_pending_call(simulate):
    sim = simulate(parrot())
    sim.run("go", max_steps=2)
    fork = sim.fork(instructions="New.")
    assert fork.pending[0].chat.messages[0]["content"] == "New."
    sim.rewind(model=HumanModel()).run()
    assert "by hand" in sim.reason


def test_a_change_is_for_the_agent_that_acts_and_a_dict_reaches_others(simulate):
    sim = simulate(parrot("boss", [parrot("clerk").as_tool()], call("clerk", request="go")))
    sim.run("go")

    def said(**changes):
        fork = sim.fork(**changes)
        fork.run()
        return values(fork)[-1], fork.result

    assert said(at=1, instructions="New.") == ("I am clerk.", "New.")
    assert said(at=3, instructions="New.") == ("New.", "I am boss.")
    assert said(at=1, instructions={"clerk": "A."}) == ("A.", "I am boss.")
    with pytest.raises(UsageError, match="Did you mean 'clerk'"):
        sim.fork(instructions={"clerks": "New."})
    with pytest.warns(RuntimeWarning, match="'nobody' has not applied"):
        said(at=1, instructions={"nobody": "New."})
    with pytest.raises(UsageError, match="cannot use 'gpt-4o'"):
        sim.fork(at=1, model="gpt-4o")


@pytest.mark.parametrize("way", ["fork", "rewind", "resume"])
def test_edited_code_is_swapped_in(simulate, tmp_path, way):
    sim = simulate(scripted(call("lookup", n=1), call("lookup", n=2), "done", tools=[counted()[0]]))
    sim.run("go")
    lookup, runs = counted(result="mended")
    agent = scripted("unused", call("lookup", n=2), "done", tools=[lookup], name="new")
    if way == "resume":
        other = Simulator.resume(reloaded(sim, tmp_path), agent, at=3)
    else:
        other = getattr(sim, way)(at=3, agent=agent)
    with other:
        other.run()
        assert (values(other), sources(other), runs) == (
            ["real", "mended"],
            ["replay", "real"],
            [{"n": 2}],
        )


def test_a_model_that_carries_on_a_replay_gets_the_recorded_request(simulate, tmp_path):
    sim, seen = simulate(parrot("boss", [parrot("clerk").as_tool()])), []
    sim.run("go")
    recording = reloaded(sim, tmp_path)
    recording.metadata.clear()
    replay = simulate.replay(recording, model=lambda chat: seen.append(chat) or "Other.")
    replay.mocks["lookup"] = "changed"
    replay.run()
    assert (seen[0].messages[0], seen[0].tools) == (
        sim.request(3).messages[0],
        sim.request(3).tools,
    )


def counting(made):
    def make():
        world = []

        def add(n: int):
            world.append(n)
            return len(world)

        made.append(world)
        batch = [call("add", n=2), call("add", n=3)]
        return scripted(call("add", n=1), batch, call("add", n=4), "done", tools=[add]), world

    return Sandbox(make)


def test_a_sandbox_has_a_world_for_each_run_as_it_was_at_that_step(simulate, tmp_path):
    made = []
    sim = simulate(counting(made))
    sim.run("go", max_steps=3)
    sim.step(5)
    sim.step(4)
    sim.run(until="add")
    sim.answer("by hand")
    sim.run()
    assert (sim.world, len(made)) == ([1, 3, 2], 1)
    assert [sim.fork(at=step).world for step in (2, 3, 6, None)] == [[], [1], [1, 3, 2], [1, 3, 2]]
    recording = reloaded(sim, tmp_path)
    with Simulator.resume(recording, counting(made), at=6) as resumed:
        replay = simulate.replay(recording, agent=counting(made))
        replay.run()
        assert (resumed.world, replay.world, recording.world) == ([1, 3, 2], [1, 3, 2], None)
    assert (sim.rewind(at=3).world, made[0], len(made)) == ([1], [1, 3, 2], 8)
    sim.allow_real = False
    with pytest.raises(StateError, match="allow_real is off"):
        sim.fork()
    sim.reset()
    assert sim.world == []


def test_a_world_that_comes_out_otherwise_is_warned_of(simulate):
    clock = iter(range(9))

    def make():
        def now():
            return next(clock)

        return adapt(lambda text: now(), tools=[now]), None

    sim = simulate(Sandbox(make))
    sim.run("go")
    with pytest.warns(RuntimeWarning, match="may not be as it was"):
        assert sim.fork().result == 0
    with pytest.raises(UsageError, match=r"return \(agent, world\)"):
        Simulator(Sandbox(dict))


def customer(seen, **options):
    def model(chat):
        seen.append(list(chat.messages))
        return ["Hello.", "More.", "###STOP###"][chat.position]

    return SimulatedUser(model, "Get help.", **options)


def helpful():
    return scripted(
        call("lookup"), "First.", "Second.", "Third.", tools=[counted(result="secret")[0]]
    )


def said(run):
    return [(event.turn, event.text) for event in run.events if event.kind == "message"]


def test_a_simulated_user_plays_the_whole_conversation(simulate, tmp_path):
    seen = []
    sim = simulate(helpful(), user=customer(seen))
    assert [(pending.step, pending.agent) for pending in sim.pending] == [(1, "user")]
    sim.run()
    texts = ["Hello.", "First.", "More.", "Second.", "###STOP###"]
    assert (sim.status, said(sim)) == ("idle", list(zip([1, 1, 2, 2, 3], texts, strict=True)))
    assert [(m["role"], m["content"]) for m in seen[-1][2:]] == list(
        zip(["assistant", "user"] * 2, texts, strict=False)
    )
    assert ("Get help." in seen[0][0]["content"], "secret" in str(seen)) == (True, False)
    assert list(sim.model_calls.agent) == ["user", "agent", "agent", "user", "agent", "user"]
    for step in range(1, 8):
        seen.clear()
        fork = sim.fork(at=step)
        assert (seen, [pending.step for pending in fork.pending]) == ([], [step])
        fork.run()
        assert (fork.diff(sim).empty, fork.request(5)) == (True, sim.request(5))
    for agent in (None, helpful()):
        replay = simulate.replay(reloaded(sim, tmp_path), agent=agent)
        replay.run()
        assert (replay.status, replay.diff(sim).empty) == ("idle", True)
    sim._send(Back())
    assert [pending.step for pending in sim.pending] == [7]


def test_the_users_turn_can_be_taken_by_hand_and_is_capped(simulate):
    sim = simulate(helpful(), user=customer([], max_turns=2))
    with pytest.raises(UsageError, match="no tool call"):
        sim.answer(call("lookup"))
    sim.run("By hand.")
    assert (sim.status, [text for _, text in said(sim)]) == (
        "idle",
        ["By hand.", "First.", "More.", "Second."],
    )


def test_one_seed_gives_one_run_in_any_order(simulate):
    helper = Agent(lambda chat: str(chat.random.random()), name="helper")
    agent = Agent(
        ScriptedModel([[call("helper", request="a")] * 2, "done"]), tools=[helper.as_tool()]
    )

    def drawn(sim, order=0):
        chance = random.Random(order)
        while sim.pending:
            sim.step(chance.choice(sim.pending))
        return sorted((event.step, event.output) for event in sim.events if event.output)

    def run(seed, order=0):
        sim = simulate(agent, seed=seed)
        sim.say("go")
        return drawn(sim, order), sim

    first, sim = run(1)
    assert first[0][1] != first[1][1]
    assert all(run(1, order)[0] == first for order in range(6))
    assert run(2)[0] != first != run(None)[0]
    assert drawn(sim.fork(at=2, seed=1)) == first != drawn(sim.fork(at=2))
