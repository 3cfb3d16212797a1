"""The timeline as a styled table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentsim.log.events import Event
from agentsim.log.rewriting import learn_from
from agentsim.log.values import shorten
from agentsim.views.rows import rows_of

if TYPE_CHECKING:
    import pandas as pd
    from pandas.io.formats.style import Styler

# Translucent, so that they suit light and dark pages alike.
TINTS = {
    "user": "#7f7f7f22",
    "call": "#2f7ded1f",
    "output": "#2da44e1f",
    "mock": "#9a5cf033",
    "error": "#e5484d33",
    "repeat": "#f0a00040",
    "guard": "#f0a0001f",
    "handoff": "#12a5b026",
}
# Jupyter typesets text between dollar signs unless it has these classes.
NO_MATHS = "tex2jax_ignore mathjax_ignore"


def styled(events: Sequence[Event]) -> "Styler":
    import pandas as pd

    learn_from(events)
    rows = rows_of(events)
    frame = pd.DataFrame(
        [
            (
                row.event.step,
                "↳ " * row.event.depth + shorten(row.event.agent, 40),
                row.kind,
                row.content(300),
                shorten(row.event.mock_scope or "", 40),
            )
            for row in rows
        ],
        columns=["step", "agent", "event", "content", "mock scope"],
        dtype=object,
    )
    if not frame["mock scope"].any():
        frame = frame.drop(columns="mock scope")
    return table(frame, [row.look.style for row in rows], unbroken=["agent", "event"])


def table(frame: "pd.DataFrame", styles: Sequence[str], unbroken: Sequence[str] = ()) -> "Styler":
    """Return a table whose cells stay text, with each row tinted by its entry in `styles`."""
    import pandas as pd

    def row_css(style: str) -> str:
        bold = "font-weight: 600;" if style in ("repeat", "error") else ""
        return f"background-color: {TINTS.get(style, 'transparent')}; {bold}"

    css = pd.DataFrame(
        {
            name: [
                row_css(style) + ("white-space: nowrap;" if name in unbroken else "")
                for style in styles
            ]
            for name in frame.columns
        },
        index=frame.index,
    )
    return (
        frame.style.format(escape="html")
        .apply(lambda _: css, axis=None)
        .hide(axis="index")
        .set_table_attributes(f'class="agentsim-table {NO_MATHS}"')
        .set_table_styles(
            [
                {"selector": "", "props": "table-layout: auto; border-collapse: collapse;"},
                {"selector": "tbody tr", "props": "background: none;"},
                {
                    "selector": "td, th",
                    "props": "text-align: left; vertical-align: top; padding: 3px 10px;"
                    "max-width: 60em; overflow-wrap: break-word;",
                },
            ]
        )
    )
