"""`agentsim trials`: how often the runs in some logs succeeded."""

import argparse

from agentsim.cli.reading import PATH_HELP, read_runs
from agentsim.cli.terminal import EXIT_ERROR
from agentsim.errors import UsageError
from agentsim.log.values import shorten
from agentsim.views.summary import counted

NAME = "trials"
HELP = "Print the rate of success in logs that have rewards, with its interval and pass^k."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help=PATH_HELP)
    parser.add_argument("--task", metavar="FIELD", help="what names a run's task (default task_id)")


def run(options: argparse.Namespace) -> int:
    from agentsim.experiments.comparison import describe_pass_k, pass_k_bounds
    from agentsim.experiments.plans import DEFAULT
    from agentsim.experiments.tally import describe_missing
    from agentsim.experiments.trial_table import Trials, in_words, tallies_of, uncounted_outcome

    runs, all_read = read_runs(options.paths)
    for each in runs:
        if each.metadata.get("reward") is None and uncounted_outcome(each) is None:
            raise UsageError(f"{each.name} has no reward, so whether it succeeded is not known.")
    results = Trials.from_runs(runs, task=options.task)
    tallies = tallies_of(results)
    for variant, row in results.summary().iterrows():
        tasks = tallies[str(variant)].values()
        label = "" if variant == DEFAULT else f"{shorten(variant, 60)}: "
        share = in_words(row) if row["runs"] else "no run is counted"
        print(f"{label}{share} (95% interval, {counted(len(tasks), 'task')})")
        if missing := describe_missing(tasks):
            print(missing)
        print(describe_pass_k(pass_k_bounds(tasks)))
    return 0 if all_read else EXIT_ERROR
