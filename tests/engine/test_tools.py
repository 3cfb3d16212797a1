import asyncio
import dataclasses
import datetime
import enum
import functools
import sys
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field

from agentsim import Agent, Tool, ToolCall, ToolContext, ToolError, UsageError, call, load, tool
from tests.kit import Latch, counted, of_kind, outputs, scripted, values


class Seat(BaseModel):
    row: int
    letter: Literal["A", "B"]


def book(seat: "Seat", day: datetime.date, bags: Annotated[int, Field(ge=0)] = 0) -> dict:
    """Book a seat.

    Args:
        seat: Where to sit.
        day: When to fly.
    """
    return {"row": seat.row, "weekday": day.weekday(), "bags": bags}


def result_of(simulate, function, request):
    sim = simulate(scripted(request, "done", tools=[function]))
    sim.run("go")
    assert sim.status == "idle"
    [output] = outputs(sim)
    return output


def test_the_schema_comes_from_annotations_and_the_docstring():
    made = Tool(book)
    assert (made.name, made.description) == ("book", "Book a seat.")
    assert made.parameters["required"] == ["seat", "day"]
    assert made.parameters["properties"]["day"] == {
        "type": "string",
        "format": "date",
        "description": "When to fly.",
    }
    assert made.parameters["properties"]["bags"] == {"type": "integer", "minimum": 0, "default": 0}


def test_arguments_arrive_as_their_annotated_types(simulate):
    request = call("book", seat={"row": "3", "letter": "A"}, day="2030-01-01")
    assert result_of(simulate, book, request).output == {"row": 3, "weekday": 1, "bags": 0}


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"n": "many"}, "n: Input should be a valid integer"),
        ({}, "n: Missing"),
        ({"n": 1, "m": 2}, "m: Unexpected"),
        ('{"n": 1', "must be one JSON object"),
        ("[1]", "must be one JSON object"),
        ([1], "must be one JSON object"),
        ("[" * 100_000, "must be one JSON object"),
    ],
    ids=range(7),
)
def test_bad_arguments_become_an_error_that_the_model_sees(simulate, arguments, says):
    runs = []

    def count(n: int):
        runs.append(n)

    def model(chat):
        return chat.last_output if chat.last_is_error else ToolCall("count", arguments)

    sim = simulate(Agent(model, tools=[count]))
    sim.mocks[count] = lambda: runs.append("mock")
    sim.run("go")
    assert (runs, outputs(sim)[0].is_error) == ([], True)
    assert says in sim.events[-1].text


@pytest.mark.parametrize(
    ("arguments", "parsed"), [("", {}), (None, {}), ('{"a": 1}', {"a": 1}), ({"a": 1}, {"a": 1})]
)
def test_arguments_as_servers_send_them(simulate, arguments, parsed):
    lookup, runs = counted()
    assert not result_of(simulate, lookup, ToolCall("lookup", arguments)).is_error
    assert runs == [parsed]


def test_empty_and_doubled_ids_are_replaced_on_both_call_and_output(simulate):
    batch = [ToolCall("lookup", {"n": n}, given) for n, given in enumerate(["", "", "x", "x"])]
    sim = simulate(scripted(batch, "done", tools=[counted()[0]]))
    sim.run("go")
    ids = {event.step: event.call_id for event in of_kind(sim, "function_call")}
    assert len(set(ids.values()) - {"", None}) == 4
    assert {event.step: event.call_id for event in outputs(sim)} == ids


def test_an_unknown_tool_is_an_error_with_the_nearest_name(simulate):
    output = result_of(simulate, book, call("bok"))
    assert output.is_error
    assert output.output == "Error: there is no tool named 'bok'. Did you mean 'book'?"


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (ValueError("no seat"), "ValueError: no seat"),
        (SystemExit(3), "SystemExit: 3"),
        (asyncio.CancelledError(), "CancelledError"),
    ],
)
@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_tool_that_raises_keeps_its_traceback_for_the_user(either_runner, error, text, kind):
    def sync():
        raise error.with_traceback(None)

    async def asynchronous():
        raise error.with_traceback(None)

    output = result_of(
        either_runner, tool(sync if kind == "sync" else asynchronous, name="f"), call("f")
    )
    assert (output.output, output.is_error, output.source) == (text, True, "real")
    assert "raise error" in output.traceback
    assert "passage.py" not in output.traceback


def test_exit_stop_iteration_and_tool_error(simulate):
    assert result_of(simulate, tool(lambda: sys.exit(1), name="f"), call("f")).is_error
    assert result_of(simulate, tool(lambda: next(iter(())), name="f"), call("f")).is_error

    def refuse():
        raise ToolError("ask for a date first")

    assert result_of(simulate, refuse, call("refuse")).output == "Error: ask for a date first"


def test_every_kind_of_callable_is_a_tool(simulate):
    class Shop:
        factor = 2

        @tool(timeout=30)
        def method(self, n: int):
            return n * self.factor

        async def __call__(self, n: int):
            return n + 1

    def positional(n: int, /, json: int = 1, model_config: int = 2, _hidden: int = 3):
        return n + json + model_config + _hidden

    def add(n: int, m: int):
        return n + m

    log = []

    def remember(n: int, into=log):
        into.append(n)

    tools = [Shop().method, Shop(), positional, functools.partial(add, m=5), remember]
    names = ["method", "Shop", "positional", "add", "remember"]
    sim = simulate(scripted(*(call(name, n=10) for name in names), "done", tools=tools))
    sim.run("go")
    assert (values(sim), log) == ([20, 11, 16, 15, None], [10])


