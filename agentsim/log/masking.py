"""Masking what differs whenever the same code runs again: dates, times, durations and UUIDs."""

import re

MASK = "…"
_NUMBER = r"\d{1,20}(?:[.,]\d{1,20})?(?:e-?\d\d?)?"
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:19|20)\d\d"
_VARYING = (
    r"[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}",
    r"0x[0-9a-fA-F]{6,16}",  # an object's address
    r"(?:datetime\.)?(?:datetime|date|time|timedelta)\([\w=, .]{1,100}\)",
    r"T?\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
    rf"(?: {_YEAR}\b)?",
    rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?(?:[T_ ]\d\d[-:]\d\d[-:]\d\d(?:[.,]\d{{1,9}})?Z?)?",
    r"\d\d?[-/.]\d\d?[-/.](?:19|20)?\d\d\b",
    rf"{_YEAR}[01]\d[0-3]\d(?:[T_-]?\d{{4,6}}Z?)?\b",
    rf"(?:{_DAY}[ -])?{_MONTH}\b\.?(?:[ -]{{1,2}}{_DAY}\b)?(?:,?[ -]{_YEAR})?",
    r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b",
    r"(?:1[6-9]|2\d)\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?\b",  # since 1970
    rf"{_NUMBER} ?(?:[nuµm]?s|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|[a-z]{{1,6}}/s(?:ec)?)\b",
    rf"(?i:(?:elapsed|took|duration|latency|(?:run)?time|seconds|secs|ms)\w{{0,10}})"
    rf"[\"']? ?[:=]? {{0,8}}{_NUMBER}(?![\d:/-])",
)
_AT_A_START = r"(?<![A-Za-z0-9])(?<!\d\.)"  # The digits after a point may look like a time.
_PATTERN = re.compile(rf"{_AT_A_START}(?:{'|'.join(_VARYING)})|\[hidden[^\]]{{0,80}}\]")


def masked(text: str) -> str:
    """Return `text` with a mask for each of those, and for each secret's placeholder."""
    return _PATTERN.sub(MASK, text)
