"""Writes a run as a pytest file. Text from the run enters it only as Python literals."""

import builtins
import os
import pprint
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from pkgutil import resolve_name

from agentsim.adapters.frameworks import given_to_adapt
from agentsim.engine.playback.index import LogIndex
from agentsim.errors import ToolError, UsageError, describe
from agentsim.experiments.sweeps import makes_an_agent
from agentsim.formats.saving import save_file
from agentsim.log.asides import is_a_file_change
from agentsim.log.edited_requests import Ignored, Patterns, as_written
from agentsim.log.events import USER, Event, origin, starts_turn
from agentsim.log.requests import asides_of
from agentsim.log.rewriting import learn_from
from agentsim.log.values import as_text
from agentsim.recording import Readable, events_of
from agentsim.runtime.adapter import Adapter
from agentsim.secrets import hide
from agentsim.secrets.placeholders import SHORT, START
from agentsim.simulator.controls import Controls, core_of
from agentsim.simulator.sandbox import Sandbox
from agentsim.testing.agent_source import Imports, from_object, from_reference, with_options

_LONGEST_LITERAL = 2000
_TEMPLATE = '''\
"""Plays a recorded model against today's tools, and fails if a result or a request has changed.

No model is called. Only the tools in REAL_TOOLS run. Any other result, and one that was mocked or
given by hand, comes from MOCKS or from the recording.
"""

{preamble}

{imports}

RECORDING = Path(__file__).with_suffix(".jsonl")
MOCKS = {mocks}
{real_tools}
IGNORE = {ignore!r}  # regular expressions for text in a request that may differ, such as the time


def {name}():
    with {simulator}.replay({load}(RECORDING), agent={agent}, real_tools=REAL_TOOLS{more}) as sim:
        sim.mocks.update(MOCKS)
        sim.run(max_steps=None)

        assert not sim.divergences, sim.reason
        assert sim.error is None
        sim.expect.same_requests(ignore=IGNORE)
{checks}
'''


def export_test(
    run: Readable,
    path: str | os.PathLike[str],
    *,
    agent: str | None = None,
    overwrite: bool = False,
    ignore: Patterns = (),
) -> Path:
    """Write `run` as a pytest file at `path`, with its recording beside it. Returns the path.

    `agent` is "module:name", of the agent or of a function that makes it. Without it, a
    simulator's agent, or else each of its tools, is imported from the module that has it.

    `ignore` has regular expressions for text in a request that may differ, such as the time.

    A test cannot import from a notebook. The options of `adapt` are kept, and the test finds your
    modules by their path from itself. An agent that is rebuilt round its tools has a copy of its
    instructions and no model, so only its tools are checked.

    The test releases parallel calls in the model's order. If you stepped them in another order and
    they share state, their results may differ, so export a run that was made with `run()`.
    """
    events, test = events_of(run), Path(path).expanduser()
    recording = test.with_suffix(".jsonl") if test.suffix == ".py" else None
    if recording is None:
        raise UsageError(
            f"A test file's name ends in .py, as in test_refund.py, not {test.name!r}."
        )
    if not any(event.model_step is not None for event in events):
        raise UsageError("The model has not replied in this run yet, so there is nothing to test.")
    for file in (test, recording):
        if file.exists() and not overwrite:
            raise UsageError(f"{file} exists. Give overwrite=True to replace it.")

    learn_from(events, run.metadata)
    _refuse_lost_secrets(events)

    name = "test_" + re.sub(r"[^A-Za-z0-9]+", "_", test.stem).removeprefix("test_").strip("_")
    imports = Imports(
        {name, "Path", "sys", "RECORDING", "MOCKS", "REAL_TOOLS", "IGNORE", "sim", *vars(builtins)},
        test.resolve().parent,
    )
    simulator, load = imports.name("agentsim", "Simulator"), imports.name("agentsim", "load")
    allowed = run.allow_effects if isinstance(run, Controls) else []
    source = _TEMPLATE.format(
        name=name,
        simulator=simulator,
        load=load,
        agent=_agent_source(run, agent, imports),
        mocks=_mocks_source(events, imports),
        real_tools=_real_tools_source(run),
        ignore=[as_written(pattern) for pattern in Ignored(ignore).patterns],
        more=f", allow_effects={allowed!r}" if allowed else "",
        checks="\n".join(f"        sim.expect.{check}" for check in _checks(events)),
        imports="\n".join(imports.lines()),
        preamble=_preamble(imports.folders(), imports.here),
    )
    run.save(recording)
    save_file(test, [source.encode()])
    return test


def _refuse_lost_secrets(events: Sequence[Event]) -> None:
    """Refuse a run if the test would need a secret that cannot be restored.

    The test hands the agent what the user and the model said, and the results of mocks.
    """
    for event in events:
        is_given = event.model_step or starts_turn(event) or origin(event) in ("mock", "manual")
        if is_given and SHORT in as_text(hide([event.text, event.arguments, event.output])):
            raise UsageError(
                f"Step {event.step} has a secret, which is not saved, so the test could not run. "
                "Give it 12 characters or more, and keep it in an environment variable whose name "
                "ends in _KEY."
            )


