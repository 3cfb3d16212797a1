"""The panel as an ipywidgets widget. It only carries the link's messages."""

import contextvars
from collections.abc import Sequence
from typing import Any

import anywidget
import traitlets

from agentsim.notebook import assets
from agentsim.notebook.link import Link
from agentsim.simulator.cell import Cell


class Panel(anywidget.AnyWidget):
    """Made by `panel(cell)`. Closing it leaves the simulator open."""

    _esm = assets.script()
    _css = assets.stylesheet()
    # Never assigned, so never sent with a step. A page that loads gets the screen as it is then.
    _screen = traitlets.Any().tag(sync=True, to_json=lambda _, panel: panel._link.whole())

    def __init__(self, cell: Cell, prompts: Sequence[str] = ()) -> None:
        self._link = Link(cell, prompts)
        super().__init__()
        self.on_msg(lambda _, content, buffers: self._link.receive(content, buffers))
        # ipykernel 7.0 cannot send from a context that has never served a request, as the loop's.
        context = contextvars.copy_context()
        self._link.open(lambda text, buffers: context.copy().run(self.send, text, buffers))

    def set_state(self, sync_data: Any) -> None:
        """The browser may set nothing: all that it can do is send the link's checked commands."""

    def view_bundle(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._repr_mimebundle_() or ({}, {})

    def close(self) -> None:
        if self.comm is not None:
            self._link.close()
            super().close()
            self.layout.close()  # a widget of its own, which would stay
