"""What the patterns under `columns` mean for one supertable or normal table."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from bridge.config.mapping import Columns


@dataclass(frozen=True, slots=True)
class Pattern:
    text: str
    ignores_case: bool = False

    def matches(self, name: str) -> bool:
        text = self.text
        if self.ignores_case:
            text, name = text.lower(), name.lower()
        return name == text or fnmatchcase(name, text)

    def spells(self, name: str) -> bool:
        """Whether it is this very name, with no wildcard."""
        return self.text.lower() == name.lower() and self.matches(name)


def readings(text: str, table: str, names: Collection[str]) -> list[Pattern]:
    """What one entry means for a table with these columns and tags, the most specific meaning first.

    A name can hold a dot, so the whole text counts too. SQL makes unquoted names lower case, so case matters
    only if the table has a name in the pattern's own case, or the pattern has a set such as `[A-Z]`.
    """
    text = text.replace("`", "")
    parts = [
        text[at + 1 :]
        for at, character in enumerate(text)
        if character == "." and Pattern(text[:at], ignores_case=True).matches(table)
    ]
    return [
        Pattern(part, "[" not in part and not any(map(Pattern(part).matches, names)))
        for part in (*parts, text)
    ]


@dataclass(frozen=True, slots=True)
class TablePatterns:
    include: tuple[Pattern, ...] = (Pattern("*"),)
    exclude: tuple[Pattern, ...] = ()
    rename: tuple[tuple[Pattern, str], ...] = ()

    @classmethod
    def of(cls, settings: Columns, table: str, names: Collection[str]) -> Self:
        def read(texts: Iterable[str]) -> tuple[Pattern, ...]:
            return tuple(pattern for text in texts for pattern in readings(text, table, names))

        # An entry with the table's name in front overrides one for all tables.
        renamed = sorted(settings.rename, key=lambda text: "." not in text)
        rename = tuple((pattern, settings.rename[text]) for text in renamed for pattern in read([text]))
        exclude = list(settings.exclude)
        if not names:
            # A table that was dropped before it was looked up may have been under any supertable.
            exclude += [text.rpartition(".")[2] for text in settings.exclude]
        return cls(read(settings.include), read(exclude), rename)

    def allows(self, name: str) -> bool:
        is_included = any(pattern.matches(name) for pattern in self.include)
        return is_included and not any(pattern.matches(name) for pattern in self.exclude)

    def asks_for(self, name: str) -> bool:
        """Whether `include` spells out the name, and `exclude` does not take it back."""
        return self.allows(name) and any(pattern.spells(name) for pattern in self.include)

    def label(self, name: str) -> str:
        return next((label for pattern, label in self.rename if pattern.spells(name)), name)
