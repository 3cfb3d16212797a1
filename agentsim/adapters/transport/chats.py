"""A program's request as the `Chat` that the gate logs."""

import contextlib
from collections.abc import Sequence
from typing import Any

from agentsim.adapters.common.hosts import Host
from agentsim.adapters.common.runs import HOSTED
from agentsim.adapters.common.translation import outputs_in
from agentsim.log.chat import Chat, ToolSpec
from agentsim.log.copier import Copier
from agentsim.log.messages import Entry, Said
from agentsim.log.replies import Reply
from agentsim.log.values import as_text, capture
from agentsim.mocks.catalog import CannotHoldBack, ToolEntry, UnlistedTool
from agentsim.providers.codec import MALFORMED, Codec, Sent
from agentsim.providers.requests import read_entries, read_tools
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.watch import refuse_if_it_has_run
from agentsim.secrets import learn_fields


class ChatReader:
    """Reads the requests of one role in one conversation. An unknown item is kept as text."""

    def __init__(self, codec: Codec, host: Host) -> None:
        self._codec, self._host = codec, host
        self._copier = Copier(items_may_change=False)
        self._declared: Any = None
        self._opening = ""
        self._specs: tuple[ToolSpec, ...] = ()

    async def chat(self, gate: Invocation, sent: Sent, path: str) -> Chat:
        """Read a request, and log the calls that it shows the program to have answered itself."""
        if is_new := sent.tools != self._declared:
            self._read_tools(gate, sent.tools)
        if self._host.is_program:
            await self._hold_tools(gate, sent, is_new)
        messages = self._copier.update(sent.instructions, sent.items, None, self._entries)
        if announced := gate.announced(path):
            for call, output in outputs_in(messages.entries(), announced):
                gate.report(call, output.data, is_error=output.is_error, not_held=True)
        return Chat(messages, self._specs, model=sent.model, settings=sent.settings)

    def _entries(self, items: Sequence[Any]) -> list[Entry]:
        try:
            return read_entries(self._codec, items)
        except MALFORMED:
            if len(items) == 1:
                return [Said("user", as_text(capture(items[0])))]
            return [entry for item in items for entry in self._entries([item])]

    def _read_tools(self, gate: Invocation, declared: Any) -> None:
        self._declared = declared
        learn_fields(declared)  # A hosted tool has its server's credentials.
        tools: list[ToolSpec | str] = []
        for each in declared if isinstance(declared, list) else ():
            with contextlib.suppress(*MALFORMED):  # The server will say what is wrong with it.
                tools += read_tools(self._codec, [each])
        self._specs = tuple(tool for tool in tools if isinstance(tool, ToolSpec))
        hosted = (name for name in tools if isinstance(name, str))
        gate.add_tools(ToolEntry(gate.agent, name, unreachable=HOSTED) for name in hosted)

    async def _hold_tools(self, gate: Invocation, sent: Sent, are_new: bool) -> None:
        held = self._host.held
        if not (self._specs or self._opening):
            self._opening = as_text(capture([sent.instructions, *sent.items[:2]]))
        gate.add_tools(await held.take_in(gate.agent, self._specs, self._opening))
        own = (tool for tool in self._specs if are_new and tool.name not in held)
        why = _why_unheld(self._host)
        gate.add_tools(UnlistedTool(gate.agent, t.name, t.description, None, why) for t in own)


def _why_unheld(host: Host) -> str:
    return f"the program answers it itself. To hold it, list it: {host.held.how_to_list}"


async def refuse_unheld(
    gate: Invocation, host: Host, reply: Reply, declared: Sequence[ToolSpec]
) -> None:
    """Refuse a reply that asks for a tool which the program would run itself, and must not."""
    if not host.is_program:
        return
    if not declared:  # The program tells its model of its tools in some other way.
        asked = [ToolSpec(call.name, "", {}) for call in reply.calls]
        gate.add_tools(await host.held.take_in(gate.agent, asked, ""))
    for call in (call for call in reply.calls if call.name not in host.held):
        # A name that the model has made up gets only an error from the program.
        is_a_tool = not declared or any(tool.name == call.name for tool in declared)
        if not gate.allow_real or (is_a_tool and gate.mocks_every_tool):
            refusal = CannotHoldBack(
                f"{'from_logs' if gate.allow_real else 'allow_real=False'} cannot hold back "
                f"{call.name!r}, so the program was not given the reply that asks for it: "
                f"{_why_unheld(host)}."
            )
            raise host.ending(refusal)
        if is_a_tool and not host.held.reruns_all:
            refuse_if_it_has_run(gate, call, host.held.where)
