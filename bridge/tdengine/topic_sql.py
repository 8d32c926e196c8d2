"""Reads a topic's CREATE or RELOAD statement, the only place where the catalog has its table and filter."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from bridge.tdengine.sql import identifier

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
    """The entry's last word, if the entry is more than a column's name. In `1 + v` that is no real alias."""

    @property
    def names(self) -> set[str]:
        """Every token read as a name, so that the columns in an expression are among them."""
        return {_name(token[0]) for token in _tokens(self.text)}

    def without_alias(self, output: str) -> "SelectItem":
        """`output` is the name that TDengine gives the entry, which tells an alias from a last operand."""
        if self.alias != output:
            return self
        tokens = _tokens(self.text)[:-1]
        return _item(tokens[:-1] if tokens[-1][0].lower() == "as" else tokens)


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
    has_plain_source: bool = True
    """Whether it reads from a table with at most an alias. A garbled name leaves more words there."""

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
            has_plain_source=_is_plain_source(words),
        )

    @property
    def aliases(self) -> frozenset[str]:
        return frozenset(item.alias for item in self.items if item.alias)

    def expanded_items(self, outputs: Sequence[str]) -> list[SelectItem] | None:
        """Gives one entry for each of the topic's columns, or None if the select list does not fit those.

        A `*` stands for the columns that the table had when the topic was made.
        """
        stars = sum(item.column == "*" for item in self.items)
        width = (len(outputs) - len(self.items)) // stars + 1 if stars else 0
        expanded: list[SelectItem] = []
        for item in self.items:
            if item.column == "*":
                at = len(expanded)
                expanded += [SelectItem(identifier(name), name) for name in outputs[at : at + width]]
            else:
                expanded.append(item)
        return expanded if len(expanded) == len(outputs) else None


def words(sql: str) -> list[str]:
    """Gives the tokens in lower case. Quoted text and names keep their quotes."""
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


def _is_plain_source(words: list[str]) -> bool:
    names = [word for word in words if word.lower() != "as"]
    return len(names) in (1, 2) and all(map(_NAME.fullmatch, names))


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
    """Joins tokens as they were written, with one space for whatever lay between two of them."""
    parts = []
    for at, token in enumerate(tokens):
        if at > 0 and tokens[at - 1].end() < token.start():
            parts.append(" ")
        parts.append(token[0])
    return "".join(parts)


def _name(token: str) -> str:
    return token[1:-1].replace("``", "`") if token.startswith("`") else token.lower()
