"""One run of a framework's agent, tied to its invocation of the gate."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from typing import Any, TypeVar

from agentsim.adapters.common.hosts import host_of, opened
from agentsim.adapters.common.survey import may_catch
from agentsim.adapters.common.threads import Bridge, on_this_loop
from agentsim.adapters.common.translation import Offered, Prompt, outputs_in
from agentsim.engine.branch import branch_of, locate
from agentsim.engine.calls import Decision, Target, ToolResult
from agentsim.engine.invocation import Invocation
from agentsim.engine.state import Asking, Call
from agentsim.errors import StateError, ToolError
from agentsim.formats.wires.wire import spec
from agentsim.log.chat import Chat, ToolSpec
from agentsim.log.messages import Entry, Messages
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import capture
from agentsim.mocks.catalog import ToolEntry

T = TypeVar("T")
HOSTED = "the model's provider runs it"

current_run: contextvars.ContextVar["AgentRun | None"] = contextvars.ContextVar(
    "agentsim_run", default=None
)


def finder(framework: str, *, in_tools: bool = True) -> Callable[[], "AgentRun | None"]:
    """What tells a framework's hooks whether the running code belongs to a simulator."""

    def find() -> AgentRun | None:
        run = current_run.get()
        if run is None or run.framework != framework or (position := locate()) is None:
            return None
        invocation, call = position
        if invocation is not run.gate:  # A tool may run a simulator of its own.
            return None
        # Whatever a model does inside is one call.
        return run if call is None or (in_tools and call.tool is not None) else None

    return find


def welcomer(framework: str, talk: Callable[[], Any] = object) -> Callable[[], "AgentRun | None"]:
    """As `finder`, for where a run begins: that may be in any simulator's turn or tool."""
    find_own = finder(framework)

    def find() -> AgentRun | None:
        if (position := locate()) is None or (run := find_own()) is not None:
            return run if position else None
        branch, call = position
        is_over = branch not in branch.gate.branches and not host_of(branch.gate).is_program
        if (call.tool is None or call.state != "running") if call else is_over:
            return None
        run = AgentRun(framework, branch, branch.gate.kept((AgentRun, framework), talk))
        run.is_root, run.is_host, run.bridge = False, True, host_of(branch.gate).bridge
        return run

    return find


