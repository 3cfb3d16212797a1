"""A call of a script's tool at the gate. Its body is an order to the script's process."""

import asyncio
import itertools
from collections.abc import Callable, Sequence

from agentsim.adapters.program.calls import hold, is_part_of_a_call
from agentsim.adapters.script.changes import Change, FileChanges
from agentsim.adapters.script.dispatch import Dispatcher, Line
from agentsim.adapters.script.folder import Copy
from agentsim.child.frames import Message
from agentsim.effects import stack
from agentsim.effects.audit import Effect
from agentsim.engine.targets import Target, ToolResult
from agentsim.errors import EffectRefused, Refusal, ToolError
from agentsim.log.asides import Aside, is_a_file_change
from agentsim.log.events import Event, origin
from agentsim.log.values import canonical
from agentsim.runtime.invocation import Invocation
from agentsim.runtime.threads import in_thread
from agentsim.runtime.watch import Watch

_QUICK_LOOK = 500
"""The most files that are looked over on the event loop itself."""
_UNSEEN = "What is written to that cannot be seen, so the call counts as reaching outside."


def watch_here() -> Watch:
    watch = Watch.here()
    assert watch is not None
    return watch


class ToolCalls:
    """Those of one run. `on_printed` is given what a skipped call had printed."""

    def __init__(
        self, copy: Copy, changes: FileChanges, owner: object, on_printed: Callable[[str], None]
    ) -> None:
        self.copy, self.changes, self.owner, self.on_printed = copy, changes, owner, on_printed
        self.running: dict[_Call, dict[str, Change]] = {}
        """The calls whose bodies are running, each with what has changed since it began."""
        self._looking = asyncio.Lock()

    async def make(self, dispatcher: Dispatcher, line: Line) -> None:
        if is_part_of_a_call(set(line.message["names"]), self.owner):
            line.send("pass")
        else:
            await _Call(self, dispatcher, line).make()

    async def look(self) -> None:
        """Any running call may have made a change, so each of them is given all."""
        async with self._looking:
            look = self.changes.since_the_last_look
            new = look() if self.changes.size <= _QUICK_LOOK else await in_thread(look)
        for changes in self.running.values():
            for path, (before, after) in new.items():
                changes[path] = changes.get(path, (before,))[0], after


class _Call:
    def __init__(self, calls: ToolCalls, dispatcher: Dispatcher, line: Line) -> None:
        self._calls, self._dispatcher, self._line = calls, dispatcher, line
        self._attempts = itertools.count()
        self._ran: Message | None = None
        self._own_error: BaseException | None = None
        self._logged: Event | None = None
        self._is_untyped = False
        self._positions: dict[str, int] = {}

    async def make(self) -> None:
        line, arguments = self._line, self._line.message["arguments"]
        target = Target(None, lambda _: dict(arguments), self._calls.owner, put_back=self._put_back)
        # A sync body goes on after an interrupt, which the gate knows by the kind of `function`.
        target.function = self._run if line.message["sender"]["is_async"] else self._put_back
        self._answer(await hold(line.sender, line.message["names"], arguments, target, self._run))

    async def _run(self) -> ToolResult:
        calls, line, watch = self._calls, self._line, watch_here()
        call = Invocation.current_call()
        assert call is not None
        reached_before = watch.asides_so_far
        if way := line.message["open_way"]:
            watch.reach(Effect("connection", way), _UNSEEN)
        await calls.look()
        self._dispatcher.take_context(line.message["id"])
        calls.running[self], has_company = {}, bool(calls.running)
        try:
            line.send("run", step=call.step, attempt=(attempt := next(self._attempts)))
            with call.waiting_for(line.sender.loop):
                while (ran := await line.inbox.get())["attempt"] != attempt:
                    pass
            if ran["open_way"] and not way and not watch.has_reached_outside(reached_before):
                watch.reach(Effect("connection", ran["open_way"]), _UNSEEN)
            await calls.look()
            has_company |= len(calls.running) > 1
        except asyncio.CancelledError:
            line.send("stop")
            raise
        finally:
            changes = calls.running.pop(self)
        self._ran = ran
        self._log_changes(watch, changes, watch.has_reached_outside(reached_before), has_company)
        if ran["is_cancelled"]:
            raise asyncio.CancelledError
        if ran["error"]:
            self._own_error = line.process.failures.standing_in(ran["error"])
            raise self._own_error
        return ToolResult(None, ran["output"], "real", value_type=ran["tag"])

    def _log_changes(
        self, watch: Watch, changes: dict[str, Change], has_reached: bool, has_company: bool
    ) -> None:
        assert self._ran is not None
        copy, wrote = self._calls.copy, self._ran["wrote"]
        lines = {path: wrote.get(copy.name_for_the_log(path)) for path in changes}
        if has_company and not has_reached:  # The others' changes are not its own.
            changes = {path: each for path, each in changes.items() if lines[path] is not None}
        effects = self._calls.changes.as_effects(changes, has_reached, self._ran["positions"])
        watch.log_changes([each | {"where": lines[path] or ""} for path, each in effects.items()])

    def _put_back(self, output: Event, asides: Sequence[Aside]) -> None:
        """The call is skipped, and these were logged inside it."""
        self._logged = output
        marks = (aside.value for aside in asides if aside.kind == "mark")
        self._is_untyped = output.imported or "untyped" in marks
        self._calls.on_printed("".join(a.value for a in asides if a.kind == "print"))
        own = [a.value for a in asides if is_a_file_change(a) and a.step == output.step]
        try:
            with stack.unwatched():
                self._positions = self._calls.changes.put_back(
                    own, f"{output.tool!r} (step {output.step})"
                )
        except EffectRefused as refusal:
            watch_here().refuse(refusal)

    def _answer(self, result: ToolResult) -> None:
        line, ran, logged = self._line, self._ran, self._logged
        has_failed = result.is_error and result.source != "guard"
        is_its_own = (
            ran is not None
            and result.source not in ("guard", "mock", "manual")
            and has_failed == (self._own_error is not None)
            and (has_failed or canonical(result.output) == canonical(ran["output"]))
        )
        if is_its_own:  # Other code may hold the very object that it has returned.
            line.send("result", is_its_own=True)
        elif has_failed and result.error is None and logged and logged.exception:
            text = str(result.output).partition(": ")[2]
            line.send(
                "raise", error={"data": logged.exception, "text": text}, positions=self._positions
            )
        elif has_failed:
            error = result.error or ToolError(str(result.output).removeprefix("Error: "))
            line.send_error(error, positions=self._positions)
        else:
            source = origin(logged) if logged else result.source
            line.send(
                "result",
                is_its_own=False,
                output=result.output,
                tag=result.value_type,
                step=logged and logged.step,
                is_untyped=self._is_untyped,
                positions=self._positions,
                is_made_up=source in ("mock", "manual"),
            )


async def refuse_a_lost_result(line: Line) -> None:
    tool, step, why = (line.message[name] for name in ("tool", "step", "why"))
    watch_here().refuse(
        Refusal(
            f"The script cannot be given the result of {tool!r}{f' (step {step})' if step else ''} "
            f"again, because {why}. Go to a step before that one, or have the tool return plain "
            "data, a dataclass or a Pydantic model."
        )
    )
