"""Takes a CREATE TOPIC statement apart, so that its select list and filter can be run as a query."""

import re
from dataclasses import dataclass
from typing import Self

_PIECE = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
    | `(?:[^`]|``)*` | '(?:[^'\\]|\\.|'')*' | "(?:[^"\\]|\\.|"")*" | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class _Token:
    text: str
    depth: int
    spaced: bool

    def is_word(self, *words: str) -> bool:
        return self.depth == 0 and self.text.lower() in words

    @property
    def name(self) -> str:
        return self.text[1:-1].replace("``", "`") if self.text[0] == "`" else self.text.lower()


@dataclass(frozen=True, slots=True)
class SelectItem:
    """One entry of a select list."""

    tokens: tuple[_Token, ...]

    @property
    def is_star(self) -> bool:
        return self.tokens[-1].text == "*"

    @property
    def sql(self) -> str:
        return _text(self.tokens)

    @property
    def names(self) -> set[str]:
        return {token.name for token in self.tokens}

    @property
    def column(self) -> str | None:
        """The column that it selects, if it does no more than that."""
        return self.tokens[-1].name if all(token.text == "." for token in self.tokens[1::2]) else None

    def without_alias(self, output: str) -> Self:
        *rest, last = self.tokens
        if not rest or rest[-1].text == "." or last.name != output:
            return self
        return type(self)(tuple(rest[:-1] if rest[-1].is_word("as") else rest))


@dataclass(frozen=True, slots=True)
class Definition:
    table: str
    alias: str = ""
    items: tuple[SelectItem, ...] = ()
    condition: str = ""

    @classmethod
    def parse(cls, sql: str) -> Self:
        """Of a query or supertable topic. Raises `ValueError` if it has another form."""
        _, body = _cut(_tokens(sql), "as")
        selected, source = _cut(body[1:], "from") if body and body[0].is_word("select") else ([], body[1:])
        source, condition = _cut(source, "where")
        if len(source) > 2 and source[1].text == ".":
            source = source[2:]
        if not source or len(source) > 3:
            raise ValueError(sql)
        items = []
        while selected:
            item, selected = _cut(selected, ",")
            items.append(SelectItem(tuple(item)))
        return cls(source[0].name, _text(source[1:]), tuple(items), _text(condition))


def kind_of(sql: str) -> str:
    """As `ins_topics` names it before 3.4."""
    _, body = _cut(_tokens(sql), "as")
    kinds = {"database": "db", "stable": "stable"}
    return next((kind for word, kind in kinds.items() if body and body[0].is_word(word)), "column")


def _tokens(sql: str) -> list[_Token]:
    tokens, depth, end = [], 0, 0
    for piece in _PIECE.finditer(sql):
        if piece["comment"] or piece[0] == ";":
            continue
        depth -= piece[0] == ")"
        tokens.append(_Token(piece[0], depth, spaced=piece.start() > end))
        depth += piece[0] == "("
        end = piece.end()
    return tokens


def _cut(tokens: list[_Token], word: str) -> tuple[list[_Token], list[_Token]]:
    at = next((at for at, token in enumerate(tokens) if token.is_word(word)), len(tokens))
    return tokens[:at], tokens[at + 1 :]


def _text(tokens: list[_Token] | tuple[_Token, ...]) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).strip()
