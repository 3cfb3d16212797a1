"""Signing a request again after a change or a long pause, as the program signed it before.

A signature covers the body and the address, and AWS takes one for only five minutes. The program
has signed before the request is held, so each way to sign is noted as it is used.
"""

import copy
from collections import deque
from types import ModuleType
from typing import Any

from agentsim.hooks.messages import Request, Sign
from agentsim.hooks.patching import Patch
from agentsim.hooks.runs import Run, run_here

REASON = "A request that a fork has changed is signed again."
_RECENT = 256


class Signers:
    """A run's latest ways to sign, each beside the hash of the body that it signed."""

    def __init__(self) -> None:
        self._noted: deque[tuple[int, Sign]] = deque(maxlen=_RECENT)

    def note(self, body: bytes, sign: Sign) -> None:
        self._noted.appendleft((hash(body), sign))

    def of(self, request: Request) -> Sign | None:
        return next((sign for key, sign in self._noted.copy() if key == hash(request.body)), None)


def note_signer(run: Run, url: object, body: object, sign: Sign) -> None:
    body = body.encode() if isinstance(body, str) else body
    if isinstance(body, bytes):
        run.note_signer(str(url), body, sign)


def _add_auth(run: Run, original: Any, auth: Any, unsigned: Any) -> Any:
    """boto3, LiteLLM and the providers' own clients for Bedrock all sign with this."""
    names = {name.lower() for name in unsigned.headers}

    def sign(request: Request) -> Request:
        covered = {name: value for name, value in request.headers if name.lower() in names}
        again = type(unsigned)(request.method, request.url, covered, request.body)
        original(auth, again)
        for name, value in again.headers.items():
            request = request.with_header(name, value)
        return request

    note_signer(run, unsigned.url, unsigned.data, sign)
    return original(auth, unsigned)


def botocore(module: ModuleType) -> list[Patch]:
    return [Patch(module.SigV4Auth, "add_auth", _add_auth, run_here, REASON, "(self, request)")]


def _prepare_auth(
    run: Run, original: Any, prepared: Any, auth: Any, *args: Any, **options: Any
) -> Any:
    def sign(request: Request) -> Request:
        again = copy.copy(unsigned)
        again.url, again.body = request.url, request.body
        again.headers = type(prepared.headers)(request.headers)
        again = auth(again)
        return request._replace(url=again.url, headers=list(again.headers.items()))

    if callable(auth):
        unsigned = prepared.copy()
        note_signer(run, prepared.url, prepared.body, sign)
    return original(prepared, auth, *args, **options)


def requests(module: ModuleType) -> list[Patch]:
    return [
        Patch(
            module.PreparedRequest,
            "prepare_auth",
            _prepare_auth,
            run_here,
            REASON,
            "(self, auth)",
        )
    ]
