"""Opening runs: our own files and other people's transcripts."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from agentsim.errors import FormatError, TranscriptWarning
from agentsim.formats.input import sources
from agentsim.formats.input.sources import display_name
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.wrappers import UnknownFormatError
from agentsim.formats.transcripts import Transcript, from_data, from_text
from agentsim.recording import Recording, Recordings, recording_of
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy, check_policy
from agentsim.repeats.watcher import marked
from agentsim.views.progress import with_progress


class DamagedFileWarning(TranscriptWarning):
    """One file of a folder could not be read at all."""


def load(source: object, *, repeats: RepeatPolicy | None = DEFAULT_POLICY) -> Recording:
    """The one run in `source`: a path, a folder, an open file, bytes, or objects in memory.

    The format is recognised by content. `repeats` says which repeats are marked in another
    tool's transcript; our own files keep the marks that they have, and give their last run.

    A string is always a path: give JSON text as `io.StringIO(text)` or as bytes. For an open file
    or bytes no other file is opened, which suits uploads. Objects may be lists and dicts, OpenAI
    SDK messages, LangChain messages and LangGraph state, a Pydantic AI or OpenAI Agents result, an
    ADK `Session`, a LiveKit `ChatContext`, or OpenTelemetry SDK spans. In every format:

    - The transcript may lie under a field of a larger record, or be stored in it as JSON text.
    - An output pairs with the latest unanswered call of its id, or with no id, by name and order.
      An empty id is replaced by a generated one. A call with no output stays in the timeline.
    - Arguments and outputs that are JSON text become Python values.
    - `is_error` is the format's flag, or a command's exit code. Where the file has none, it says
      whether the output reads as an error.
    - A time with no zone is taken as UTC. A tool's duration, if not given, is the time from its
      call to its output, which includes any wait for a person's approval.
    - The main agent is `agent` unless the file names it. System prompts are messages from
      `system`.

    Spans often carry no content, because instrumentation leaves it out by default. Such a call has
    the arguments `{"not recorded": n}`, so it is never taken for a repeat.
    """
    check_policy(repeats)
    transcripts = _open(source, progress=False)
    first, count = transcripts[0], sum(len(transcript.runs) for transcript in transcripts)
    if count > 1 and (len(transcripts) > 1 or not first.is_native):
        name = display_name(source) if isinstance(source, str | os.PathLike) else first.name
        raise FormatError(f"{name} holds {count} runs. Use load_all(), and pick from its list.")
    return _recording(first, count - 1, repeats)


def load_all(
    source: object, *, repeats: RepeatPolicy | None = DEFAULT_POLICY, progress: bool = True
) -> Recordings:
    """Every run in `source`, in file order. It takes what `load` does, or a list of paths.

    With `progress`, a bar appears once the work has taken a second.
    """
    check_policy(repeats)
    runs = [(found, index) for found in _open(source, progress) for index in range(len(found.runs))]
    return Recordings(
        _recording(transcript, index, repeats)
        for transcript, index in with_progress(runs, "run", progress)
    )


def _recording(transcript: Transcript, index: int, repeats: RepeatPolicy | None) -> Recording:
    run = transcript.runs[index]
    if not transcript.is_native:
        run = run._replace(events=marked(run.events, repeats))
    name = f"{transcript.name}[{index}]" if len(transcript.runs) > 1 else transcript.name
    return recording_of(run, name)


def _open(source: object, progress: bool) -> list[Transcript]:
    problems: list[Warning] = []
    transcripts = list(_transcripts(source, progress, problems))
    problems += [TranscriptWarning(found.warning()) for found in transcripts if found.lost]
    for problem in problems:
        warnings.warn(problem, stacklevel=3)
    return transcripts


def _transcripts(source: object, progress: bool, problems: list[Warning]) -> Iterator[Transcript]:
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        if source and os.path.isdir(path):
            yield from _in_folder(path, progress, problems)
        else:
            yield _in_file(path, SiblingFiles(path))
    elif isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read"):
        yield from_text(*sources.read_file(source), SiblingFiles())
    else:
        if isinstance(source, Iterator):
            source = list(source)
        if isinstance(source, list | tuple) and source and all(map(_is_path, source)):
            for path in with_progress(source, "file", progress):
                yield from _transcripts(path, False, problems)
        else:
            yield from_data(sources.as_data(source), SiblingFiles())


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _in_file(path: Path, siblings: SiblingFiles) -> Transcript:
    return from_text(sources.read_path(path), display_name(path), siblings)


def _in_folder(folder: Path, progress: bool, problems: list[Warning]) -> list[Transcript]:
    """Load a folder. A file that cannot be read is reported, and the others still load."""
    found: dict[Path, Transcript] = {}
    inside_others: set[Path] = set()
    foreign, damaged = [], []
    for path in with_progress(sources.files_in(folder), "file", progress):
        if path.resolve() in inside_others:
            continue
        siblings = SiblingFiles(path)
        try:
            found[path.resolve()] = _in_file(path, siblings)
        except UnknownFormatError:
            foreign.append(display_name(path.relative_to(folder)))
        except FormatError as error:
            damaged.append(DamagedFileWarning(f"Left out a file. {error}"))
        else:
            inside_others |= siblings.opened
    if foreign:
        names = ", ".join(foreign[:5]) + (", …" if foreign[5:] else "")
        what = f"files in {display_name(folder)} that are no transcript"
        problems.append(TranscriptWarning(f"Left out {what}: {len(foreign)} ({names})."))
    problems += damaged
    if not found:
        why = " ".join(map(str, problems[:5]))
        why = why or f"No file in it ends in {', '.join(sources.SUFFIXES)}."
        raise FormatError(f"{display_name(folder)} holds no transcript. {why}")
    return [transcript for path, transcript in found.items() if path not in inside_others]
