"""Reads a topic's CREATE or RELOAD statement, the only place where the catalog has its table and filter."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

_TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?\*/ | `(?:``|[^`])*` | '(?:\\.|''|[^'\\])*' | "(?:\\.|""|[^"\\])*"
    | -> | \w+ | \S""",
    re.DOTALL | re.VERBOSE,
)
_NAME = re.compile(r"`.+`|[A-Za-z_]\w*", re.DOTALL)

Tokens = list[re.Match[str]]
Kind = Literal["query", "stable", "database"]

_KINDS: dict[str, Kind] = {"database": "database", "stable": "stable", "select": "query", "(": "query"}


@dataclass(frozen=True, slots=True)
class SelectItem:
    """One entry of a select list."""

    text: str
    column: str | None = None
    """The column that it is, under any alias, or `*`. None for an expression."""
    member: tuple[str, str] | None = None
    """The JSON tag and its key, if it is `tag->'key'`."""
    alias: str | None = None
    """Its last word, if it is more than a column's name."""


@dataclass(frozen=True, slots=True)
class TopicSql:
    table: str | None
    table_alias: str | None
    items: tuple[SelectItem, ...]
    where: str | None
    only_meta: bool = False
    """The catalog does not tell such a topic from one WITH META."""
    with_meta: bool = False
    """True of an ONLY META topic too."""
    kind: Kind | None = None
    """None if the catalog has garbled the statement."""

    @classmethod
    def parse(cls, sql: str) -> Self:
        tokens = _tokens(sql)
        head, where = _cut(tokens, "where")
        before, source = _cut(head, "from")
        if not source:
            source = _cut(_cut(head, "as")[1], "stable")[1]
        words = _unqualified([token[0] for token in source])
        opening, definition = ([token[0].lower() for token in part] for part in _cut(tokens, "as"))
        return cls(
            table=_name(words[0]) if words else None,
            table_alias=_name(words[-1]) if len(words) > 1 else None,
            items=tuple(map(_item, _listed(_cut(before, "select")[1]))),
            where=_text(where) or None,
            only_meta=opening[-2:] == ["only", "meta"],
            with_meta=opening[-2:] in (["only", "meta"], ["with", "meta"]),
            kind=_KINDS.get(definition[0]) if definition else None,
        )

    @property
    def aliases(self) -> frozenset[str]:
        return frozenset(item.alias for item in self.items if item.alias)


def words(sql: str) -> list[str]:
    """Its tokens in lower case. Quoted text and names keep their quotes."""
    return [token[0].lower() for token in _tokens(sql)]


def calls(sql: str, function: str) -> Iterator[list[str]]:
    """The arguments of each call of a function, in lower case."""
    tokens = _tokens(sql)
    for at, token in enumerate(tokens[:-1]):
        if token[0].lower() == function and tokens[at + 1][0] == "(":
            yield [_text(argument).lower() for argument in _listed(_cut(tokens[at + 2 :], ")")[0])]


def _tokens(sql: str) -> Tokens:
    return [token for token in _TOKEN.finditer(sql) if not token[0].startswith(("--", "/*", ";"))]


def _item(tokens: Tokens) -> SelectItem:
    words = _unqualified([token[0] for token in tokens])
    alias = _name(words[-1]) if len(words) > 1 else None
    if len(words) > 2 and words[-2].lower() == "as":
        words = words[:-2]
    elif len(words) in (2, 4) and _NAME.fullmatch(words[-1]):
        words = words[:-1]
    if len(words) == 1 and (words[0] == "*" or _NAME.fullmatch(words[0])):
        return SelectItem(_text(tokens), column=_name(words[0]), alias=alias)
    if len(words) == 3 and words[1] == "->" and re.fullmatch(r"""['"][^\\'"]*['"]""", words[2]):
        return SelectItem(_text(tokens), member=(_name(words[0]), words[2][1:-1]), alias=alias)
    return SelectItem(_text(tokens), alias=alias)


def _unqualified(words: list[str]) -> list[str]:
    return words[2:] if len(words) > 2 and words[1] == "." and _NAME.fullmatch(words[0]) else words


def _cut(tokens: Tokens, word: str) -> tuple[Tokens, Tokens]:
    """What stands before and after the first `word` outside parentheses."""
    depth = 0
    for at, token in enumerate(tokens):
        if depth == 0 and token[0].lower() == word:
            return tokens[:at], tokens[at + 1 :]
        depth += (token[0] == "(") - (token[0] == ")")
    return tokens, []


def _listed(tokens: Tokens) -> Iterator[Tokens]:
    while tokens:
        item, tokens = _cut(tokens, ",")
        yield item


def _text(tokens: Tokens) -> str:
    """As written, with one space for whatever lay between two tokens."""
    return "".join(
        " " * (at > 0 and tokens[at - 1].end() < token.start()) + token[0] for at, token in enumerate(tokens)
    )


def _name(token: str) -> str:
    return token[1:-1].replace("``", "`") if token.startswith("`") else token.lower()