class AgentRun:
    """`talk` is the adapter's own Conversation, for its hooks."""

    def __init__(self, framework: str, gate: Invocation, talk: Any) -> None:
        self.framework, self.gate, self.talk = framework, branch_of(gate), talk
        self.bridge = Bridge(self.gate.gate)
        self.is_root = True
        self.is_host = False
        """It stands for code that is not the framework's, in which one of its runs begins."""
        self.owner: Any = None
        """The agent that is acting."""
        self.notes: dict[str, Any] = {}
        """What one hook leaves for the next."""
        self.answers_itself = False
        """Whether the user's own code answers the model's calls, and so may run a tool unheld."""
        self.handlers: list[Callable[[], bool]] = []
        """Each says whether some code round this run might take its model's failure."""
        self.undecided: set[str | None] = set()
        """The ids of calls whose output so far only says that they need an approval."""
        self.grows_only = False
        """Whether no code of the user's is handed the history, and so none can edit it."""
        self._started = self._has_asked = False
        self._functions: dict[str | None, object] = {}
        self._offered: list[Offered] = []
        self._specs: tuple[ToolSpec, ...] = ()
        self._counted: set[int] = set()
        self._failures: dict[int, tuple[BaseException, str]] = {}

    @property
    def in_tool(self) -> bool:
        position = locate()
        return position is not None and position[1] is not None

    @property
    def awaits_run(self) -> bool:
        """Whether the next run to begin is the turn's own."""
        return self.is_root and not self._started

    @property
    def has_unclaimed(self) -> bool:
        return bool(self.gate.batch.calls)

    @contextmanager
    def bound(self) -> Iterator["AgentRun"]:
        """Switch the framework's hooks on, for this context and the tasks that it starts."""
        outer = current_run.get()
        current_run.set(self)
        try:
            yield self
        finally:
            self.bridge.close()
            if current_run.get() is self:  # A generator may be closed from another context.
                current_run.set(outer)

    @contextmanager
    def run_of(self, agent: object, name: str) -> Iterator["AgentRun"]:
        """A run that begins here: the turn's own, or else one below or beside it."""
        if self.awaits_run:
            self._started, self.owner = True, agent
            yield self
        else:
            with self.nested(agent, name) as run:
                yield run

    @contextmanager
    def nested(self, agent: object, name: str) -> Iterator["AgentRun"]:
        self._check_place()
        position = locate()
        call = position and position[1]
        with (
            opened(self.bridge, self.gate, call, name) as gate,
            AgentRun(self.framework, gate, self.talk).bound() as run,
        ):
            run.is_root, run.owner = False, agent
            if self.is_host:
                gate.scope = object()  # Repeats are counted for each run.
                run.handlers.append(host_of(gate.gate).may_catch)
            elif call:  # A failure that a tool lets out is unhandled, whatever is round that tool.
                run.handlers.append(partial(may_catch, [self._functions.get(call.tool)]))
            else:
                run.handlers += self.handlers
            yield run

    def acting(self, agent: object, name: str) -> None:
        """Note who acts now, which is a handoff if it was somebody else."""
        self.owner = agent
        if name != self.gate.agent:
            self.grows_only = False
            self.bridge.call(self.gate.handoff, name)

    @property
    def allow_real(self) -> bool:
        return self.gate.gate.settings.allow_real

    def offers_hosted(self, name: str, why: str = HOSTED) -> None:
        """The next model call comes with a tool that cannot be held, which no survey may find."""
        self.gate.gate.settings.catalog.add([ToolEntry(self.gate.agent, name, unreachable=why)])

    def specs(self, offered: list[Offered]) -> tuple[ToolSpec, ...]:
        """The same ones again while nothing changes, which is quick to tell of plain tuples."""
        if offered != self._offered:
            self._offered = [(name, text, capture(schema)) for name, text, schema in offered]
            self._specs = tuple(starmap(spec, self._offered))
        return self._specs

    def chat(
        self,
        prompt: Prompt,
        tools: Sequence[ToolSpec],
        model: str | None,
        settings: dict[str, Any],
        lane: str | None = None,
    ) -> Chat:
        copier = self.gate.keeper(self.gate.agent, lane).copier
        messages = copier.update(*prompt, self.grows_only and self._has_asked)
        self._has_asked = True
        return Chat(messages, tools, model=model, settings=settings)

    async def model(
        self,
        chat: Chat,
        ask: Callable[..., Awaitable[T]],
        read: Callable[[T], Reply],
        lane: str | None = None,
        *,
        is_handled: bool = False,
        takes_failure: bool = False,
        kinds: tuple[type, ...] = (),
        own_text: str | None = None,
    ) -> tuple[Reply, T | None]:
        """The reply, and the framework's own response if its model gave one just now.

        `is_handled`: it is known that a failure has a handler. `takes_failure`: the handlers are
        inside the call, and `ask(error)` makes the model's first attempt raise that. `kinds`
        are those of the models that `ask` can use in place of its own. `own_text` is as in Asking.
        """
        self._check_place()
        if self.bridge.is_away:
            options: dict[str, Any] = {"is_handled": is_handled, "takes_failure": takes_failure}
            options |= {"kinds": kinds, "own_text": own_text}
            return await self.bridge.wait(
                self.model(chat, on_this_loop(ask), read, lane, **options)
            )
        if self.has_unclaimed:
            self.settle_from(chat)
        responses: list[T] = []

        async def run(*failure: Exception) -> Reply:
            response = await ask(*failure)
            reply = read(response)
            responses[:] = [response]
            return reply

        def has_handler() -> bool:
            return is_handled or any(has() for has in self.handlers)

        failing = run if takes_failure else None
        asking = Asking(run, has_handler, failing, own_text, lambda other: isinstance(other, kinds))
        reply = await self.gate.ask(chat, asking, None, lane)
        return reply, responses.pop() if responses else None

    def tool(
        self,
        call: ToolCall,
        body: Callable[[], Awaitable[Any]],
        function: object = None,
        **options: Any,
    ) -> Awaitable[ToolResult]:
        """`function` leads to the user's code for the tool. `options` are those of a Target."""
        self._check_place()
        self._functions[call.name] = function
        run = on_this_loop(body) if (is_away := self.bridge.is_away) else body
        work = self.gate.tool(call, Target(lambda _: run(), owner=self.owner, **options))
        return self.bridge.wait(work) if is_away else work

    def expects(self, call_id: str | None) -> bool:
        return any(call.call_id == call_id for call in self.gate.batch.calls.values())

    @property
    def has_parallel_calls(self) -> bool:
        return len(self.gate.batch.calls) + self.gate.open_calls > 1

    def starts_on(self, call_id: str | None, task: asyncio.Task[Any] | None = None) -> None:
        """The framework has set out on a call, so a pause waits until that has got here."""
        if self.has_parallel_calls and not self.bridge.is_away:  # `Workers` counts the others.
            self.gate.batch.start(call_id, task or asyncio.current_task())

    def passes_over(self, call_id: str | None) -> None:
        if not self.bridge.is_away:
            self.gate.batch.pass_over(call_id)

    def starts_on_all(self, call_id: str | None, comes: Callable[[Call], bool]) -> None:
        """The same for the calls that were asked for together with this one, and will come."""
        calls = () if self.bridge.is_away else self.gate.batch.calls.values()
        lanes = {call.lane for call in calls if call.call_id == call_id}
        for call in calls:
            if call.lane in lanes and call.step not in self._counted and comes(call):
                self._counted.add(call.step)
                self.gate.batch.start(call.call_id, None)

    def settle_from(self, chat: Chat) -> None:
        assert isinstance(chat.messages, Messages)
        self.settle(chat.messages.entries)

    def settle(self, history: Callable[[], Iterable[Entry]]) -> None:
        """Log the outputs of calls that the framework answered before they came to a hook."""
        if self.has_unclaimed:
            self.bridge.call(self._report, list(history()))

    def _report(self, history: list[Entry]) -> None:
        calls = (c for c in self.gate.batch.calls.values() if c.call_id not in self.undecided)
        for call, output in outputs_in(history, calls):
            asked = ToolCall(str(call.tool), call.arguments, call.call_id)
            self.gate.report(asked, output.data, is_error=output.is_error)
            if self.answers_itself and not output.is_error:
                self.gate.error(
                    f"The agent's own code answered {call.tool} without calling a tool, so it "
                    "could be neither held nor mocked."
                )

    def failure(self, result: ToolResult) -> BaseException:
        """What to raise for a failed call, so that the framework's own handlers see it first."""
        error = result.error
        if not isinstance(error, Exception):
            error = ToolError(str(result.output))
        self._failures[id(error)] = (error, str(result.output))
        return error

    def unhandled(self, error: BaseException) -> str | None:
        """The text for the model, if `error` is a call's failure that no handler has taken."""
        return self._failures.get(id(error), (None, None))[1]

    def capped(self, why: BaseException | str, option: str) -> None:
        reason = str(why).partition(". ")[0].rstrip(".")
        text = f"The framework's cap ends the turn: {reason}. To raise it: {option}."
        self.gate.note("error", text=text, is_error=True, data={"ending": "capped"})

    async def approvals(self, calls: Sequence[ToolCall]) -> list[Decision]:
        """For a turn whose run has ended at these calls. The next to begin goes on with it."""
        self._started = False
        self.undecided.clear()
        return await self.gate.approvals(calls)

    def awaits_results(self, calls: Iterable[ToolCall]) -> None:
        text = (
            f"The turn ended at {', '.join(call.name for call in calls)}, which waits for a result "
            "from outside the agent. The simulator gives none."
        )
        self.gate.note("error", text=text, is_error=True, data={"ending": "unanswered"})

    def _check_place(self) -> None:
        if self.bridge.closed:
            raise StateError("An agent went on after the simulated turn or call that started it.")


def logged_as(value: Any, output: Any, data: Any = None, is_error: bool = False) -> ToolResult:
    """What a body returns when the framework's `value` is more than the `output` for the log."""
    return ToolResult(value, output, "real", is_error, None, data)
