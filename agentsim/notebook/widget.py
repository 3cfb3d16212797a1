"""The panel as an ipywidgets widget. It only carries the channel's messages."""

import contextvars
from collections.abc import Sequence
from typing import Any, NamedTuple

import anywidget
import traitlets

from agentsim.notebook import assets
from agentsim.notebook.channel import Channel
from agentsim.notebook.export.saved import SavedTable
from agentsim.simulator.cell import Cell


class PanelParts(NamedTuple):
    cell: Cell
    channel: Channel
    saved: SavedTable | None


class Panel(anywidget.AnyWidget):
    """Made by `panel(cell)`. Closing it leaves the simulator open."""

    _esm = assets.script()
    _css = assets.stylesheet()
    # Nothing assigns this, so no step sends it. A page that loads gets the current screen.
    _screen = traitlets.Any().tag(sync=True, to_json=lambda _, panel: panel._channel.whole())  # noqa: SLF001

    _hides = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, cell: Cell, prompts: Sequence[str] = (), saved: SavedTable | None = None
    ) -> None:
        self._channel = Channel(cell, prompts)
        self._parts: PanelParts | None = PanelParts(cell, self._channel, saved)
        super().__init__(_hides=saved.mark if saved else "")
        self.on_msg(lambda _, content, buffers: self._channel.receive(content, buffers))
        # ipykernel 7.0 cannot send from a context that has never served a request, as the loop's.
        context = contextvars.copy_context()
        self._channel.open(lambda text, buffers: context.copy().run(self.send, text, buffers))

    def set_state(self, sync_data: Any) -> None:
        """Ignore the browser's updates. It may only send the channel's checked commands."""

    def view_bundle(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._repr_mimebundle_() or ({}, {})

    def close(self) -> None:
        if self.comm is not None:
            self._channel.close()
            if self._parts is not None and self._parts.saved is not None:
                self._parts.saved.close()
            self._parts = None
            super().close()
            self.layout.close()  # a widget of its own, which would stay


def parts_of(panel: Panel) -> PanelParts | None:
    """Return the panel's parts, or None once it is closed."""
    return panel._parts  # noqa: SLF001
