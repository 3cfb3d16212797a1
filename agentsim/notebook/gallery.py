"""A card for each scenario, above the panel of the one that is open."""

from collections.abc import Iterable
from functools import partial
from html import escape

import ipywidgets

from agentsim import notebook
from agentsim.demos import Scenario
from agentsim.notebook.widget import parts_of
from agentsim.simulator.cell import Cell
from agentsim.simulator.sandbox import Sandbox
from agentsim.simulator.simulator import Simulator

_ASK_AGAIN = "Press Reset, send the message again, and Run."
_TRY_A_CHANGE = "With What if, add “Look the order up first.” Then press Trials again."
_STYLE = """<style>
.agentsim-gallery { max-width: 1400px; margin: 0 auto; gap: 4px; }
.agentsim-gallery .widget-html-content { line-height: 1.45; }
.agentsim-gallery-title { display: inline; margin-right: 12px; font-size: 20px; }
.agentsim-gallery-cards { grid-template-columns: repeat(auto-fit, minmax(220px, 1fr)); gap: 8px; }
.agentsim-gallery-card { padding: 4px; border: 2px solid var(--jp-border-color2);
  border-radius: 6px; }
.agentsim-gallery-card.is-open { border-color: var(--jp-brand-color1); }
.agentsim-gallery-card button { width: auto; font-weight: 600; }
.agentsim-gallery-card button.mod-primary { background-color: #1f66d0; color: white; }
.agentsim-gallery .agentsim-gallery-card button.jupyter-button:focus-visible:enabled {
  outline: 3px solid var(--jp-ui-font-color0); outline-offset: 1px; }
</style>"""


class Gallery:
    """The gallery's widgets. Only the open scenario has a simulator."""

    def __init__(self, title: str, introduction: str, scenarios: Iterable[Scenario]) -> None:
        self._cards = [(scenario, self._card(scenario)) for scenario in scenarios]
        self._hint = ipywidgets.HTML()
        self._stage = ipywidgets.VBox()
        heading = f'<h1 class="agentsim-gallery-title">{escape(title)}</h1>{escape(introduction)}'
        cards = ipywidgets.GridBox([card for _, card in self._cards])
        self._widget = ipywidgets.VBox(
            [
                ipywidgets.HTML(_STYLE + heading),
                cards.add_class("agentsim-gallery-cards"),
                self._hint,
                self._stage,
            ]
        ).add_class("agentsim-gallery")
        self._show(self._cards[0][0])

    def _card(self, scenario: Scenario) -> ipywidgets.VBox:
        button = ipywidgets.Button(description=scenario.title, tooltip="Open this scenario")
        button.on_click(partial(self._open, scenario))
        card = ipywidgets.VBox([button, ipywidgets.HTML(escape(scenario.summary))])
        return card.add_class("agentsim-gallery-card")

    def _open(self, scenario: Scenario, _: object) -> None:
        cell, (panel,) = self._cell, self._stage.children
        if scenario is self._scenario:  # A second click must not throw the visitor's run away.
            if (parts := parts_of(panel)) is not None:
                parts.channel.close_transcript()
            return
        self._show(scenario)
        panel.close()
        cell.close()

    def _show(self, scenario: Scenario) -> None:
        self._scenario = scenario
        # No demo's tools reach past their agent, so experiments need not ask before they run them.
        sim = Simulator(Sandbox(lambda: (scenario.agent(), None)), seed=scenario.seed)
        self._cell: Cell = sim.cell(
            "playground", mocks=scenario.mocks, success=scenario.success, models=scenario.models
        )
        self._cell.mocks.clear()  # They stay on offer, but the real tools come first.
        self._cell.say(scenario.message)
        self._stage.children = [notebook.panel(self._cell, prompts=[scenario.message])]
        last = _ASK_AGAIN if scenario.seed is None else _TRY_A_CHANGE
        self._hint.value = (
            f"<b>1.</b> Press Run. <b>2.</b> {escape(scenario.hint)} <b>3.</b> {last}"
        )
        for other, card in self._cards:
            is_open = other is scenario
            card.children[0].button_style = "primary" if is_open else ""
            (card.add_class if is_open else card.remove_class)("is-open")

    def _repr_mimebundle_(self, **options: object) -> object:
        return self._widget._repr_mimebundle_(**options)
