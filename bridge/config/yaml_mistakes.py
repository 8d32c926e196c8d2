"""Slips of typing and pasting that YAML would misread, or refuse with no word of their cause."""

import re
from collections.abc import Iterable
from pathlib import Path

from bridge.config.base import ConfigError

_KEY = r" *+(?:- +)?[\w.\"]+:"
_SECRET = r" *[\w.]*(?:password|token|secret): +"
_WIDE_SPACE = "[\u00a0\u2007\u202f\u3000]"

_MISREAD = {
    rf"(?:{_KEY}| *+-)? *+{_WIDE_SPACE}": "has a no-break or wide space. Use plain spaces",
    rf"{_KEY} +[\u201c\u2018\u201e]": "has typographic quotes, which YAML takes for letters. Use ' or \"",
    rf"{_SECRET}(?:[^'\"#\s][^#]*\s)?#\S": "YAML takes this '#' for a comment. Put the secret in quotes",
    rf"{_SECRET}&\S*\s*$": "YAML takes this '&' for an anchor. Put the secret in quotes",
}
_REFUSED = {
    r"\s*```": "is a Markdown fence. Remove it, and the one that closes it",
    r" *\t\s*+[^\s#]": "is indented with a tab. Use spaces",
    r"\s*(?://|/\*)": "is a comment of another language. Start a comment with '#'",
    r" *(?:- +)?[\w.]+\uff1a": "has a full-width colon. Use ':' and a space",
}


def check_misread(path: Path, text: str) -> None:
    _check(path, text, _MISREAD.items())


def check_refused(path: Path, text: str) -> None:
    """For a text that did not parse. In one that does, these may be part of a value."""
    _check(path, text, _REFUSED.items())


def _check(path: Path, text: str, slips: Iterable[tuple[str, str]]) -> None:
    lines = re.split(r"\r\n?|\n", text)
    for pattern, fault in slips:
        for number, match in enumerate(map(re.compile(pattern).match, lines), 1):
            if match:
                raise ConfigError(f"{path}:{number}: {fault}.") from None
