"""Finding named secrets inside text: in JSON or a repr, in a URL, a header or an assignment."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from agentsim.secrets.names import LONGEST_NAME, PARTS_OF_NAMES, SHORTEST, Kind, kind_of, secret_in

# A search for the sign is many times quicker than one for the names, so those are read backwards.
_SIGN = re.compile(r"""[:=][ \t]{0,3}(?P<opens>\\{0,7}["'])?""")
_NAME_BACKWARDS = re.compile(
    r"""[ \t]{0,3}(?P<quote>["']\\{0,7})?(?P<name>[\w-]+)(?P<query>[?&;]?)"""
)
_BARE = re.compile(r"""(?i:bearer |basic )?[^\s"'`&#,;<>()\[\]{}\\]+[(\[]?""")
_QUOTED = {q: re.compile(rf"(?:\\.|[^\\\n{q}]){{1,8192}}(?={q})") for q in "\"'"}
_LONGEST_QUOTED = 8192
_BEARER = re.compile(r"Bearer ([\w.~+/=-]{11,}[\w=])")
_USERINFO = re.compile(r"""://([^\s/:@"'?\[]{0,256})(?::(?!\d+[?#])([^\s/"]{1,256}))?@""")
_IDENTIFIER = re.compile(r"[a-z_][a-z0-9_.]*|[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")
_SHORTEST_IN_A_QUERY = 16  # `?key=` may also name a ticket or a row.


class SecretSpan(NamedTuple):
    start: int
    end: int
    quote: str = ""
    """What a placeholder needs round it, where it stands for a number in JSON."""


def named_secrets(text: str) -> list[SecretSpan]:
    """Return where the named secrets are in `text`, in order. The spans may overlap."""
    found = list(_in_userinfo(text))
    lowered = text.lower()
    if any(part in lowered for part in PARTS_OF_NAMES):
        found += _after_names(text)
    found += (SecretSpan(*m.span(1)) for m in _BEARER.finditer(text) if _is_random(m[1]))
    return sorted(found)


def _after_names(text: str) -> Iterator[SecretSpan]:
    at = 0
    while sign := _SIGN.search(text, at):
        at, before = sign.end(), text[max(0, sign.start() - LONGEST_NAME) : sign.start()]
        if (named := _NAME_BACKWARDS.match(before[::-1])) is None:
            continue
        name, in_query = named["name"][::-1], bool(named["query"]) and sign[0][0] == "="
        if (kind := kind_of(name)) or (in_query and name == "key"):
            value = _value_at(text, at, sign["opens"])
            if found := _secret_after(sign, value, kind, (named["quote"] or "")[::-1], in_query):
                yield found
            at += 0 if sign["opens"] else len(value)  # A quoted one may have names inside it.


def _secret_after(
    sign: re.Match[str], value: str, kind: Kind | None, quote: str, in_query: bool
) -> SecretSpan | None:
    """Return the span of the secret after `sign`, or None. `quote` closes its name."""
    is_code = not sign["opens"] and value.endswith(("(", "["))
    if is_code or (secret := secret_in(value, kind or Kind.AMBIGUOUS)) is None:
        return None
    start = sign.end() + value.rindex(secret)
    found = SecretSpan(start, start + len(secret))
    if kind is None:
        return found if len(secret) >= _SHORTEST_IN_A_QUERY else None
    if in_query or (quote and sign["opens"]):
        return found
    if quote:
        return found._replace(quote=quote) if kind is Kind.PASSWORD and secret.isdigit() else None
    # Prose and source code have such names too, as in `password: required` or `token=self.token`.
    return found if _is_random(secret) else None


def _value_at(text: str, start: int, opens: str | None) -> str:
    if opens is None:
        return bare[0].rstrip(".:") if (bare := _BARE.match(text, start)) else ""
    if opens in _QUOTED:
        return quoted[0] if (quoted := _QUOTED[opens].match(text, start)) else ""
    end = text.find(opens, start, start + _LONGEST_QUOTED)  # JSON text inside JSON text
    return text[start:end] if end > 0 else ""


def _in_userinfo(text: str) -> Iterator[SecretSpan]:
    for match in _USERINFO.finditer(text):
        if match[2] and secret_in(match[2], Kind.PASSWORD):
            yield SecretSpan(*match.span(2))
        elif not match[2] and _is_random(match[1]):
            yield SecretSpan(*match.span(1))


def _is_random(value: str) -> bool:
    digits = sum(map(str.isdigit, value))
    return len(value) >= SHORTEST and digits >= (3 if _IDENTIFIER.fullmatch(value) else 1)
