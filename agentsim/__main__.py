"""`python -m agentsim`."""

from agentsim.cli import main

raise SystemExit(main())
