"""A card for each scenario, above the steps and the panel of the one that is open."""

import contextvars
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import anywidget
import ipywidgets
import traitlets

from agentsim import notebook
from agentsim.demos import Scenario
from agentsim.notebook import assets
from agentsim.notebook.experiments.studies import studies_of
from agentsim.notebook.gallery.hints import Hint
from agentsim.notebook.widget import Panel, parts_of
from agentsim.simulator.sandbox import Sandbox
from agentsim.simulator.simulator import Simulator


class _Cards(anywidget.AnyWidget):
    """The heading, the cards and the hint. The browser may only ask for a card to be opened."""

    _esm = assets.gallery_script()
    _css = assets.gallery_stylesheet()
    content = traitlets.Any().tag(sync=True)
    chosen = traitlets.Any().tag(sync=True)

    def __init__(self, content: dict[str, Any], open_card: Callable[[int], None]) -> None:
        super().__init__(content=content)

        def receive(_: object, index: object, buffers: object) -> None:
            if type(index) is int and 0 <= index < len(content["cards"]):
                open_card(index)

        self.on_msg(receive)

    def set_state(self, sync_data: Any) -> None:
        """Ignore the browser's updates."""


class _Demo(NamedTuple):
    panel: Panel
    hint: Hint


class Gallery:
    """The gallery's widgets. A demo starts when it is first opened, and is kept for the return."""

    def __init__(
        self, title: str, introduction: str, scenarios: Iterable[Scenario], course: str | None
    ) -> None:
        """`course` is the address of the course, if there is one to link to."""
        self._scenarios = list(scenarios)
        self._demos: dict[int, _Demo] = {}
        self._open_index = 0
        # ipykernel 7.0 cannot send from a context that has never served a request, as the loop's.
        self._context = contextvars.copy_context()
        cards = [{"title": each.title, "summary": each.summary} for each in self._scenarios]
        content = {"title": title, "introduction": introduction, "course": course, "cards": cards}
        self._cards = _Cards(content, self._open)
        self._stage = ipywidgets.VBox()
        self._widget = ipywidgets.VBox([self._cards, self._stage]).add_class("agentsim-gallery")
        self._open(0)

    def _open(self, index: int) -> None:
        if index not in self._demos:
            self._demos[index] = self._start(self._scenarios[index])
        panel = self._demos[index].panel
        if (parts := parts_of(panel)) is not None:  # A card stands for its demo, not for a file.
            parts.channel.close_transcript()
        self._open_index = index
        self._stage.children = [panel]
        self._show_hint()

    def _start(self, scenario: Scenario) -> _Demo:
        # No demo's tools reach past their agent, so experiments need not ask before they run them.
        sim = Simulator(Sandbox(lambda: (scenario.agent(), None)), seed=scenario.seed)
        cell = sim.cell(mocks=scenario.mocks, success=scenario.success, models=scenario.models)
        cell.mocks.clear()  # They stay on offer, but the real tools come first.
        studies_of(cell).suggestion = scenario.suggestion
        cell.say(scenario.message)
        hint = Hint(scenario, cell, lambda: self._context.copy().run(self._show_hint))
        return _Demo(notebook.panel(cell, prompts=[scenario.message]), hint)

    def _show_hint(self) -> None:
        index = self._open_index
        self._cards.chosen = {"index": index, "steps": self._demos[index].hint.describe()}

    def _repr_mimebundle_(self, **options: object) -> object:
        return self._widget._repr_mimebundle_(**options)