def _agent_source(run: Readable, reference: str | None, imports: Imports) -> str:
    agent = core_of(run).agent if isinstance(run, Controls) else None
    if reference is not None:
        return _reference_source(reference, agent, imports)
    if agent is None:
        raise UsageError('A recording has no tools to test. Give agent="module:name".')
    return from_object(agent, imports)


def _reference_source(reference: str, agent: object, imports: Imports) -> str:
    """Return source for `reference`, with the sandbox or the options of the run's own agent."""
    source = from_reference(reference, imports)
    found, given = resolve_name(reference), given_to_adapt(agent)
    if found is (given[0] if given else agent) or (
        isinstance(agent, Sandbox) and found is agent.make
    ):
        return from_object(agent, imports)
    if given is None or not given[1]:
        return source
    made = found() if makes_an_agent(found) else found
    return source if isinstance(made, Adapter | Sandbox) else with_options(source, agent, imports)


def _preamble(folders: Sequence[Path], here: Path) -> str:
    """Return the lines that let the test find the user's modules, wherever pytest is run."""
    paths = (Path(os.path.relpath(folder, here)).as_posix() for folder in folders)
    lines = [
        f"sys.path.insert(0, str((Path(__file__).parent / {path!r}).resolve()))" for path in paths
    ]
    if not lines:
        return "from pathlib import Path"
    return "\n".join(["import sys", "from pathlib import Path", "", "# ruff: noqa: E402", *lines])


def _real_tools_source(run: Readable) -> str:
    """List the tools that ran and kept to the process. In a sandbox, that is all that ran."""
    asides, tools = asides_of(run.events), LogIndex(run.events).tools
    inside = (aside for aside in asides if aside.kind == "effect" and aside.inside)
    reached = {aside.step for aside in inside if not is_a_file_change(aside)}
    # Earlier releases did not watch for effects, and only their outputs have this mark.
    unwatched = {a.step for a in asides if a.kind == "mark" and a.value == "untyped"}
    if isinstance(run, Controls) and isinstance(core_of(run).agent, Sandbox):
        reached = unwatched = set()

    def names(steps: Iterable[int]) -> set[str]:
        return {tools[step].request.tool or "" for step in steps if step in tools}

    ran = names(
        s for s, n in tools.items() if n.inside or (n.output and origin(n.output) == "real")
    )
    left_out = {
        "they reached outside": names(reached),
        "their effects are not known": names(unwatched),
    }
    lines = [f"# Left out, as {why}: {sorted(out)!r}" for why, out in left_out.items() if out]
    return "\n".join([*lines, f"REAL_TOOLS = {sorted(ran.difference(*left_out.values()))!r}"])


def _mocks_source(events: Sequence[Event], imports: Imports) -> str:
    """Return source with a mock for each tool that was always mocked, if its results are short."""
    outputs: dict[str, list[Event]] = defaultdict(list)
    for event in sorted(events, key=lambda event: event.step):
        if event.kind == "function_call_output" and origin(event) != "guard":
            outputs[event.tool or ""].append(event)
    lines = []
    for tool, results in outputs.items():
        if any(origin(result) != "mock" or result.state for result in results):
            continue
        literals = [_literal(result, imports) for result in results]
        if None in literals:
            continue
        if len(set(literals)) == 1:
            lines.append(f"    {tool!r}: {literals[0]},")
        elif not any(result.depth for result in results):  # Sub-agents take turns in no set order.
            spelled = "".join(f"\n        {literal}," for literal in literals)
            lines.append(f"    {tool!r}: {imports.name('agentsim', 'sequence')}({spelled}\n    ),")
    return "{\n" + "\n".join(lines) + "\n}" if lines else "{}"


def _literal(result: Event, imports: Imports) -> str | None:
    # A result with a secret comes from the recording, which can restore the secret.
    if len(repr(result.output)) > _LONGEST_LITERAL or hide(result.output) != result.output:
        return None
    if not result.is_error:
        return pprint.pformat(result.output, width=90, sort_dicts=False).replace("\n", "\n        ")
    name, _, message = str(result.output).partition(": ")
    kind = ToolError if name == "Error" else vars(builtins).get(name)
    try:
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            return None
        if describe(kind(message)) != result.output:
            return None
    except TypeError:  # Some exceptions take more than a message.
        return None
    return f"{imports.name('agentsim', 'ToolError') if kind is ToolError else name}({message!r})"


def _checks(events: Sequence[Event]) -> list[str]:
    calls = Counter(e.tool for e in events if e.kind == "function_call" and e.agent != USER)
    checks = [f"called({tool!r}, times={count})" for tool, count in calls.items()]
    replies = [
        e.text for e in events if e.model_step and e.text and not e.depth and e.agent != USER
    ]
    if replies and (words := hide(replies[-1]).partition(START)[0][:200]):
        checks.append(f"contains_message({words!r}, role='assistant')")
    return checks
