"""From the bytes of a file, as people have them, to its text."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from typing import IO, Any

from agentsim.errors import FormatError
from agentsim.formats.native import FORMAT

MAX_BYTES = 512 * 2**20
_CHUNK = 2**18
OWN_START = f'{{"format": "{FORMAT}"'.encode()
"""How `save` starts a file. It writes runs of any size, so such a file has no limit."""
_GZIP = b"\x1f\x8b"
_OTHER_FILES = {
    b"PK\x03\x04": "a zip archive: unpack it first",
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


def read_text(file: IO[Any], name: str) -> str:
    """All the text of an open file, binary or not."""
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
    return _decode(_unpack(data, name) if data.startswith(_GZIP) else data, name)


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


def _unpack(data: bytes, name: str) -> bytes:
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
