"""Patches FastMCP's client, through which Pydantic AI and LangChain reach MCP servers.

Its connections belong to the loop that made them, and a notebook's loop stands still while a cell
waits for the simulator. So nothing here may wait for another loop.
"""

import contextvars
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentsim.adapters.common.sharing import (
    hold,
    is_elsewhere,
    is_held,
    is_open_elsewhere,
    open_elsewhere,
)
from agentsim.errors import logger
from agentsim.hooks.patching import Patch, Unexpected, apply
from agentsim.hooks.position import set_for_block
from agentsim.hooks.shapes import Use, attributes
from agentsim.runtime.resources import Resources

_holder: contextvars.ContextVar[Resources | None]
_holder = contextvars.ContextVar("agentsim_fastmcp_holder", default=None)


@contextmanager
def connections_held_by(resources: Resources) -> Iterator[None]:
    """Keep each server that starts in this block until its last simulator closes."""
    if "fastmcp.client" in sys.modules:
        _patch()
    with set_for_block(_holder, resources):
        yield


@functools.cache
def _patch() -> None:
    try:
        apply(*_patches())
    except (ImportError, Unexpected) as error:  # Its tools' calls are held all the same.
        logger.warning(
            "This version of FastMCP is not as agentsim expects (%s). So its servers may outlive "
            'a simulator, and a connection that you have open needs runner="nested".',
            error,
        )


def _patches() -> tuple[list[Patch], list[Use]]:
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport

    held, why_refused = _holder.get, "A connection on another loop would never answer."
    patches = [
        Patch(Client, "_connect", _enter, held, why_refused, "async (self)"),
        Patch(
            Client,
            "_await_with_session_monitoring",
            _request,
            held,
            why_refused,
            "async (self, coro)",
        ),
    ]
    uses = [Use(Client, "_session_state")]
    if hasattr(StdioTransport, "_reset"):  # Older ones cannot move a connection between loops.
        why = "A server's process ends with the last simulator that uses it."
        patches.append(Patch(StdioTransport, "connect", _connect, held, why, "async (self)"))
        uses += attributes(StdioTransport, "_connect_task _active_sessions _stop_event")
    return patches, uses


def _connect(resources: Resources, original: Any, transport: Any, **options: Any) -> Any:
    """Connect on this loop, and hold the transport unless the user has connected it here."""
    task = transport._connect_task
    if is_elsewhere(task) and task.get_loop().is_running() and not transport._active_sessions:
        # FastMCP replaces an idle connection of another loop too, but waits for it to end.
        task.get_loop().call_soon_threadsafe(transport._stop_event.set)
        transport._reset()
    task = transport._connect_task
    if task is None or is_elsewhere(task) or is_held(transport):
        hold(resources, transport, functools.partial(_disconnect, transport))
    return original(transport, **options)


async def _disconnect(transport: Any) -> None:
    """Disconnect, unless the user has taken the transport over or is in a call."""
    if not (transport._active_sessions or is_elsewhere(transport._connect_task)):
        await transport.disconnect()


def _enter(_: Resources, original: Any, client: Any) -> Any:
    if is_open_elsewhere(client._session_state.session_task):
        raise open_elsewhere()
    return original(client)


def _request(_: Resources, original: Any, client: Any, request: Any) -> Any:
    if is_open_elsewhere(client._session_state.session_task):
        request.close()
        raise open_elsewhere()
    return original(client, request)
