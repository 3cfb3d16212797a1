"""Which names say that a value is a secret.

Hiding too much has a price too: a saved run cannot resume past a value that it has lost. So a name
with an everyday meaning, such as `token`, counts only if its value looks like a key.
"""

import enum
import functools
import re

SHORTEST = 12
"""A shorter value is hidden only in its own field. Anywhere else it may be an ordinary word."""


class Kind(enum.Enum):
    PASSWORD = enum.auto()
    """Any text is a secret."""
    KEY = enum.auto()
    """Any text without spaces is."""
    AMBIGUOUS = enum.auto()
    """Text that looks like a key is."""


_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
LONGEST_NAME = 80
_NO_SECRET = re.compile(
    r"^(has|is|uses?|needs?|requires?|reset|change|forgot|get|show)_|(^|_)(public|publishable)_"
    r"|(page|paging|pagination|next|continuation|cursor|idempotency|confirmation)_?token$"
    r"|(^|_)(prev|previous|sync|delta|skip|resume|progress|cancel|cancellation|lock|client|request"
    r"|start|starting|end|stop|first|last|from|to|input|output|eos|bos|pad|unk|sep)_token$"
)
_KINDS = {
    Kind.PASSWORD: re.compile(
        r"(password|passwd|passphrase|_pwd|connection_?string|private_?key)$"
    ),
    Kind.KEY: re.compile(
        r"(api|secret|secret_?access|subscription|auth)_?key$|(client|api|app)_?secret$"
        r"|(access|refresh|auth|authorization|api|bearer)_?token$"
    ),
    Kind.AMBIGUOUS: re.compile(
        r"(^|_)(token|secrets?|auth|authorization|authentication|credentials?|cookies?|jwt|bearer)$"
        r"|(^|_)(access|account|admin|app|client|consumer|encryption|license|master|service|signing"
        r"|anthropic|azure|gemini|google|openai|stripe)_?key$|api_?keys$|^x_.*_key$"
    ),
}
PARTS_OF_NAMES = (
    *("key", "token", "secret", "pass", "pwd", "auth"),
    *("credential", "cookie", "connection", "jwt", "bearer"),
)
"""Each of those names has one, so a text with none need not be searched."""
_COLLECTION = re.compile(r"(secrets|credentials|cookies|api_?keys)$")
_HOLDS_THE_VALUE = ("key", "value", "default", "const", "examples")
_DESCRIBES = re.compile(
    r"(^|_)(id|name|username|user|email|type|title|description|ref|format|pattern|url|uri|host"
    r"|endpoint|domain|region|scopes?|file|path|dir|sock|at|date|time|expiry|expires|model)$"
)
_IN_A_VARIABLE = re.compile(
    r"(key|token|secret|password|passwd|passphrase|credential)s?(_|$)|(^|_)(pass|pat|auth)$|_pwd$"
)
_SCHEME = re.compile(r"(bearer|basic|token|bot|key|apikey) +", re.IGNORECASE)
_DUMMY_VALUE = re.compile(
    r"\$\{\w+\}|\$[A-Z_]+|<.*>|\{+ ?\w+ ?\}+|\[\w+\]|\*+|x{3,}|\.{3}|…|(?i:your[-_ ].*)"
    r"|(?i:none|null|true|false|string|pass|password)|.*\[hidden[:\]].*",
    re.DOTALL,
)
# A long word, as among a reply's log probabilities, or the address of a cryptocurrency's token.
_NO_KEY = re.compile(r"[A-Za-z][a-z]*|0x[0-9a-fA-F]{40}")
_COOKIES = re.compile(r"[^\s=]+=\S*( [^\s=]+=\S*)*")


@functools.lru_cache(4096)
def _in_words(name: str) -> str:
    """Return a name in snake case: `X-Api-Key` and `xApiKey` are both `x_api_key`."""
    return _BREAK.sub("_", name).strip("_").lower()


@functools.lru_cache(4096)
def _kind(name: str) -> Kind | None:
    if _NO_SECRET.search(words := _in_words(name)):
        return None
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(words)), None)


def kind_of(name: object, outer: object = None) -> Kind | None:
    """Return the kind of secret in the field `name`, which is inside `outer`, or None."""
    if not isinstance(name, str) or len(name) > LONGEST_NAME:
        return None
    if (kind := _kind(name)) or not isinstance(outer, str) or len(outer) > LONGEST_NAME:
        return kind
    if outer in ("env", "environ"):
        return Kind.AMBIGUOUS if variable_holds_key(name) else None
    if (around := _kind(outer)) is None or name in _HOLDS_THE_VALUE:
        return around
    is_member = _COLLECTION.search(_in_words(outer)) and not _DESCRIBES.search(_in_words(name))
    return Kind.AMBIGUOUS if is_member and name not in ("required", "enum") else None


def variable_holds_key(name: str) -> bool:
    """Return whether an environment variable names a secret. There, `key` always does."""
    words = _in_words(name)
    is_other = _DESCRIBES.search(words) or _NO_SECRET.search(words)
    return _IN_A_VARIABLE.search(words) is not None and not is_other


def secret_in(value: str, kind: Kind) -> str | None:
    """Return the secret part of a field's value, without a scheme such as `Bearer`, or None."""
    value = value.strip()
    if scheme := _SCHEME.match(value):
        value = value[scheme.end() :]
    if not value or _DUMMY_VALUE.fullmatch(value):
        return None
    if kind is Kind.PASSWORD:
        return value
    if len(value.split(maxsplit=1)) > 1 and not _COOKIES.fullmatch(value):
        return None
    looks_like_key = len(value) >= SHORTEST and not _NO_KEY.fullmatch(value)
    return value if kind is Kind.KEY or looks_like_key else None
