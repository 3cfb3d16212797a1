"""From the bytes of a file, as people have them, to its text."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Any

from agentsim.errors import FormatError
from agentsim.formats.native import FORMAT
from agentsim.log.values import shorten

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:  # Inspect compresses its archives with Zstandard.
    from backports.zstd import ZstdError, zipfile

Content = str | dict[str, str]
"""A file's text, or that of an archive's members by their names."""

MAX_BYTES = 512 * 2**20
_CHUNK = 2**18
OWN_START = f'{{"format": "{FORMAT}"'.encode()
"""How `save` starts a file. It writes runs of any size, so such a file has no limit."""
# A journal's writer was killed inside a character, and a later one began another run below.
_TORN_CHARACTER = re.compile(rb"[\xc2-\xf4][\x80-\xbf]{0,2}(?=\r?\n\{)")
_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError)
_OTHER_FILES = {
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard: unpack it first",
    b"\xfd7zXZ": "compressed with xz: unpack it first",
    b"BZh": "compressed with bzip2: unpack it first",
    b"SQLite format": "an SQLite database: export the run as JSON first",
    b"PAR1": "a Parquet file: export the run as JSON first",
}


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise FormatError(
            f"{name} holds more than the limit of {MAX_BYTES / 2**20:g} MiB. Split it by run."
        )


def read_content(file: IO[Any], name: str) -> Content:
    """Return all the text of an open file, binary or not."""
    try:
        chunks = list(_chunks(file, name))
    except UnicodeError as error:
        raise FormatError(f'Cannot read {name}: {error}. Open it with mode "rb".') from None
    except FormatError:
        raise
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise FormatError(f"Cannot read {name}: {error}.") from None
    if chunks and isinstance(chunks[0], str):
        return "".join(chunks).removeprefix("\ufeff")
    data = b"".join(chunks)
    chunks.clear()
    data = unpacked(data, name)
    return _members(data, name) if data.startswith(_ZIP) else _decode(data, name)


def _members(data: bytes, name: str) -> dict[str, str]:
    """Return the header and samples of an Inspect log. A running one has only a start record."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = dict.fromkeys(archive.namelist())  # A sample that ran again is there twice.
            header = next((n for n in ("header.json", "_journal/start.json") if n in names), None)
            if header is None:
                raise FormatError(f"{name} is a zip archive: unpack it first.")
            samples = [n for n in names if n.startswith("samples/") and n.endswith(".json")]
            if any(sample.count("/") > 1 and sample.endswith("/sample.json") for sample in samples):
                raise FormatError(
                    f"{name} is an Inspect log with chunked samples, which cannot be read."
                )
            members = [archive.getinfo(member) for member in (header, *samples)]
            check_size(sum(member.file_size for member in members), name)
            found = {}
            for member in members:
                with archive.open(member) as file:  # No more than it says that it holds.
                    place = f"{name}, {shorten(member.filename, 200)}"
                    found[place] = _decode(file.read(member.file_size), place)
            return found
    except FormatError:
        raise
    except (zipfile.BadZipFile, ZstdError, zlib.error, *_DAMAGE) as error:
        raise FormatError(f"{name}: the zip archive is damaged or cut short ({error}).") from None


def _chunks(file: IO[Any] | gzip.GzipFile, name: str) -> Iterator[Any]:
    size, is_limited = 0, True
    while chunk := file.read(_CHUNK):
        if not size and not isinstance(file, gzip.GzipFile):
            is_limited = not _is_own(chunk)
        size += len(chunk)
        if is_limited:
            check_size(size, name)
        yield chunk


def _is_own(chunk: str | bytes) -> bool:
    if isinstance(chunk, str):
        return chunk.startswith(OWN_START.decode())
    return chunk.startswith(OWN_START)


def unpacked(data: bytes, name: str) -> bytes:
    if not data.startswith(_GZIP):
        return data
    try:
        # Measured first, so that a small file that unpacks to a huge one takes no memory.
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            for _ in _chunks(file, name):
                pass
            file.seek(0)
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"{name}: the gzip data is damaged or cut short ({error}).") from None


def _decode(data: bytes, name: str) -> str:
    for start, kind in _OTHER_FILES.items():
        if data.startswith(start):
            raise FormatError(f"{name} is {kind}.")
    if data.startswith(OWN_START):
        data = _TORN_CHARACTER.sub(b"", data)
    encoding = json.detect_encoding(data)
    if encoding == "utf-8-sig":
        encoding = "utf-8"  # so that the place of an error counts the mark too
    try:
        # Not final: half a character at the end belongs to a line that is cut short.
        return codecs.getincrementaldecoder(encoding)().decode(data).removeprefix("\ufeff")
    except UnicodeError as error:
        offset = getattr(error, "start", 0)
        line = data[:offset].decode(encoding, "replace").count("\n") + 1
        raise FormatError(
            f"{name}, line {line}: byte {offset} is not {encoding.upper()} text. "
            "Save the file as UTF-8."
        ) from None
