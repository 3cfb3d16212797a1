"""Time and memory of `load` for each format, at two sizes ten times apart.

The target is at most 12 times the time and the memory.

Run from the repository's root: python -m benchmarks.reading
"""

import json
import time
import tracemalloc

import yaml

from agentsim import load
from tests.transcripts import tool_logs
from tests.transcripts.writers import WRITERS

SIZES = (500, 5_000)
REPEATS = 3


def cpu_seconds(content: bytes, loads: int) -> float:
    start = time.process_time()
    for _ in range(loads):
        load(content)
    return (time.process_time() - start) / loads


def peak_bytes(content: bytes) -> int:
    tracemalloc.start()
    try:
        load(content)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def main() -> None:
    print(f"A run of {SIZES[1]:,} calls, and the ratio to one of {SIZES[0]:,}")
    print(f"{'format':20}{'file MB':>9}{'CPU s':>8}{'ratio':>7}{'peak MB':>9}{'ratio':>7}")
    contents = {
        **{name: [json.dumps(write(n)).encode() for n in SIZES] for name, write in WRITERS.items()},
        "vcr, as YAML": [
            yaml.dump(tool_logs.vcr(n), Dumper=yaml.CSafeDumper).encode() for n in SIZES
        ],
        "inspect, as .eval": [tool_logs.archive(tool_logs.inspect(n)) for n in SIZES],
    }
    for name, files in contents.items():
        # Equal work, taken in turns, so that a busy machine slows both sizes alike.
        rounds = [(cpu_seconds(files[0], 10), cpu_seconds(files[1], 1)) for _ in range(REPEATS)]
        quick, slow = map(min, zip(*rounds, strict=True))
        small, large = map(peak_bytes, files)
        print(
            f"{name:20}{len(files[1]) / 1e6:9.1f}{slow:8.2f}{slow / quick:7.1f}"
            f"{large / 1e6:9.1f}{large / small:7.1f}"
        )


if __name__ == "__main__":
    main()
