"""Words for the ways in which a script can end badly."""

import signal

from agentsim.adapters.script.folder import Copy
from agentsim.adapters.script.process import ScriptProcess
from agentsim.adapters.script.script import Script
from agentsim.errors import EffectRefused, UsageError


def failure_of(
    script: Script,
    copy: Copy,
    process: ScriptProcess,
    code: int,
    crash: BaseException | None,
    errors: str,
) -> BaseException | None:
    """`crash` is what the script has raised, and `errors` is the end of its error output."""
    last_words = errors.strip().rpartition("\n")[2]
    if not process.has_greeted:
        why = last_words or f"It ended with the code {code}."
        return UsageError(f"Cannot run a script on {script.python or 'this Python'}. {why}")
    if crash is None:
        if not code:
            return None
        how = f"by {signal.strsignal(-code)}" if code < 0 else f"with the code {code}"
        crash = ChildProcessError(f"The script's process ended {how}. {last_words}".strip())
        vars(crash)["foreign_traceback"] = errors
    elif isinstance(crash, SystemExit):
        vars(crash)["foreign_traceback"] += errors
        if last_words and last_words not in str(crash):  # as argparse says what is wrong
            vars(crash)["foreign_text"] = f"{crash} ({last_words})"
    copied = copy.name_for_the_log(copy.folder)
    trace = vars(crash).get("foreign_traceback", "")
    vars(crash)["foreign_traceback"] = trace.replace(copied, str(script.folder))
    return crash


def users_file_protected(path: str, where: str) -> EffectRefused:
    return EffectRefused(
        f"The script would write to {path}{where and ', at ' + where}. That is in your own folder, "
        "and not in the run's copy of it, so it was stopped before it did. Give it a relative "
        "path, or give that path in args= or env=, where it is changed to the copy's."
    )
