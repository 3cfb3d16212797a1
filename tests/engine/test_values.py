"""What the log, and so the model, gets of a result that is not JSON data."""

import json
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

from agentsim import Agent, call

SALES = pd.DataFrame({"customer": ["ann", "ann", "bob"], "amount": [10, 20, 30]})
DAYS = np.array(["2026-01-02", "NaT"], dtype="datetime64[ns]")


@pytest.fixture
def read_by_the_model(simulate):
    def read(value):
        def model(chat):
            return chat.messages[-1]["content"] if chat.position else call("query")

        async def query():
            return value

        sim = simulate(Agent(model, tools=[query]))
        sim.run("go")
        assert json.loads(sim.events[-1].text) == sim.events[2].output
        return sim.events[2].output

    return read


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (SALES.set_index("customer").amount, SALES.to_dict("records")),
        (SALES.amount, {"0": 10, "1": 20, "2": 30}),
        (pd.Series([1, 2], index=["a", "a"]), [{"index": "a", "value": n} for n in (1, 2)]),
        (
            SALES[2:].set_index("customer", drop=False),
            [{"customer.1": "bob", "customer": "bob", "amount": 30}],
        ),
        (
            SALES.groupby("customer").agg({"customer": "count"}),
            [{"customer.1": "ann", "customer": 2}, {"customer.1": "bob", "customer": 1}],
        ),
        (pd.concat([SALES.amount, SALES.amount * 2], axis=1)[:1], [{"amount": 10, "amount.1": 20}]),
        (pd.Index(range(500)), list(range(500))),
        (pd.Categorical(list("ab" * 100)), list("ab" * 100)),
        (DAYS, ["2026-01-02T00:00:00.000000000", "NaT"]),
        ({"day": DAYS[0]}, {"day": "2026-01-02T00:00:00.000000000"}),
        (DAYS.astype("datetime64[D]")[:1], ["2026-01-02"]),
        (np.array([5], dtype="timedelta64[ns]"), ["5 nanoseconds"]),
        (
            np.array([(1, DAYS[0])], dtype=[("n", int), ("day", DAYS.dtype)]),
            [[1, "2026-01-02T00:00:00.000000000"]],
        ),
    ],
)
def test_no_value_of_a_table_or_an_array_is_lost(read_by_the_model, value, expected):
    assert read_by_the_model(value) == expected


@dataclass(eq=False)
class Person:
    name: str
    colleagues: Any = field(default_factory=list)


class Member(BaseModel):
    name: str
    colleagues: Any = None


@attrs.define(eq=False)
class Defined:
    name: str
    colleagues: Any = None


@pytest.mark.parametrize(
    ("kind", "group"),
    [(Person, list), (Person, set), (Member, list), (Defined, list), (SimpleNamespace, list)],
)
def test_objects_that_all_list_each_other_are_each_written_once(read_by_the_model, kind, group):
    team = [kind(name=f"person {number}.") for number in range(30)]
    for person in team:
        person.colleagues = group(other for other in team if other is not person)
    logged = json.dumps(read_by_the_model(team[0]))
    assert [logged.count(person.name) for person in team] == [1] * 30
    assert len(logged) < 20_000


def test_a_value_that_is_only_shared_is_written_in_full_each_time(read_by_the_model):
    ann, plain = Person("ann"), SimpleNamespace(a=1)
    written = {"name": "ann", "colleagues": []}
    assert read_by_the_model([ann, ann, plain]) == [written, written, "namespace(a=1)"]
