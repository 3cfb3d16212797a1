"""The `simulate` fixture. pytest loads this in every project, so it imports nothing until used."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from agentsim.simulator.simulator import Simulator


class Simulate:
    """Makes simulators that are closed after the test, and shown if it fails."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._made: list[Simulator] = []

    def __call__(self, agent: object, **options: Any) -> "Simulator":
        from agentsim.simulator.simulator import Simulator

        return self.add(Simulator(agent, **options))

    def replay(self, recording: Any, **options: Any) -> "Simulator":
        from agentsim.simulator.simulator import Simulator

        return self.add(Simulator.replay(recording, **options))

    def add(self, sim: "Simulator") -> "Simulator":
        """Look after a simulator that was made elsewhere, such as a fork."""
        self._made.append(self._stack.enter_context(sim))
        return sim


_SIMULATE = pytest.StashKey[Simulate]()


@pytest.fixture
def simulate(request: pytest.FixtureRequest) -> Iterator[Simulate]:
    """`simulate(agent)` and `simulate.replay(recording)` make agentsim simulators for this test."""
    with ExitStack() as stack:
        request.node.stash[_SIMULATE] = made = Simulate(stack)
        yield made
    del request.node.stash[_SIMULATE]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Fail a test over the names of an empty suite, which pytest would skip."""
    for mark in metafunc.definition.iter_markers("parametrize"):
        for values in (*mark.args[1:2], mark.kwargs.get("argvalues")):
            if (why := getattr(values, "why_empty", None)) and not values:
                pytest.fail(why, pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    if report.failed and _SIMULATE in item.stash:
        from agentsim.views.rows import as_lines

        for sim in item.stash[_SIMULATE]._made:  # noqa: SLF001
            report.sections.append(
                ("agentsim timeline", f"{sim!r}\n{as_lines(sim.events, most=200)}")
            )
    return report
