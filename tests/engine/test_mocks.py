import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from agentsim import (
    Agent,
    MockError,
    Simulator,
    ToolContext,
    Toolset,
    call,
    delayed,
    flaky,
    mock_tools,
    one_of,
    sequence,
    tool,
)
from tests.kit import WAIT, Latch, counted, outputs, scripted, sources, values


def find_order(order_id: str, verbose: bool = False):
    return "real"


def once_per_turn(chat):
    return "done" if chat.messages[-1]["role"] == "tool" else call("find_order", order_id="A17")


AGENT = Agent(once_per_turn, tools=[find_order], name="shop")


def ask(sim):
    sim.run("go")
    return outputs(sim)[-1].output


async def async_mock(order_id):
    return f"async {order_id}"


@pytest.mark.parametrize(
    ("mock", "output", "is_error"),
    [
        (None, None, False),
        ({"a": [1]}, {"a": [1]}, False),
        (lambda: "none declared", "none declared", False),
        (lambda verbose, order_id: [order_id, verbose], ["A17", False], False),
        (lambda order_id, /, extra=1: [order_id, extra], ["A17", 1], False),
        (lambda **given: given, {"order_id": "A17", "verbose": False}, False),
        (async_mock, "async A17", False),
        (Mock(return_value=1), 1, False),
        (AsyncMock(return_value=2), 2, False),
        (ConnectionError("down"), "ConnectionError: down", True),
        (TimeoutError, "TimeoutError", True),
        (lambda: 1 / 0, "ZeroDivisionError: division by zero", True),
        (
            lambda order: 1,
            "MockError: The mock asks for 'order', "
            "but the call's arguments are: order_id, verbose.",
            True,
        ),
    ],
    ids=range(13),
)
def test_each_kind_of_mock(either_runner, mock, output, is_error):
    sim = either_runner(AGENT)
    sim.mocks[find_order] = mock
    sim.run("go")
    [event] = outputs(sim)
    assert (event.output, event.is_error, event.source) == (output, is_error, "mock")


def test_the_context_wins_over_the_cell_and_the_cell_over_the_simulator(simulate):
    sim = simulate(AGENT)
    sim.mocks["find_order"] = "simulator"
    cell = sim.cell("a", mocks={find_order: "cell"})
    with mock_tools(AGENT, {find_order: "context"}):
        ask(cell)
    ask(cell)
    ask(sim)
    del sim.mocks[find_order]
    ask(sim)
    assert values(sim) == ["context", "cell", "simulator", "real"]
    assert [event.mock_scope for event in outputs(sim)] == ["context", "cell", "simulator", None]


def test_the_model_still_sees_the_real_schema(simulate):
    sim = simulate(AGENT)
    sim.mocks[find_order] = lambda: 1
    sim.say("go")
    assert list(sim.pending[0].chat.tools[0].parameters["properties"]) == ["order_id", "verbose"]


def test_blocks_nest_merge_and_restore(simulate):
    (a, _), (b, _) = counted("a"), counted("b")
    agent = scripted(*[[call("a"), call("b")], "done"] * 3, tools=[a, b])
    sim = simulate(agent)
    with mock_tools(agent, {a: "outer", b: "outer"}):
        with pytest.raises(KeyError), mock_tools(agent, {b: "inner"}):  # noqa: PT012
            sim.run("go")
            raise KeyError
        sim.run("go")
    sim.run("go")
    assert values(sim) == ["outer", "inner", "outer", "outer", "real", "real"]


def test_a_block_names_an_instance_a_name_or_a_class(simulate):
    class Special(Agent):
        pass

    special = Special(once_per_turn, tools=[find_order], name="special")
    namesake = Agent(once_per_turn, tools=[find_order], name="shop")
    sims = [simulate(agent) for agent in (AGENT, namesake, special)]
    for selector, mocked in [
        (AGENT, [1, 0, 0]),
        ("shop", [1, 1, 0]),
        (Special, [0, 0, 1]),
        (Agent, [1, 1, 1]),
    ]:
        with mock_tools(selector, {find_order: "mock"}):
            assert [ask(sim) == "mock" for sim in sims] == mocked


