"""HTTP archives. What they share with cassettes is tested there."""

import base64
import codecs
import gzip
import json

import pytest

from agentsim import FormatError, load
from tests.transcripts import checks, tool_logs
from tests.transcripts.samples import ANSWER, QUESTION
from tests.transcripts.test_cassettes import USER, chat, says
from tests.transcripts.tool_logs import har_of, interaction

pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")
WHOLE = json.dumps({"choices": [{"message": says(ANSWER)}]}).encode()
DELTAS = [{"delta": says(ANSWER[:2])}, {"delta": {"content": ANSWER[2:]}, "finish_reason": "stop"}]
STREAM = "".join(f"data: {json.dumps({'choices': [delta]})}\n\n" for delta in DELTAS)


def encoded(*chunks):
    texts = [base64.b64encode(chunk).decode() for chunk in chunks]
    return {"encoding": "base64", "text": json.dumps(texts) if texts[1:] else texts[0]}


def answered_with(content):
    archive = har_of(chat([USER], None))
    archive["log"]["entries"][0]["response"]["content"] = content
    return archive


@pytest.mark.parametrize(
    "content",
    [
        {"text": STREAM},
        encoded(WHOLE),
        encoded(STREAM.encode()),
        encoded(gzip.compress(WHOLE)[:7], gzip.compress(WHOLE)[7:]),
    ],
)
def test_a_reply_however_it_is_stored(content):
    assert checks.said(load(answered_with(content))) == [("user", QUESTION), ("agent", ANSWER)]


def test_an_archive_that_was_saved_without_its_content():
    run = load(answered_with({"size": 80}))
    assert (run.events[-1].kind, run.events[-1].text) == ("error", "No response was recorded.")


def test_entries_out_of_order_among_other_traffic_in_a_folder(tmp_path):
    archive = tool_logs.har(3)
    page = {"url": "http://127.0.0.1/"}, {"content": encoded(b"\xff")}
    preflight = {"url": "http://127.0.0.1/v1/responses"}, {"status": 204}
    entries = archive["log"]["entries"]
    entries += [{"startedDateTime": 1, "request": a, "response": b} for a, b in (page, preflight)]
    entries.reverse()
    (tmp_path / "Session.HAR").write_bytes(codecs.BOM_UTF8 + json.dumps(archive).encode())
    run = load(tmp_path)
    assert run.events == load(tool_logs.vcr(3)).events
    assert run.metadata["skipped"] == {"requests that are no model call": 2}
    assert run.request(1).exact


def test_no_credential_is_saved_though_a_reply_repeats_it(tmp_path):
    secrets = bearer, query, cookie = [f"{name}Zq83mXv71LpT04" for name in ("b", "q", "c")]
    archive = har_of(chat([USER], says(" ".join(secrets))))
    request = archive["log"]["entries"][0]["request"]
    request["url"] += f"?key={query}"
    request["headers"] = [
        {"name": "Authorization", "value": f"Bearer {bearer}"},
        {"name": "Cookie", "value": f"session={cookie}"},
    ]
    load(archive).save(tmp_path / "run.jsonl")
    saved = (tmp_path / "run.jsonl").read_text(encoding="utf-8")
    assert [secret for secret in secrets if secret in saved] == []


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (har_of(), "a HAR file with no call of"),
        (har_of(interaction("/search", {}, {})), "a HAR file with no call of"),
        (answered_with({"encoding": "base64", "text": "a"}), "bodies are malformed"),
        (answered_with({"text": []}), r"entries\[0\].response.content.text: expected text"),
    ],
)
def test_an_archive_that_cannot_be_read(archive, cause):
    with pytest.raises(FormatError, match=cause):
        load(archive)
