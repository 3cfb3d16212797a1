"""A response's `Content-Encoding`."""

import importlib
import sys
import zlib
from collections.abc import Callable

from agentsim.providers.stored import ConnectionCut, Head, KeptResponse

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_GZIP, _GZIP_OR_ZLIB = 31, 47


def decompressor(head: Head) -> Callable[[bytes], bytes]:
    """Return what unpacks the body's pieces in turn."""
    encoding = head.header("content-encoding").strip().lower()
    if encoding in ("gzip", "deflate"):
        return zlib.decompressobj(_GZIP_OR_ZLIB).decompress
    # A client asks for Brotli only if it has imported one of these.
    brotli = sys.modules.get("brotli") or sys.modules.get("brotlicffi")
    unpack: Callable[[bytes], bytes] = bytes
    if encoding == "zstd":
        unpack = importlib.import_module(_ZSTD).ZstdDecompressor().decompress
    elif encoding == "br" and brotli:
        unpack = brotli.Decompressor().process
    return unpack


def as_sent(response: KeptResponse) -> KeptResponse:
    """Return a logged response with a body that fits its head again."""
    head, pieces, error = response
    if head is None:
        return response
    if head.header("content-encoding").lower() == "gzip":  # A program may unpack that itself.
        packer = zlib.compressobj(wbits=_GZIP)
        pieces = [packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces]
        pieces += [] if error else [packer.flush()]
    else:
        head = head.with_header("content-encoding", None)
    if error is None or isinstance(error, ConnectionCut):
        missing = error.missing if error else 0
        head = head.with_header("content-length", str(sum(map(len, pieces)) + missing))
    return KeptResponse(head, pieces, error)
