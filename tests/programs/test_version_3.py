"""The fixture of format version 3, which is a run of a program with threads."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from agentsim import Simulator, adapt, load

VERSION_3 = Path(__file__).parents[1] / "time_travel" / "version_3.jsonl"


def sizes(item):
    raise AssertionError("Its results are in the file.")


def shop(text):
    """The program that `VERSION_3` is a run of."""
    client = httpx.Client(transport=httpx.MockTransport(sizes))

    def serve(item):
        body = {"model": "small", "messages": [{"role": "user", "content": text}]}
        reply = client.post("http://127.0.0.1:9/v1/chat/completions", json=body).json()
        return reply["choices"][0]["message"]["content"], sizes(item)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(serve, ["tea", "jam"]))


def test_a_version_3_file_loads_for_ever(simulate, tmp_path):
    recording = load(VERSION_3)
    recording.save(again := tmp_path / "again.jsonl", branches=True)
    old, new = ([*map(json.loads, path.read_bytes().splitlines())] for path in (VERSION_3, again))
    assert new == old
    assert {"kind": "mark", "value": "unhandled"}.items() <= old[-1].items()
    sim = simulate.add(Simulator.resume(recording, adapt(shop, tools=[sizes])))
    assert sim.result == [("One.", {1: ("tea", 2)}), ("Two.", {1: ("jam", 2)})]
