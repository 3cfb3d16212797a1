"""The panel's way from a failure to a measured fix, in five stages.

Each stage works on a `Study`: a copy of one run, with its check and its mocks. So no click in the
rest of the panel changes what is measured. Read the modules in this order:

1. `checks` says whether a run is right.
2. `study` is that copy with its results, and `studies` says which of them the panel shows.
3. `measuring` counts how often runs pass, with and without a change.
4. `explaining` finds the step and the words, and `edits` turns edited text into a change.
5. `workbench` follows a panel's run, and plays one experiment at a time.
6. `report` writes the results as HTML, for reading with no kernel.
"""

from agentsim.notebook.experiments.studies import studies_of
from agentsim.simulator.cell import Cell


def milestones(cell: Cell) -> frozenset[str]:
    """Return which of "rate", "why", "tested" and "better" the cell's experiments have reached."""
    return frozenset().union(*(study.milestones for study in studies_of(cell).all))