def test_a_mock_is_looked_up_when_the_call_is_released(either_runner):
    sim = either_runner(AGENT)
    with mock_tools(AGENT, {find_order: "when it was asked for"}):
        sim.run("go", until=find_order)
    sim.run()
    sim.run("go", until=find_order)
    with mock_tools(AGENT, {find_order: "when it was released"}):
        sim.step()
    assert values(sim) == ["real", "when it was released"]


def test_200_overlapping_tasks_each_see_only_their_own_mock():
    async def main():
        inside, in_the_mock = asyncio.Barrier(201), asyncio.Barrier(200)

        async def session(number):
            async def mock():
                await in_the_mock.wait()  # All 200 calls are in progress at once.
                return number

            with mock_tools(AGENT, {find_order: mock}):
                await inside.wait()
                async with Simulator(AGENT) as sim:
                    await asyncio.create_task(sim.arun("go"))
            return values(sim)

        sessions = asyncio.gather(*map(session, range(200)))
        await inside.wait()
        async with Simulator(AGENT) as outer:
            await outer.arun("go")
        return await sessions, values(outer)

    seen, outer = asyncio.run(main())
    assert seen == [[number] for number in range(200)]
    assert outer == ["real"]


def test_cells_keep_their_mocks_apart(simulate):
    sim = simulate(AGENT)
    a, b = sim.cell("a", mocks={find_order: "a"}), sim.cell(mocks={find_order: "b"})
    assert [ask(a), ask(b), ask(sim), ask(sim.cell()), ask(sim.cell("a"))] == [
        *("a", "b", "real", "real", "a")
    ]


def test_making_a_cell_again_takes_new_definitions_and_keeps_toggles(simulate):
    (a, _), (b, _), (c, _) = counted("a"), counted("b"), counted("c")
    sim = simulate(scripted(tools=[a, b, c]))
    first = sim.cell("x", mocks={a: 1, b: 1, c: 1})
    del first.mocks[a]
    again = sim.cell("x", mocks={a: 2, b: 2})
    assert dict(again.mocks) == dict(first.mocks) == {"b": 2}
    again.mocks.choose(a, "mock")
    again.mocks[b] = "edited"
    assert dict(sim.cell("x", mocks={a: 2, b: 2}).mocks) == {"a": 2, "b": "edited"}
    assert dict(sim.cell("x", mocks={a: 2, b: 3}).mocks) == {"a": 2, "b": 3}


def test_named_mocks(simulate):
    cell = simulate(AGENT).cell("x", mocks={find_order: one_of(shipped=1, lost=2)})
    assert (ask(cell), cell.mocks.options(find_order)) == (1, {"shipped": 1, "lost": 2})
    cell.mocks.choose(find_order, "lost")
    assert ask(cell.cell("x", mocks={find_order: one_of(shipped=3, lost=4)})) == 4
    with pytest.raises(MockError, match="shipped, lost"):
        cell.mocks.choose(find_order, "found")


def test_a_mock_for_no_tool_suggests_the_nearest(simulate):
    sim = simulate(AGENT)
    mistakes = [
        lambda: sim.mocks.update(find_ordr=1),
        lambda: sim.cell("a", mocks={"find_ordr": 1}),
        lambda: mock_tools(AGENT, {"find_ordr": 1}),
    ]
    for mistake in mistakes:
        with pytest.raises(MockError, match="Did you mean 'find_order'"):
            mistake()
    with mock_tools("shop", {"find_ordr": 1}), pytest.raises(MockError, match="find_order"):
        sim.run("go")
    assert sim.events == ()
    with mock_tools("another agent", {"its tool": 1}):
        assert ask(sim) == "real"


