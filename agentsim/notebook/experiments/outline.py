"""What the stages offer to choose from in a run: its model calls, and the calls to ask about."""

from typing import NamedTuple

from agentsim.log.names import names_tool
from agentsim.log.tree import describe_call, describe_reply
from agentsim.notebook.experiments.study import Study
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip
from agentsim.repeats.findings import findings
from agentsim.views.model_calls import model_calls

_LABEL = 70  # characters


class Suspect(NamedTuple):
    """Something that a model did, and that may be the mistake."""

    what: str
    is_a_reply: bool = False


def suspects_in(study: Study) -> dict[int, Suspect]:
    tree = study.tree
    suspects = {
        step: Suspect(clip(describe_call(node.call.name, node.call.arguments), _LABEL))
        for step, node in sorted(tree.tools.items())
        if node.request.model_step in study.requests
    }
    # Only a check of the reply's words can say whether another reply in words is a better one.
    last = tree.models.get(max(study.requests, default=0))
    if study.check and study.check.kind == "reply" and last and last.replied and not last.calls:
        suspects[last.step] = Suspect("the last reply", is_a_reply=True)
    return suspects


def suspect_of(study: Study) -> int | None:
    """Return the call to ask about first. It is a guess, so the page says which it took."""
    suspects, check, tools = suspects_in(study), study.check, study.tree.tools
    cause = (study.step_finding or {}).get("step")
    forbidden = check.text if check and check.kind == "not_called" else None
    likely = [step for step, node in tools.items() if node.request.model_step == cause]
    likely += [
        step
        for step, node in tools.items()
        if forbidden and names_tool(forbidden, node.request.agent, node.request.tool)
    ]
    likely += [step for loop in findings(study.run.events) for step in sorted(loop.steps)[1:2]]
    return next((step for step in [*likely, *suspects] if step in suspects), None)


def first_step_to_change(study: Study) -> int | None:
    """Return the model call at the step that Why has marked, or else the first one."""
    marked = study.marked_step or 0
    at_or_before = [step for step in study.requests if step <= marked]
    return at_or_before[-1] if at_or_before else next(iter(study.requests), None)


def outline_of(study: Study) -> Data:
    """Each step has the model calls and the cost of this run from there on, as an estimate."""
    models, spending = study.tree.models, model_calls(study.run.events)
    has_prices = len(spending) and not spending["cost"].isna().any()
    costs = dict(zip(spending["step"], spending["cost"], strict=True)) if has_prices else {}
    steps, calls, cost = [], 0, 0.0
    for step in sorted({*models, *study.requests}, reverse=True):
        calls, cost = calls + 1, cost + float(costs.get(step, 0))
        if step in study.requests:
            what = describe_reply(models[step].reply) if step in models else "no reply"
            steps.append({"step": step, "what": clip(what, _LABEL), "calls": calls, "cost": cost})
    return {
        "steps": steps[::-1],
        "calls": calls,
        "cost": cost,
        "start": first_step_to_change(study),
        "suspects": [[step, suspect.what] for step, suspect in suspects_in(study).items()],
        "suspect": suspect_of(study),
    }
