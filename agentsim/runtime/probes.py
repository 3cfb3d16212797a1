"""Asking a pending model call's model a variation of its request. The run never learns of it."""

import asyncio
import dataclasses

from agentsim.engine.call import ModelCall, Plan
from agentsim.engine.changes import Override, edit_request
from agentsim.engine.edits import Editor, system_text
from agentsim.errors import UsageError
from agentsim.log.chat import attend
from agentsim.log.replies import Reply, as_reply
from agentsim.providers.editing import TextEdit
from agentsim.runtime.overrides import check_it_was_sent, give_override
from agentsim.runtime.seeded import Seeded
from agentsim.runtime.waiting import AsyncGate


async def probe(gate: AsyncGate, call: ModelCall, edit: TextEdit | None, seed: str) -> Reply:
    """Return the reply to the request with `edit`. Any number may be under way at once."""
    request = dataclasses.replace(call.request, unchanged=call.request.unchanged or call.request)
    edited = edit_request(request, Editor(edit), system_text(request.messages))
    waiting = gate.running[call]
    plan = Plan("real", waiting.context)
    twin = dataclasses.replace(call, request=request, state="running", plan=plan, bills=[])
    give_override(twin, _on_top_of(call.override, edited))
    attend(Seeded(seed), twin.chat)
    if (run := twin.target.run_probe or twin.target.run) is None:
        raise UsageError("A person plays this model, so it cannot be asked again. Give model=.")

    async def ask() -> Reply:
        return as_reply(await run())

    async def work() -> Reply:
        reply, error, _ = await waiting.twin(twin).work(ask)
        if error is not None:
            raise gate.fault or error
        check_it_was_sent(twin)
        return as_reply(reply)

    return await asyncio.create_task(work(), context=waiting.context.copy())


def _on_top_of(old: Override, new: Override) -> Override:
    return old._replace(
        instructions=old.instructions if new.instructions is None else new.instructions,
        message_edit=_one_after_the_other(old.message_edit, new.message_edit),
        tool_edit=_one_after_the_other(old.tool_edit, new.tool_edit),
    )


def _one_after_the_other(first: TextEdit | None, second: TextEdit | None) -> TextEdit | None:
    if first is None or second is None:
        return first or second
    return lambda text: second(first(text))
