"""Finds the settings and commands in a reason, so that the page can set them off and offer a copy."""

import re
from collections.abc import Iterator
from typing import Literal

Part = tuple[Literal["text", "code", "command", "statement"], str]

_PART = re.compile(
    # A name in quotes is a user's, and keeps any backtick that it has.
    r"""(?<!\w)'(?:[^'\\]|\\.)*'(?!\w)|"(?:[^"\\]|\\.)*\""""
    # SQL follows a colon and ends its reason. Its backticks are part of it.
    r"|(?<=: )(?P<statement>(?:ALTER|CREATE|DROP|GRANT) .*?)(?:\.(?: |$)|$)"
    r"|`(?P<code>[^`]+)`"
)


def parts_of(reason: str) -> Iterator[Part]:
    at = 0
    for found in _PART.finditer(reason):
        if found.lastgroup is None:
            continue
        yield "text", reason[at : found.start()]
        at = found.end()
        if found["statement"]:
            yield "statement", found["statement"]
        else:
            yield "command" if found["code"].startswith(("tmq-bridge ", "SHOW ")) else "code", found["code"]
    yield "text", reason[at:]
