"""Runs each benchmark, or those named, in a process of its own."""

import os
import platform
import subprocess
import sys

NAMES = [
    "engine",
    "adapters",
    "sdks",
    "forks",
    "scripts",
    "trials",
    "causes",
    "blame",
    "suites",
    "loop_rules",
    "reading",
    "panel",
    "memory",
]


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"No benchmark is named {min(unknown)}. They are: {', '.join(NAMES)}.")
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    failed = []
    for name in sys.argv[1:] or NAMES:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
