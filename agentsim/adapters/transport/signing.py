"""Signing a request again after a change or a long pause, as the program signed it before.

A signature covers the body and the address, and AWS takes one for only five minutes. The program
has signed before the request is held, so each way to sign is noted as it is used.
"""

import copy
from collections import deque
from collections.abc import Callable
from types import ModuleType
from typing import Any

from agentsim.adapters.common.patching import Patch
from agentsim.adapters.transport.messages import Request
from agentsim.providers import codec_at
from agentsim.providers.codec import cannot_change
from agentsim.runtime.invocation import Invocation

Sign = Callable[[Request], Request]
REASON = "A request that a fork has changed is signed again."
_RECENT = 256


def _signers(invocation: Invocation) -> deque[tuple[int, Sign]]:
    """Return the latest ways to sign, each beside the hash of the body that it signed."""
    return invocation.keep(Sign, lambda: deque(maxlen=_RECENT))


def note_signer(invocation: Invocation, url: object, body: object, sign: Sign) -> None:
    body = body.encode() if isinstance(body, str) else body
    if isinstance(body, bytes) and codec_at(str(url)) is not None:
        _signers(invocation).appendleft((hash(body), sign))


def signer_of(invocation: Invocation, request: Request) -> Sign | None:
    noted = _signers(invocation).copy()
    return next((sign for key, sign in noted if key == hash(request.body)), None)


def signed_again(request: Request, sign: Sign | None) -> Request:
    if sign is not None:
        return sign(request)
    if request.header("authorization").startswith("AWS4-"):
        raise cannot_change("that change", "it was signed in a way that agentsim cannot repeat")
    return request


def _add_auth(invocation: Invocation, original: Any, auth: Any, unsigned: Any) -> Any:
    """boto3, LiteLLM and the providers' own clients for Bedrock all sign with this."""
    names = {name.lower() for name in unsigned.headers}

    def sign(request: Request) -> Request:
        covered = {name: value for name, value in request.headers if name.lower() in names}
        again = type(unsigned)(request.method, request.url, covered, request.body)
        original(auth, again)
        for name, value in again.headers.items():
            request = request.with_header(name, value)
        return request

    note_signer(invocation, unsigned.url, unsigned.data, sign)
    return original(auth, unsigned)


def botocore(module: ModuleType) -> list[Patch]:
    return [
        Patch(
            module.SigV4Auth, "add_auth", _add_auth, Invocation.current, REASON, "(self, request)"
        )
    ]


def _prepare_auth(
    invocation: Invocation, original: Any, prepared: Any, auth: Any, *args: Any, **options: Any
) -> Any:
    def sign(request: Request) -> Request:
        again = copy.copy(unsigned)
        again.url, again.body = request.url, request.body
        again.headers = type(prepared.headers)(request.headers)
        again = auth(again)
        return request._replace(url=again.url, headers=list(again.headers.items()))

    if callable(auth):
        unsigned = prepared.copy()
        note_signer(invocation, prepared.url, prepared.body, sign)
    return original(prepared, auth, *args, **options)


def requests(module: ModuleType) -> list[Patch]:
    return [
        Patch(
            module.PreparedRequest,
            "prepare_auth",
            _prepare_auth,
            Invocation.current,
            REASON,
            "(self, auth)",
        )
    ]
