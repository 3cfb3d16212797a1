"""Opening runs: our own files and other people's transcripts."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from agentsim.errors import FormatError, TranscriptWarning
from agentsim.formats import sources
from agentsim.formats.sources import Beside, display_name
from agentsim.formats.transcripts import Transcript, UnknownFormatError, from_data, from_text
from agentsim.recording import Recording, Recordings
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy, check_policy
from agentsim.repeats.watcher import with_detections
from agentsim.views.progress import with_progress


class DamagedFileWarning(TranscriptWarning):
    """One file of a folder could not be read at all."""


def load(source: object, *, repeats: RepeatPolicy | None = DEFAULT_POLICY) -> Recording:
    """The one run in `source`: a path, a folder, an open file, bytes, or objects in memory.

    The format is recognised by content. `repeats` says which repeats are marked in another
    tool's transcript; our own files keep the marks that they have, and give their last run.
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
    events, metadata = transcript.runs[index]
    return Recording(
        events if transcript.is_native else with_detections(events, repeats),
        metadata,
        name=f"{transcript.name}[{index}]" if len(transcript.runs) > 1 else transcript.name,
    )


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
            yield _in_file(path, Beside(path))
    elif isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read"):
        yield from_text(*sources.read_file(source), Beside())
    else:
        if isinstance(source, Iterator):
            source = list(source)
        if isinstance(source, list | tuple) and source and all(map(_is_path, source)):
            for path in with_progress(source, "file", progress):
                yield from _transcripts(path, False, problems)
        else:
            yield from_data(sources.as_data(source), Beside())


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _in_file(path: Path, beside: Beside) -> Transcript:
    return from_text(sources.read_path(path), display_name(path), beside)


def _in_folder(folder: Path, progress: bool, problems: list[Warning]) -> list[Transcript]:
    """A file that cannot be read is reported, and does not keep the others from loading."""
    found: dict[Path, Transcript] = {}
    inside_others: set[Path] = set()
    foreign, damaged = [], []
    for path in with_progress(sources.files_in(folder), "file", progress):
        beside = Beside(path)
        try:
            found[path.resolve()] = _in_file(path, beside)
        except UnknownFormatError:
            foreign.append(display_name(path.relative_to(folder)))
        except FormatError as error:
            damaged.append(DamagedFileWarning(f"Left out a file. {error}"))
        else:
            if path.resolve() not in inside_others:
                inside_others |= beside.opened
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