def test_a_mock_for_no_tool_of_a_toolset_is_an_error_before_anything_runs(simulate):
    class Orders(Toolset):
        async def get_tools(self):
            return [tool(find_order)]

    sim = simulate(Agent(once_per_turn, tools=[Orders()]))
    sim.mocks["find_ordr"] = 1
    with pytest.raises(MockError, match="Did you mean 'find_order'"):
        sim.run("go")
    sim.mocks = {"find_order": 2}
    sim.run()
    assert values(sim) == [2]


def test_a_sequence_is_counted_per_simulator_and_carries_on_in_a_fork(simulate):
    mock = sequence(1, ValueError("two"), lambda order_id: order_id)
    first, second = simulate(AGENT), simulate(AGENT)
    first.mocks[find_order] = second.mocks[find_order] = mock
    assert [ask(first), ask(second), ask(first)] == [1, 1, "ValueError: two"]
    fork = simulate.add(first.fork(at=4))
    fork.run()
    assert values(fork) == [1, "ValueError: two"]
    assert [ask(first), ask(first)] == ["A17", "A17"]


def test_flakiness_is_fixed_by_its_seed(simulate):
    def pattern(**options):
        sim = simulate(AGENT, repeats=None)
        sim.mocks[find_order] = flaky("ok", **options)
        return [ask(sim) != "ok" for _ in range(100)]

    assert pattern(rate=0.3, seed=1) == pattern(rate=0.3, seed=1) != pattern(rate=0.3, seed=2)
    assert 15 < sum(pattern(rate=0.3, seed=1)) < 45
    assert (sum(pattern(rate=0)), sum(pattern(rate=1))) == (0, 100)


def test_a_delay_runs_into_the_tools_timeout(simulate):
    sim = simulate(Agent(once_per_turn, tools=[tool(find_order, timeout=0.01)]))
    sim.mocks[find_order] = delayed("late", 3600)
    assert ask(sim).startswith("TimeoutError")
    patient = simulate(AGENT)
    patient.mocks[find_order] = delayed("late", 0.001)
    assert (ask(patient), sources(sim)) == ("late", ["mock"])


@pytest.mark.parametrize(
    "mistake",
    [sequence, one_of, lambda: delayed(1, -1), lambda: flaky(1, 2), lambda: mock_tools(AGENT, [1])],
)
def test_mistaken_mocks(mistake):
    with pytest.raises(MockError):
        mistake()


def test_a_mock_can_keep_state(simulate):
    def mock(context: ToolContext):
        context.state["asked"] = context.state.get("asked", 0) + 1
        return context.state["asked"]

    sim = simulate(AGENT)
    sim.mocks[find_order] = mock
    assert [ask(sim), ask(sim), sim.state] == [1, 2, {"asked": 2}]


def test_ready_made_mocks_nest_without_losing_a_result(simulate):
    sim = simulate(AGENT, repeats=None)
    sim.mocks[find_order] = sequence("x", flaky(sequence(*range(20)), error=OSError))
    assert [ask(sim) for _ in range(20)].count("OSError") > 3
    results = [value for value in values(sim) if value != "OSError"]
    assert results == ["x", *range(len(results) - 1)]


def test_an_interrupted_call_uses_up_no_result(simulate):
    latch, sim = Latch(), simulate(AGENT)
    sim.mocks[find_order] = sequence(latch.tool, "second")
    sim.run("go", until=find_order)
    sim.step(timeout=0)
    assert latch.started.wait(WAIT)
    sim.stop()
    latch.finish()
    sim.run()
    assert values(sim) == ["finished"]


def test_a_decorated_tool_can_be_its_own_mock(simulate):
    @tool(timeout=60)
    def real(order_id: str, context: ToolContext):
        return [order_id, context.state]

    sim = simulate(AGENT)
    sim.mocks[find_order] = delayed(real, 0)
    assert ask(sim) == ["A17", {}]