def test_a_tool_that_cannot_be_described_is_refused_at_once():
    def frame(data: pd.DataFrame): ...

    def pages():
        yield 1

    for function in (frame, pages):
        with pytest.raises(UsageError, match=function.__name__):
            scripted(tools=[function])
    with pytest.raises(UsageError, match=r"two tools named 'book'.*tools\[0\].*tools\[1\]"):
        scripted(tools=[book, tool(frame, name="book", parameters={"type": "object"})])


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int


class Unprintable:
    def __repr__(self):
        raise RuntimeError


def cyclic():
    loop = {"name": "a"}
    loop["self"] = loop
    return loop


@pytest.mark.parametrize(
    ("result", "logged"),
    [
        (pd.DataFrame({"a": [1, 2]}), [{"a": 1}, {"a": 2}]),
        (np.array([1.5]), [1.5]),
        (b"\xff", "b'\\xff'"),
        (cyclic(), {"name": "a", "self": "<cycle>"}),
        ([float("nan"), float("inf")], ["NaN", "Infinity"]),
        ({1: (2, {3}), "1": None}, {"1": [2, [3]], "1'": None}),
        (
            [Colour.RED, Point(1), Seat(row=1, letter="A")],
            ["red", {"x": 1}, {"row": 1, "letter": "A"}],
        ),
        (Unprintable(), "<Unprintable>"),
        ("\ud800\u2028", "\ud800\u2028"),
        (1 << 20_000, hex(1 << 20_000)),
    ],
    ids=range(10),
)
def test_a_result_that_is_not_json_is_logged_shown_and_saved(simulate, tmp_path, result, logged):
    seen = []

    def model(chat):
        seen.append((chat.last_output, chat.messages[-1]))
        return "done" if chat.position else call("lookup")

    sim = simulate(Agent(model, tools=[counted(result=result)[0]]))
    sim.run("go")
    assert (sim.status, values(sim)) == ("idle", [logged])
    assert type(seen[-1][0]) is type(result)
    assert sim.styled.to_html().encode()
    sim.save(tmp_path / "run.jsonl")
    assert load(tmp_path / "run.jsonl").events == sim.events


def test_a_result_nested_beyond_reason_is_cut(simulate, tmp_path):
    deep = []
    for _ in range(10_000):
        deep = [deep]
    sim = simulate(scripted(call("lookup"), "done", tools=[counted(result=deep)[0]]))
    sim.run("go")
    sim.save(tmp_path / "run.jsonl")
    assert "<nested too deeply>" in str(values(load(tmp_path / "run.jsonl")))


def test_nothing_can_rewrite_history(simulate):
    basket, sent = [], {"items": ["tea"]}

    def add(items: list):
        items.append("changed by the tool")
        basket.append("item")
        return basket

    def model(chat):
        if chat.position:
            chat.last_output.append("changed by the model")
        return ToolCall("add", sent) if chat.position < 2 else "done"

    sim = simulate(Agent(model, tools=[add]))
    sim.run("go", until=add)
    sim.pending[0].arguments["items"].append("changed by the user")
    sim.run()
    sent["items"].clear()
    sim.timeline.output[2].append("changed by the user")
    assert values(sim) == [["item"], ["item", "item"]]
    assert [e.arguments for e in of_kind(sim, "function_call")] == [{"items": ["tea"]}] * 2


def test_a_timeout_ends_the_call_with_an_error(either_runner):
    latch = Latch()
    output = result_of(either_runner, tool(latch.tool, timeout=0.01), call("slow"))
    assert output.output == "TimeoutError: slow gave no result within 0.01 seconds"
    assert latch.cancelled


def test_a_redefined_tool_is_used_from_the_next_model_call_and_keeps_its_mock(simulate):
    agent = scripted(*[call("lookup"), "done"] * 3, tools=[counted(result="old")[0]])
    sim = simulate(agent)
    sim.run("one")
    agent.tools[0] = new = counted(result="new")[0]
    sim.run("two")
    sim.mocks[new] = "mocked"
    sim.run("three")
    assert values(sim) == ["old", "new", "mocked"]


def test_a_tool_may_use_a_task_group_whose_child_fails(either_runner):
    async def fail():
        await asyncio.sleep(0)
        raise ValueError

    async def gather():
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
        except ExceptionGroup:
            return "fallback"

    sim = either_runner(scripted(call("gather"), call("gather"), "ok", tools=[gather]))
    sim.run("go")
    assert (sim.status, values(sim)) == ("idle", ["fallback"] * 2)


def test_an_alias_and_an_optional_context(simulate):
    def fly(
        from_: Annotated[str, Field(alias="from")] = "home", context: ToolContext | None = None
    ):
        return [from_, context.state]

    assert list(Tool(fly).parameters["properties"]) == ["from"]
    assert result_of(simulate, fly, ToolCall("fly", {"from": "away"})).output == ["away", {}]


def test_a_tool_that_is_wrapped_again_keeps_its_options():
    renamed = tool(tool(book, timeout=5, rerun=True), name="reserve")
    assert (renamed.name, renamed.timeout, renamed.rerun) == ("reserve", 5, True)
    with pytest.raises(UsageError, match="as_tool"):
        tool(scripted().as_tool(), name="ask")
