"""`agentsim trials`: how often the runs in some logs succeeded."""

import argparse

from agentsim.cli.reading import PATH_HELP, read_runs
from agentsim.cli.terminal import EXIT_ERROR
from agentsim.errors import UsageError
from agentsim.log.values import shorten
from agentsim.views.summary import counted

NAME = "trials"
HELP = "Print the rate of success in logs that have rewards, with its interval and pass^k."
_MOST_K = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help=PATH_HELP)
    parser.add_argument("--task", metavar="FIELD", help="what names a run's task (default task_id)")


def run(options: argparse.Namespace) -> int:
    from agentsim.experiments.trial_table import DEFAULT, Trials, in_words

    runs, is_whole = read_runs(options.paths)
    if unscored := [run.name for run in runs if run.metadata.get("reward") is None]:
        raise UsageError(f"{unscored[0]} has no reward, so whether it succeeded is not known.")
    results = Trials.from_runs(runs, task=options.task)
    chances = results.pass_k()
    for variant, row in results.summary().iterrows():
        tasks = counted(results.loc[results["variant"] == variant, "task"].nunique(), "task")
        label = "" if variant == DEFAULT else f"{shorten(variant, 60)}: "
        print(f"{label}{in_words(row)} (95% interval, {tasks})")
        own = chances.loc[str(variant)].dropna()[:_MOST_K]
        print("  ".join(f"pass^{k} {chance:.3f}" for k, chance in own.items()))
    return 0 if is_whole else EXIT_ERROR
