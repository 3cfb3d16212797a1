"""Mutations of generated files: each loads as a sound log, or raises a FormatError.

The seeds are fixed. AGENTSIM_FUZZ=20 makes each test try twenty times as many files.
"""

import copy
import gzip
import json
import os
import random
import tracemalloc

import pytest

from agentsim import FormatError, load, load_all
from agentsim.formats import native
from tests.transcripts import checks, samples, variants, writers

ROUNDS = 250 * int(os.environ.get("AGENTSIM_FUZZ", "1"))
MOST_BYTES = 8 * 2**20
ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 1e308, 10**400, float("nan"), float("inf"), "", " ", "user"),
    *("\ud800", "\x00", "²", "[" * 3000, "{}", "[[]]", "1e999", "0001-01-01", "9999-12-31T23:59Z"),
    *([], {}, [None], [[]], [{}], ["x"], {"type": []}, {"": {"": []}}),
]
pytestmark = [
    pytest.mark.filterwarnings("ignore::agentsim.TranscriptWarning"),
    pytest.mark.timeout(ROUNDS // 4),  # a cap that only a hang reaches
]


def saved(rounds):
    run = load(samples.chat("hi", *[("poll", {}, "no")] * rounds))
    lines = list(native.lines(native.Run(run.events, run.metadata)))
    return list(map(json.loads, lines))


WRITERS = {**writers.WRITERS, "agentsim": saved}


def slots(data):
    """Each (container, key) in JSON data."""
    keys = data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        yield data, key
        yield from slots(data[key])


# Fields of every format, so that one format's file gets another's fields.
FIELDS = [
    (key, outer[key])
    for write in WRITERS.values()
    for outer, key in slots(write(1))
    if isinstance(key, str)
]


def mutate(data, rng):
    if not (places := list(slots(data))):
        return
    (outer, key), (other, other_key) = rng.choice(places), rng.choice(places)
    value, odd = outer[key], copy.deepcopy(rng.choice(ODD_VALUES))
    match rng.randrange(7):
        case 0:
            del outer[key]
        case 1:
            outer[key] = copy.deepcopy(other[other_key])
        case 2 if isinstance(value, list):
            value += copy.deepcopy(value[: rng.randrange(4)])
            rng.shuffle(value)
        case 3 if isinstance(outer, dict):
            name, foreign = rng.choice(FIELDS)
            outer[name] = rng.choice([copy.deepcopy(foreign), odd])
        case 4 if isinstance(value, str) and value.startswith(("[{", '{"')) and value.endswith("]"):
            inner = json.loads(value)
            mutate(inner, rng)
            outer[key] = json.dumps(inner)
        case _:
            outer[key] = odd


def encode(data, rng):
    if isinstance(data, list) and rng.random() < 0.5:
        return "\n".join(map(json.dumps, data)).encode()
    return json.dumps(data).encode()


def damage(content, rng):
    content = bytearray(rng.choice([bytes, gzip.compress, utf16])(content))
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        stop = rng.choice([start, start + 1, start + 30, len(content)])
        content[start:stop] = rng.choice([b"", b"\n", b'"', b"[" * 50, rng.randbytes(2)])
    return bytes(content)


def utf16(content):
    return content.decode().encode("utf-16")


def loads(content, *, is_ours):
    try:
        runs = load_all(content)
    except FormatError as error:
        message = str(error)
    else:
        for run in runs:
            if not is_ours:
                checks.assert_keeps_the_rules(run)
            checks.assert_survives_saving(run)
            assert repr(run).startswith("<Recording")
        return True
    assert "<file>" in message
    return False


@pytest.mark.parametrize("name", WRITERS)
def test_mutated_data(name):
    rng, loaded = random.Random(name), 0
    for _ in range(ROUNDS):
        data = json.loads(json.dumps(WRITERS[name](3)))  # Writers share their constants.
        for _ in range(rng.randint(1, 4)):
            mutate(data, rng)
        loaded += loads(encode(data, rng), is_ours=name == "agentsim")
    assert 0 < loaded < ROUNDS


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_bytes_within_a_cap_on_memory(name):
    rng = random.Random(name)
    files = [damage(encode(WRITERS[name](3), rng), rng) for _ in range(ROUNDS // 2)]
    checks.assert_survives_saving(load(samples.openai_chat(1)))  # so that imports do not count
    tracemalloc.start()
    try:
        loaded = sum(loads(content, is_ours=name == "agentsim") for content in files)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert loaded < len(files)
    assert peak < MOST_BYTES


@pytest.mark.parametrize("name", variants.VARIANTS)
def test_mutated_variants(name):
    rng, loaded = random.Random(name), 0
    for _ in range(ROUNDS // 5):
        data = [json.loads(json.dumps(variants.VARIANTS[name][1]()))]
        for _ in range(rng.randint(1, 3)):
            mutate(data, rng)
        loaded += loads(encode(data, rng), is_ours=False)
    assert loaded
