"""A response's `Content-Encoding`."""

import importlib
import sys
import zlib
from collections.abc import Callable

from agentsim.hooks.messages import Head

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_GZIP_OR_ZLIB = 47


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
