"""One run of a framework's agent, tied to its invocation of the gate."""

import contextvars
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import starmap
from typing import Any, TypeVar

from agentsim.adapters.common.hosts import entered, host_of, on_this_loop
from agentsim.adapters.common.translation import Offered, Prompt, outputs_in
from agentsim.engine.changes import UNCHANGED, Override
from agentsim.engine.targets import Decision, ModelTarget, Target, ToolResult
from agentsim.errors import StateError, ToolError, UsageError
from agentsim.hooks import position
from agentsim.log.chat import Chat, ToolSpec
from agentsim.log.messages import Entry, Messages
from agentsim.log.names import suggest
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.values import capture
from agentsim.mocks.catalog import ToolEntry
from agentsim.providers.codec import spec
from agentsim.runtime.invocation import Invocation

T = TypeVar("T")
Finder = Callable[[], "AgentRun | None"]
HOSTED = "the model's provider runs it"

current_run: contextvars.ContextVar["AgentRun | None"] = contextvars.ContextVar(
    "agentsim_run", default=None
)


def override() -> Override:
    """Return what a fork has asked the running model call to send in place of the agent's own."""
    call = Invocation.current_call()
    return UNCHANGED if call is None else call.override


def no_such_setting(framework: str, name: str, known: Iterable[str]) -> UsageError:
    """A framework would pass over a setting that it does not know."""
    return UsageError(f"{framework} has no setting {name!r}. {suggest(name, known, 'settings')}")


def run_finder(framework: str, *, in_tools: bool = True) -> Finder:
    """Make a function that returns the framework's run to which the current code belongs."""

    def find() -> AgentRun | None:
        if (run := current_run.get()) is None or run.framework != framework:
            return None
        # A tool may run a simulator of its own, and then the invocation is another.
        if (here := position.of_context()) is None or here.owner.invocation is not run.gate:
            return None
        call = here.owner.call  # Whatever a model does inside is one call.
        return run if call is None or (in_tools and call.kind == "tool") else None

    return find


def starter_finder(framework: str, make_conversation: Callable[[], Any] = object) -> Finder:
    """Make a function that returns what a framework's run is starting in, or None if no simulator.

    That is another run of the framework's, or a stand-in for other code: a program, or any tool.
    """
    find_own = run_finder(framework)

    def find() -> AgentRun | None:
        gate, run = Invocation.current(), find_own()
        if gate is None or run is not None:
            return run
        call, host = Invocation.current_call(), host_of(gate)
        is_over = not gate.is_open and not host.is_program
        if (call.kind == "model" or not call.is_open) if call else is_over:
            return None
        run = AgentRun(framework, gate, gate.keep((AgentRun, framework), make_conversation))
        run.is_root, run.is_host, run.portal = False, True, host.portal
        return run

    return find


