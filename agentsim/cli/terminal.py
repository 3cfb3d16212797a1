"""What the subcommands print in the same way."""

import sys

from agentsim.log.values import shorten
from agentsim.repeats.rules import Finding

EXIT_FINDINGS = 1
EXIT_ERROR = 2
_MOST_STEPS = 12


def complain(label: str, problem: object) -> None:
    print(f"agentsim: {label}: {shorten(str(problem), 4000)}", file=sys.stderr)


def finding_line(finding: Finding) -> str:
    steps = list(map(str, finding.steps))
    if len(steps) > _MOST_STEPS:
        steps[_MOST_STEPS - 2 : -1] = ["…"]
    what = shorten(f"{finding.level} [{finding.rule}] {finding.text}", 400)
    return f"{what} (steps {', '.join(steps)})"
