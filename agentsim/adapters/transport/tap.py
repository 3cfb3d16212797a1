"""Watching a response's body go by, while a sync or an async client reads it."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator

from agentsim.hooks.messages import Response


class Tap(ABC):
    """A subclass is told of each piece, and of the end. A close may follow that, and may repeat."""

    def __init__(self, response: Response) -> None:
        self._response = response

    def response(self) -> Response:
        """Return the response to give the client."""
        return self._response._replace(pieces=self, close=self._close)

    @abstractmethod
    def _on_piece(self, piece: bytes) -> None: ...

    @abstractmethod
    def _on_end(self, error: Exception | None) -> None: ...

    @abstractmethod
    def _on_close(self) -> None: ...

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    def __next__(self) -> bytes:
        try:
            piece = bytes(next(self._response.pieces))
        except Exception as error:
            self._on_end(None if isinstance(error, StopIteration) else error)
            raise
        self._on_piece(piece)
        return piece

    async def __anext__(self) -> bytes:
        try:
            piece = bytes(await anext(self._response.pieces))
        except Exception as error:
            self._on_end(None if isinstance(error, StopAsyncIteration) else error)
            raise
        self._on_piece(piece)
        return piece

    def _close(self) -> object:
        self._on_close()
        return self._response.close()
