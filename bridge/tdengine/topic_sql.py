"""Reads a topic's CREATE TOPIC statement, the only place where the catalog names its table."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(r"""`(?:``|[^`])*`|'(?:\\.|''|[^'\\])*'|"(?:\\.|""|[^"\\])*"|\w+|\S""", re.DOTALL)


def source_table(sql: str) -> str | None:
    tokens = list(_outside_parentheses(sql))
    words = [token.lower() for token in tokens]
    for at, word in enumerate(words[:-1]):
        if word == "from" or (word == "stable" and words[at - 1] == "as"):
            qualified = tokens[at + 2 : at + 3] == ["."] and at + 3 < len(tokens)
            return _name(tokens[at + 3 if qualified else at + 1])
    return None


def aliases(sql: str) -> frozenset[str]:
    """The last word of each selected item that is more than a column's name."""
    items: list[list[str]] = []
    for token in _outside_parentheses(sql):
        if token.lower() == "from":
            break
        if token.lower() == "select" or (items and token == ","):
            items.append([])
        elif items:
            items[-1].append(token)
    return frozenset(_name(item[-1]) for item in items if len(item) > 1 and item[-2] != ".")


def _outside_parentheses(sql: str) -> Iterator[str]:
    depth = 0
    for token in _TOKEN.findall(sql):
        depth -= token == ")"
        if depth == 0:
            yield token
        depth += token == "("


def _name(token: str) -> str:
    return token[1:-1].replace("``", "`") if token.startswith("`") else token.lower()
