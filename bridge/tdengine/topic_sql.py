"""Reads a topic's CREATE TOPIC statement, the only place where the catalog names its table."""

import re

_TOKEN = re.compile(r"""`(?:``|[^`])*`|'(?:\\.|''|[^'\\])*'|"(?:\\.|""|[^"\\])*"|\w+|\S""", re.DOTALL)


def source_table(sql: str) -> str | None:
    tokens = _TOKEN.findall(sql)
    words = [token.lower() for token in tokens]
    depth = 0
    for at, word in enumerate(words[:-1]):
        depth += (word == "(") - (word == ")")
        if depth == 0 and (word == "from" or (word == "stable" and words[at - 1] == "as")):
            name = tokens[at + 3] if tokens[at + 2 : at + 3] == ["."] and at + 3 < len(tokens) else tokens[at + 1]
            return name[1:-1].replace("``", "`") if name.startswith("`") else name.lower()
    return None
