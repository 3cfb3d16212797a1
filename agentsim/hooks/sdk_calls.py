"""One call of an SDK's method, however many requests its retries and redirects take.

The hooks here change nothing of a request or a response. They tell which requests belong together,
and what the SDK raised in the end. They keep their state by thread or task, and not in a context
variable, as a finalizer may send a request.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, Protocol

from agentsim.hooks import position
from agentsim.hooks.loops import running_loop
from agentsim.hooks.messages import Head, Request
from agentsim.hooks.patching import Patch

_TOGETHER = "An SDK's retries are one model call."
_NO_WAIT = "The panel shows a retry, and a fork does not wait for a failure that it knows."


class FailedExchange(Protocol):
    @property
    def is_over(self) -> bool: ...
    def is_repeated_by(self, request: Request) -> bool: ...
    def give_up(self, error: BaseException | None) -> None: ...
    async def agive_up(self, error: BaseException | None) -> None: ...


class RetriedCall(Protocol):
    @property
    def is_open(self) -> bool: ...
    def count_retry(self) -> None: ...


class PastTheSDK(BaseException):
    """Carries an exception that is not the HTTP client's, which an SDK must not retry or wrap."""


class SDKCall:
    def __init__(self, is_of_an_sdk: bool) -> None:
        self.is_of_an_sdk = is_of_an_sdk
        """Whether it is more than a call of an HTTP client."""
        self.failed: FailedExchange | None = None
        """The held request whose failure the SDK has been given, and may try again."""
        self._to_count: RetriedCall | None = None

    def note_outcome(self, call: RetriedCall, head: Head | None) -> None:
        """Note how an attempt has gone. What follows a redirect is no retry."""
        self._to_count = None if head and 300 <= head.status < 400 else call

    def note_retry(self) -> None:
        call, self._to_count = self._to_count, None
        if call is not None and call.is_open:
            call.count_retry()


not_hooked: set[str] = set()
"""The modules whose versions are not as we expect."""
_open: dict[object, SDKCall] = {}
_sending: set[object] = set()


def current_worker() -> object:
    """Return the running task, or else the running thread."""
    return (running_loop() and asyncio.current_task()) or threading.current_thread()


def has_ended(worker: Any) -> bool:
    """A script's thread or task has a stand-in here, which is told when it has."""
    if isinstance(worker, threading.Thread):
        return not worker.is_alive()
    return worker.done() if asyncio.isfuture(worker) else getattr(worker, "has_ended", False)


def current_sdk_call() -> SDKCall | None:
    return _open.get(current_worker())


@contextlib.contextmanager
def sending() -> Iterator[None]:
    """Let requests pass for the block. One client may send through another, or call itself."""
    _sending.add(worker := current_worker())
    try:
        yield
    finally:
        _sending.discard(worker)


def is_sending() -> bool:
    return current_worker() in _sending


def _starting(is_of_an_sdk: bool) -> Callable[[], SDKCall | None]:
    def find() -> SDKCall | None:
        is_outermost = position.of_context() is not None and current_worker() not in _open
        return SDKCall(is_of_an_sdk) if is_outermost else None

    return find


def _call(call: SDKCall, original: Any, *args: Any, **options: Any) -> Any:
    _open[worker := current_worker()], error = call, None
    try:
        return original(*args, **options)
    except PastTheSDK as carrier:
        error = carrier.args[0]
    except BaseException as raised:
        error = raised
        raise
    finally:
        del _open[worker]
        if call.failed is not None:
            call.failed.give_up(error)
    raise error


async def _acall(call: SDKCall, original: Any, *args: Any, **options: Any) -> Any:
    _open[worker := current_worker()], error = call, None
    try:
        return await original(*args, **options)
    except PastTheSDK as carrier:
        error = carrier.args[0]
    except BaseException as raised:
        error = raised
        raise
    finally:
        _open.pop(worker, None)
        if call.failed is not None and not isinstance(error, GeneratorExit):
            await call.failed.agive_up(error)
    raise error


def one_call(owner: object, name: str, is_async: bool = False, is_of_an_sdk: bool = True) -> Patch:
    hook, shape = (_acall, "async (self)") if is_async else (_call, "(self)")
    return Patch(owner, name, hook, _starting(is_of_an_sdk), _TOGETHER, shape, stays_async=is_async)


def _is_replayed(call: SDKCall) -> bool:
    call.note_retry()
    return call.failed is not None and call.failed.is_over


def _sleep(call: SDKCall, original: Any, *args: Any, **options: Any) -> Any:
    return None if _is_replayed(call) else original(*args, **options)


async def _asleep(call: SDKCall, original: Any, *args: Any, **options: Any) -> Any:
    return None if _is_replayed(call) else await original(*args, **options)


def _seconds_to_sleep(call: SDKCall, original: Any, *args: Any, **options: Any) -> Any:
    answer = original(*args, **options)
    return 0 if type(answer) in (int, float) and _is_replayed(call) else answer


def stainless(module: ModuleType) -> list[Patch]:
    """The `openai` and `anthropic` SDKs are generated from one template."""
    sync, other, sleep = module.SyncAPIClient, module.AsyncAPIClient, "_sleep_for_retry"
    return [
        one_call(sync, "request"),
        one_call(other, "request", is_async=True),
        Patch(sync, sleep, _sleep, current_sdk_call, _NO_WAIT, "(self)"),
        Patch(other, sleep, _asleep, current_sdk_call, _NO_WAIT, "async (self)"),
    ]


def genai(module: ModuleType) -> list[Patch]:
    client = module.BaseApiClient
    why = "With an aiohttp that cannot be hooked, its requests are held where httpx sends them."
    return [
        one_call(client, "_request"),
        one_call(client, "_async_request", is_async=True),
        Patch(client, "_use_aiohttp", lambda *_: False, _without_aiohttp, why, "(self)"),
    ]


def _without_aiohttp() -> object:
    return position.of_context() if "aiohttp" in not_hooked else None


def genai_interactions(module: ModuleType) -> list[Patch]:
    return [
        one_call(module.BaseSDK, "do_request"),
        one_call(module.AsyncBaseSDK, "do_request_async", is_async=True),
    ]


def botocore(module: ModuleType) -> list[Patch]:
    import botocore.endpoint

    return [
        one_call(module.BaseClient, "_make_api_call"),
        Patch(
            botocore.endpoint,
            "first_non_none_response",
            _seconds_to_sleep,
            current_sdk_call,
            _NO_WAIT,
        ),
    ]


def requests(module: ModuleType) -> list[Patch]:
    return [one_call(module.Session, "send", is_of_an_sdk=False)]
