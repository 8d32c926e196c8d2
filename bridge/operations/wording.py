"""Phrases that the messages of several commands share."""

from collections.abc import Collection, Iterable

_MOST_NAMED = 10


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def listed(vgroups: Iterable[int]) -> str:
    numbers = sorted(vgroups)
    noun = "vgroups" if len(numbers) > 1 else "vgroup"
    return f"{noun} {', '.join(map(str, numbers))}"


def some_of(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, sorted(names)[:_MOST_NAMED])) + more


def left_out_as_virtual(database: str, stables: Collection[str]) -> str:
    return (
        f"The virtual supertables of {database!r} are left out, since they store no rows: "
        f"{some_of(stables)}. Their values are in the tables that they refer to."
    )
