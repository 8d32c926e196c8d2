"""Finds the name that a pattern was evidently meant for, when it matches none."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from bridge.columns.patterns import Pattern, readings
from bridge.config.mapping import Columns, Patterns
from bridge.errors import StopError

Names = Mapping[str, Collection[str]]
"""By supertable or normal table, the names of its columns and tags."""

_LIKENESS = 0.8
_WILDCARD = re.compile(r"[*?]")


class ColumnsEntry(NamedTuple):
    setting: str
    """`include`, `exclude` or `rename`."""
    text: str

    def __str__(self) -> str:
        return f"`columns.{self.setting}` has {self.text!r}"

    def matches(self, table: str, names: Collection[str]) -> set[str]:
        test = Pattern.spells if self.setting == "rename" else Pattern.matches
        patterns = readings(self.text, table, names)
        return {name for name in names if any(test(pattern, name) for pattern in patterns)}


def entries(settings: Columns) -> list[ColumnsEntry]:
    lists = {"include": settings.include, "exclude": settings.exclude, "rename": settings.rename}
    found = [ColumnsEntry(setting, text) for setting, texts in lists.items() for text in texts]
    # Every record has the table's name, so asking for it is no mistake.
    return [entry for entry in found if entry not in (("include", "*"), ("include", "tbname"))]


def unmatched(candidates: Iterable[ColumnsEntry], tables: Names) -> list[ColumnsEntry]:
    return [entry for entry in candidates if not any(entry.matches(*table) for table in tables.items())]


def refuse_near_columns(
    missed: Iterable[ColumnsEntry], settings: Columns, tables: Names, is_known: Callable[[str], bool]
) -> None:
    """`is_known` tells whether a name in front of a column's is that of the database or of a child table."""
    for entry in missed:
        # A set such as `[o]perator` marks a pattern as deliberate.
        if "[" in entry.text:
            continue
        siblings = [one for one in entries(settings) if one.setting == entry.setting]
        for table, names in tables.items():
            # A name that the same list already has is not what a further entry was meant for.
            free = sorted(set(names).difference(*(one.matches(table, names) for one in siblings)))
            for name in _near_columns(entry.text, table, free, settings, is_known):
                raise StopError(
                    f"{entry}, which matches no column or tag. Did you mean {name!r} of {table!r}? Write "
                    f"{name!r} or {f'{table}.{name}'!r}, each name as an entry of its own. "
                    + (_deliberate(entry.text) if entry.setting != "rename" else "Or remove the entry.")
                )


def refuse_near_tables(setting: str, patterns: Patterns, names: Collection[str]) -> None:
    """For `stables` and `tables`. Child tables are named much alike, so there a typo is not looked for."""
    for part, texts in (("include", patterns.include), ("exclude", patterns.exclude)):
        missed = [text for text in texts if "[" not in text and not any(map(Pattern(text).matches, names))]
        free = [name for name in names if name not in texts] if missed else []
        for text in missed:
            bare = text.replace("`", "")
            near = [*_respelled(bare, free), *_respelled(bare.rpartition(".")[2].lstrip("*"), free)]
            if setting == "stables":
                near += _mistyped(bare, free)
            if near:
                raise StopError(
                    f"`{setting}.{part}` has {text!r}, which matches no table. Did you mean {near[0]!r}? "
                    f"Write the name as TDengine does, with nothing in front. {_deliberate(text)}"
                )


def _deliberate(text: str) -> str:
    marked = re.sub(r"\w", r"[\g<0>]", text, count=1)
    return f"If it is meant for a name that does not exist yet, write {marked!r}."


def _near_columns(
    text: str, table: str, names: list[str], settings: Columns, is_known: Callable[[str], bool]
) -> Iterator[str]:
    text = text.replace("`", "")
    yield from _respelled(text, names)
    if "." not in text:
        yield from _mistyped(text, names)
        yield from (name for name in names if settings.rename.get(name) == text)
        return
    front, _, column = text.rpartition(".")
    if near := [*_respelled(column, names), *_mistyped(column, names)]:
        owner = front.rpartition(".")[2]
        if any(_respelled(owner, [table])) or _mistyped(owner, [table]) or is_known(owner):
            yield from near


def _respelled(text: str, names: Iterable[str]) -> Iterator[str]:
    """Gives the names that the text matches in another case, as SQL's pattern, a regex, or a list."""
    shell = text.replace(".*", "*").replace("%", "*").strip("^$")
    patterns = [Pattern(part, ignores_case=True) for part in re.split(r"[,;|\s]+", shell) if part]
    letters = _letters(text)
    for name in names:
        if any(pattern.matches(name) for pattern in patterns) or (letters and letters == _letters(name)):
            yield name


def _mistyped(text: str, names: Iterable[str]) -> list[str]:
    if _WILDCARD.search(text):
        return []
    # `phase2` is no slip for `phase1`.
    stem = re.sub(r"\d", "", _letters(text))
    others = {name.lower(): name for name in names if re.sub(r"\d", "", _letters(name)) != stem}
    return [others[name] for name in difflib.get_close_matches(text.lower(), others, 1, _LIKENESS)]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())
