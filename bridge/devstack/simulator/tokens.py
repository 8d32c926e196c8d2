"""Splits a statement into tokens and steps through them."""

import re
from collections.abc import Callable
from typing import TypeVar

from bridge.devstack.admin import StatementError
from bridge.devstack.simulator.codes import Code

T = TypeVar("T")

_TOKEN = re.compile(
    r"""[(),]
    | (?:(?<![\w`)])[-+])? \d+ (?:\.\d*)? (?:[eE][-+]?\d+)? \w*
    | \w+
    | '(?:[^'\\]+|\\.|'')*+' | "(?:[^"\\]+|\\.|"")*+" | `(?:[^`]+|``)*+`
    | -> | [<>!]= | <> | \S""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "%": "\\%", "_": "\\_", "x": "\\x"}


def is_text(token: str) -> bool:
    return len(token) > 1 and token[0] in "'\""


def unquote(token: str) -> str:
    """The content of a string literal. Any other token stands for itself."""
    if not is_text(token):
        return token
    quote = token[0]
    return re.sub(
        rf"\\(.)|{quote}{quote}",
        lambda found: _ESCAPES.get(found[1], found[1]) if found[1] else quote,
        token[1:-1],
        flags=re.DOTALL,
    )


class Tokens:
    def __init__(self, sql: str) -> None:
        self.sql = sql
        self.at = 0
        self._all: list[str] = _TOKEN.findall(sql)
        if self._all[-1:] == [";"]:
            self._all.pop()

    def peek(self) -> str:
        """The next token in lower case, or nothing at the end."""
        return self._all[self.at].lower() if self.at < len(self._all) else ""

    def next(self) -> str:
        if self.at == len(self._all):
            raise self.refusal()
        self.at += 1
        return self._all[self.at - 1]

    def take(self, phrase: str) -> bool:
        """Steps over the words of `phrase`, if they come next."""
        words = phrase.split()
        if [token.lower() for token in self._all[self.at : self.at + len(words)]] != words:
            return False
        self.at += len(words)
        return True

    def expect(self, phrase: str) -> None:
        if not self.take(phrase):
            raise self.refusal()

    def end(self) -> None:
        if self.peek():
            raise self.refusal()

    def name(self) -> str:
        token = self.next()
        if len(token) > 2 and token[0] == "`":
            return token[1:-1].replace("``", "`")
        if _NAME.fullmatch(token):
            return token.lower()
        self.at -= 1
        raise self.refusal()

    def integer(self) -> int:
        if not re.fullmatch(r"[-+]?[0-9]+", self.peek()):
            raise self.refusal()
        return int(self.next())

    def literal(self) -> str:
        """One value, still in its SQL form. `now + 1s` counts as one."""
        token = self.next()
        if token.lower() == "now":
            self.take("( )")
            while self.peek()[:1] in ("+", "-"):
                token += self.next()
                token += self.next() if token[-1] in "+-" else ""
        return token

    def literals(self, count: int) -> list[str]:
        """`count` values in brackets."""
        row = self._all[self.at : self.at + 2 * count + 1]
        # Bulk inserts spend their time here, and nearly every value is one token.
        if row[::2] == ["(", *[","] * (count - 1), ")"]:
            self.at += len(row)
            return row[1::2]
        values = self.bracketed(self.literal)
        if len(values) != count:
            raise Code.INVALID_VALUE(f"{len(values)} values for {count} columns")
        return values

    def listed(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def bracketed(self, item: Callable[[], T]) -> list[T]:
        self.expect("(")
        items = self.listed(item)
        self.expect(")")
        return items

    def skip_to(self, word: str) -> None:
        while self.peek() != word:
            self.next()

    def text_since(self, start: int) -> str:
        spans = [found.span() for found in _TOKEN.finditer(self.sql)]
        return self.sql[spans[start][0] : spans[self.at - 1][1]]

    def time(self) -> int:
        """Reads a time in quotes. Only a whole statement knows its zone and precision."""
        raise self.refusal()

    def refusal(self) -> StatementError:
        rest = " ".join(self._all[self.at : self.at + 6])[:80]
        return Code.SYNTAX(f'near "{rest}"' if rest else "the statement ends early")
