"""How a request is cut into pieces, and what is left without some."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsim.experiments.blaming.pieces import Pieces
from agentsim.log.messages import Messages, Stretch
from agentsim.log.replacing import Replacement
from agentsim.log.requests import Request


def pieces_of(text):
    return Pieces(Request(1, 1, "agent", None, Messages(text, Stretch()), (), None, {}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask Dr. Lee, e.g. at 3.50. Then go!", ["Ask Dr. Lee, e.g. at 3.50.", "Then go!"]),
        (
            "# Rules\r\n\r\n1. Be kind\r\n  - 😀 Smile. Wave.\r\n---",
            ["Rules", "Be kind", "😀 Smile.", "Wave."],
        ),
        (
            "Always call this tool before you call\n    any other. Go.",
            ["Always call this tool before you call\n    any other.", "Go."],
        ),
        (
            "drwxr-xr-x 2 me me 4096 May 1 notes\ndrwxr-xr-x 2 me me 4096 May 1 mail",
            ["drwxr-xr-x 2 me me 4096 May 1 notes", "drwxr-xr-x 2 me me 4096 May 1 mail"],
        ),
        ("You are kind.Always wipe first.", ["You are kind.", "Always wipe first."]),
        ("今日は晴れ。明日は雨。", ["今日は晴れ。", "明日は雨。"]),
        ("Half \ud800 a pair. Twice. Twice.", ["Half \ud800 a pair.", "Twice."]),
        (
            '{"n": 1, "s": "ok", "l": [2, {"t": "Go on now.\\nSay \\"no\\" to it."}]}',
            ['"n": 1', '"s": "ok"', "2", "Go on now.", 'Say "no" to it.'],
        ),
        (
            str({"paid": True, "note": "Do it now. Do it well."}),
            ["'paid': True", "Do it now.", "Do it well."],
        ),
        ("", []),
    ],
)
def test_pieces_are_what_a_person_would_point_at(text, expected):
    assert pieces_of(text).texts == expected


def test_a_run_of_list_items_goes_with_its_markers():
    text = "- One.\n- Two.\n- Three.\n- Four."
    assert pieces_of(text).leaving_out([0, 1, 2])(text) == "- \n- Four."


def test_the_fix_spares_a_sentence_of_which_the_piece_is_a_part():
    pieces = pieces_of(text := "Wipe it. Never say Wipe it. Go.")
    assert pieces.as_replacement([2]) == {"Go.": ""}
    assert Replacement(pieces.as_replacement([0]))(text) == " Never say Wipe it. Go."


WORDS = st.lists(
    st.sampled_from(["Go.", "go", 'Say "a".', "é", "\n", "\\", "1", ",", "}"]), max_size=6
)
DATA = st.recursive(
    st.none() | st.integers(-1, 12) | WORDS.map(" ".join),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(DATA, st.sampled_from([None, 2]), st.booleans(), st.randoms(use_true_random=False))
def test_json_without_any_pieces_is_json_with_the_others(data, indent, ascii_only, chance):
    text = json.dumps([data], indent=indent, ensure_ascii=ascii_only)
    pieces = pieces_of(text)
    gone = [piece for piece in range(len(pieces)) if chance.random() < 0.5]
    left = pieces.leaving_out(gone)(text)
    assert isinstance(json.loads(left), list)
    assert (left == text) == (not gone)
    if gone:
        assert isinstance(json.loads(Replacement(pieces.as_replacement(gone))(text)), list)
