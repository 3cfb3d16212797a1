"""The model of one logged call, made ready to be asked its request again with pieces left out."""

import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from agentsim.agents.models import described
from agentsim.engine.call import ModelCall
from agentsim.engine.changes import edit_request
from agentsim.engine.edits import Editor, passages_of, system_text
from agentsim.engine.playback.index import LogIndex
from agentsim.engine.playback.secrets import check_request, revealed_log
from agentsim.errors import AgentSimError, DivergenceError, UsageError
from agentsim.experiments.cases import Case
from agentsim.experiments.plans import RunPlan, Setup, with_past
from agentsim.log.chat import attend
from agentsim.log.rebuilding import rebuilt_requests
from agentsim.log.replies import Reply, as_reply
from agentsim.log.requests import Request, requests_of
from agentsim.log.rewriting import rewritten
from agentsim.log.tree import Tree
from agentsim.providers.editing import TextEdit
from agentsim.recording import Readable
from agentsim.runtime.adapter import Program
from agentsim.runtime.probes import probe
from agentsim.runtime.seeded import Seeded
from agentsim.runtime.threads import invoke
from agentsim.secrets import reveal
from agentsim.simulator.controls import Controls, core_of
from agentsim.simulator.sandbox import Sandbox, subject_of
from agentsim.simulator.simulator import Simulator
from agentsim.views.requests import instructions_of


class Respondent(NamedTuple):
    request: Request
    ask: Callable[[TextEdit, str], Awaitable[Reply]]
    """It takes an edit and a seed, and is awaited on the simulators' loop."""
    is_as_logged: bool = True
    """Whether the request has the text of the logged one."""


@contextlib.contextmanager
def respondent_at(run: Readable, step: int, agent: object, model: Any) -> Iterator[Respondent]:
    if agent is None and callable(model):
        yield _on_the_log(run, step, model)
        return
    if agent is None and not (isinstance(run, Controls) and core_of(run).agent is not None):
        raise UsageError(
            "A recording cannot be asked again by itself. Give agent=, or as model= one of "
            "agentsim's, such as OpenAIModel(name) or a function of the chat."
        )
    with _paused_at(run, step, agent, model) as sim:
        yield _in_a_fork(sim, run, step)


def _on_the_log(run: Readable, step: int, model: Any) -> Respondent:
    events, _ = revealed_log(rewritten(run.events, reveal))
    if (logged := requests_of(events).get(step)) is None:
        logged = rebuilt_requests(Tree(events), reveal(instructions_of(run.metadata)))[step]
    check_request(logged, LogIndex(events))
    name, settings = described(model)
    request = dataclasses.replace(logged, model=name, settings=settings or {})

    async def ask(edit: TextEdit, seed: str) -> Reply:
        edit_request(
            asked := dataclasses.replace(request), Editor(edit), system_text(request.messages)
        )
        attend(Seeded(seed), chat := asked.chat())
        return as_reply(await invoke(model, chat))

    return Respondent(request, ask)


def _paused_at(run: Readable, step: int, agent: object, model: Any) -> Simulator:
    """Return a fork. A fork may run tools of its past again, so first try one that runs none."""
    setup, base = with_past(Setup(run), agent)
    plan = RunPlan(user=base.user, mocks=base.mocks, changes={"at": step, "model": model})
    if not isinstance(adapter := subject_of(setup.agent).adapter, Program):
        is_in_a_sandbox = isinstance(setup.agent, Sandbox)
        own = adapter if is_in_a_sandbox else setup.agent
        with contextlib.suppress(AgentSimError), contextlib.ExitStack() as stack:
            case = Case(dataclasses.replace(setup, agent=own, allow_real=False), plan)
            sim = stack.enter_context(case.simulator())
            # An agent may put into its request what tools have done to the sandbox's world.
            if _in_a_fork(sim, run, step).is_as_logged or not is_in_a_sandbox:
                stack.pop_all()
                return sim
    allow_real = setup.allow_real is not False
    return Case(dataclasses.replace(setup, allow_real=allow_real), plan).simulator()


def _in_a_fork(sim: Simulator, run: Readable, step: int) -> Respondent:
    gate = core_of(sim).session.gate
    if not isinstance(call := gate.calls.get(step), ModelCall) or call.state != "pending":
        raise DivergenceError(f"The agent did not come to the model call of step {step} again.")
    logged = requests_of(run.events).get(step)
    is_as_logged = logged is None or not logged.exact or _texts(logged) == _texts(call.request)
    return Respondent(call.request, partial(probe, gate, call), is_as_logged)


def _texts(request: Request) -> list[str]:
    return [reveal(passage.text) for passage in passages_of(request)]
