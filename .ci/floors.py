"""Usage: floors.py EXTRA... Fails unless each is installed at the oldest version that it allows."""

import sys
from importlib.metadata import version

from agentsim.extras import OLDEST

for extra in sys.argv[1:]:
    for distribution, oldest in OLDEST[extra].items():
        found = version(distribution)
        print(distribution, found)
        if not f"{found}.".startswith(f"{oldest}."):
            sys.exit(f"The oldest {distribution} that installs is {found}, and not {oldest}.")