class AgentRun:
    """What a framework's hooks share during one run. `conversation` is the adapter's own."""

    def __init__(self, framework: str, gate: Invocation, conversation: Any) -> None:
        self.framework, self.gate, self.conversation = framework, gate, conversation
        self.portal = gate.portal()
        self.is_root = True
        self.is_host = False
        """Whether it stands for code that is not the framework's, in which a run begins."""
        self.owner: Any = None
        """The agent that is acting."""
        self.notes: dict[str, Any] = {}
        """What one hook leaves for the next."""
        self.answers_itself = False
        """Whether the user's own code answers the model's calls, and so may run a tool unheld."""
        self.undecided: set[str | None] = set()
        """The ids of calls whose output so far only says that they need an approval."""
        self._started = False
        self._offered: list[Offered] = []
        self._specs: tuple[ToolSpec, ...] = ()
        self._failures: dict[int, tuple[BaseException, str]] = {}

    @property
    def awaits_run(self) -> bool:
        """Whether the next run to begin is the turn's own."""
        return self.is_root and not self._started

    @contextmanager
    def bound(self) -> Iterator["AgentRun"]:
        """Switch the framework's hooks on, for this context and the tasks that it starts."""
        with position.set_for_block(current_run, self):
            try:
                yield self
            finally:
                self.portal.close()

    @contextmanager
    def run_of(self, agent: object, name: str) -> Iterator["AgentRun"]:
        """Enter a run that begins here: the turn's own, or else one below or beside it."""
        if self.awaits_run:
            self._started, self.owner = True, agent
            yield self
        else:
            with self.nested(agent, name) as run:
                yield run

    @contextmanager
    def nested(self, agent: object, name: str) -> Iterator["AgentRun"]:
        self._refuse_if_over()
        manager = self.gate.child(name) if Invocation.current_call() else self.gate.branch(name)
        with (
            entered(self.portal, manager) as gate,
            AgentRun(self.framework, gate, self.conversation).bound() as run,
        ):
            run.is_root, run.owner = False, agent
            if self.is_host:
                gate.count_repeats_in(object())
            yield run

    def acting(self, agent: object, name: str) -> None:
        """Note who acts now, which is a handoff if it was somebody else."""
        self.owner = agent
        if name != self.gate.agent:
            self.portal.call(self.gate.handoff, name)

    def offers_hosted(self, name: str, why: str = HOSTED) -> None:
        """The next model call comes with a tool that cannot be held, which no survey may find."""
        self.gate.add_tools([ToolEntry(self.gate.agent, name, unreachable=why)])

    def specs(self, offered: list[Offered]) -> tuple[ToolSpec, ...]:
        """Return the tools in our terms: the same objects again for as long as nothing changes."""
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
        return Chat(self.gate.copier(lane).update(*prompt), tools, model=model, settings=settings)

    async def model(
        self,
        chat: Chat,
        ask: Callable[..., Awaitable[T]],
        read: Callable[[T], Reply],
        lane: str | None = None,
        *,
        takes_failure: bool = False,
        **about: Any,
    ) -> tuple[Reply, T | None]:
        """Return the reply, and the framework's own response if its model gave one just now.

        With `takes_failure`, the framework's retries are inside the call, and `ask(error)` makes
        the model's first attempt raise that. `about` goes to the `ModelTarget`.
        """
        self._refuse_if_over()
        responses: list[T] = []
        ask_here = on_this_loop(self.portal, ask)

        async def run(*failure: Exception) -> Reply:
            response = await ask_here(*failure)
            reply = read(response)
            responses[:] = [response]
            return reply

        async def run_probe() -> Reply:
            return read(await ask_here())

        self.settle_from(chat)
        target = ModelTarget(run, run if takes_failure else None, run_probe, **about)
        reply = await self.portal.wait(self.gate.model(chat, target, lane=lane))
        return reply, responses.pop() if responses else None

    def tool(
        self,
        call: ToolCall,
        body: Callable[[], Awaitable[Any]],
        function: Any = None,
        **options: Any,
    ) -> Awaitable[ToolResult]:
        """Make a tool call. `function` and `options` are those of a `Target`."""
        self._refuse_if_over()
        run = on_this_loop(self.portal, body)
        target = Target(lambda _: run(), owner=self.owner, function=function, **options)
        return self.portal.wait(self.gate.tool(call, target))

    def settle_from(self, chat: Chat) -> None:
        assert isinstance(chat.messages, Messages)
        self.settle(chat.messages.entries)

    def settle(self, history: Callable[[], Iterable[Entry]]) -> None:
        """Log the outputs of calls that the framework answered before they came to a hook."""
        if self.gate.announced():
            self.portal.call(self._report, list(history()))

    def _report(self, history: list[Entry]) -> None:
        calls = (call for call in self.gate.announced() if call.id not in self.undecided)
        for call, output in outputs_in(history, calls):
            self.gate.report(call, output.data, is_error=output.is_error)
            if self.answers_itself and not output.is_error:
                self.gate.error(
                    f"The agent's own code answered {call.name} without calling a tool, so it "
                    "could be neither held nor mocked."
                )

    def failure(self, result: ToolResult) -> BaseException:
        """Return what to raise for a failed call, so that the framework's handlers see it first."""
        error = result.error
        if not isinstance(error, Exception):
            error = ToolError(str(result.output))
        if not self.gate.is_model_failure(error):  # That ends the turn, unless a handler takes it.
            self._failures[id(error)] = (error, str(result.output))
        return error

    def unhandled(self, error: BaseException) -> str | None:
        """Return the text for the model, if `error` is a tool's failure that no handler took."""
        return self._failures.get(id(error), (None, None))[1]

    def capped(self, why: BaseException | str, option: str) -> None:
        reason = str(why).partition(". ")[0].rstrip(".")
        text = f"The framework's cap ends the turn: {reason}. To raise it: {option}."
        self.gate.error(text, ending="capped")

    async def approvals(self, calls: Sequence[ToolCall]) -> list[Decision]:
        """Get decisions on the calls that ended a run. The next run goes on from there."""
        self._started = False
        self.undecided.clear()
        return await self.gate.approvals(calls)

    def awaits_results(self, calls: Iterable[ToolCall]) -> None:
        text = (
            f"The turn ended at {', '.join(call.name for call in calls)}, which waits for a result "
            "from outside the agent. The simulator gives none."
        )
        self.gate.error(text, ending="unanswered")

    def _refuse_if_over(self) -> None:
        if self.portal.closed:
            raise StateError("An agent went on after the simulated turn or call that started it.")


def logged_as(value: Any, output: Any, data: Any = None, is_error: bool = False) -> ToolResult:
    """Return this from a body whose `value` for the framework is more than its `output`."""
    return ToolResult(value, output, "real", is_error, None, data)
