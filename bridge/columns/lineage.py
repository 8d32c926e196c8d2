"""The names that each column and tag of one table has had.

The catalog is ahead of the WAL's reader, so it can show a new name long before the event that explains it.
It has no ids for tags, either. So a new name is at first *suspected* of each name that it may have replaced.
The event then makes that certain, or clears it.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from bridge.errors import StopError

_FORMAT = 1


class Declared(NamedTuple):
    """A column or tag, as the catalog or an event lists it."""

    name: str
    type: str
    """TDengine's word for it, with no length or scale."""
    is_tag: bool
    id: int | None = None


@dataclass(frozen=True, slots=True)
class Lineage:
    name: str
    type: str
    is_tag: bool
    id: int | None = None
    former: frozenset[str] = frozenset()
    suspected: frozenset[str] = frozenset()
    awaits_event: bool = False
    """It is a new tag, and no event has yet told under which name it was added."""
    is_present: bool = True
    """False once the catalog lacks this name."""

    @property
    def certain(self) -> frozenset[str]:
        return self.former | {self.name}

    @property
    def names(self) -> frozenset[str]:
        return self.certain | self.suspected


Lineages = tuple[Lineage, ...]
"""Of one table. The present ones come first, in the catalog's order."""


def seen(known: Lineages, now: Sequence[Declared]) -> Lineages:
    """Applies the catalog's listing of the table. `now` is empty if it was dropped."""
    before = [lineage for lineage in known if lineage.is_present]
    by_name = {lineage.name: lineage for lineage in known}
    present = []
    for declared, origins in _origins(before, now):
        earlier = by_name.pop(declared.name, None) or Lineage(*declared, is_present=False)
        suspected = earlier.suspected.union(*(origin.names for origin in origins)) - earlier.certain
        is_added = bool(before) and declared.is_tag and not (earlier.is_present or origins)
        awaits_event = is_added or any(one.awaits_event for one in (earlier, *origins))
        present.append(Lineage(*declared, earlier.former, suspected, awaits_event))
    return (*present, *(replace(lineage, is_present=False) for lineage in by_name.values()))


def created(known: Lineages, first: Sequence[Declared]) -> Lineages:
    """Applies the table's CREATE event, which ends the suspicions that an earlier namesake has caused."""
    # A normal table's event lists none of its tags.
    lists_tags = any(declared.is_tag for declared in first)
    present = [lineage for lineage in known if lineage.is_present and (lists_tags or not lineage.is_tag)]
    now = [Declared(lineage.name, lineage.type, lineage.is_tag, lineage.id) for lineage in present]
    since = {one.name: one for one in seen(tuple(Lineage(*declared) for declared in first), now)}
    explained = frozenset().union(*(lineage.former for lineage in present))
    lineages = []
    for lineage in known:
        found = since.pop(lineage.name, None)
        if found and lineage.is_present and not lineage.former:
            suspected = found.suspected - explained
            lineages.append(replace(lineage, suspected=suspected, awaits_event=found.awaits_event))
        else:
            lineages.append(lineage)
    return (*lineages, *since.values())


def tag_added(known: Lineages, name: str) -> Lineages:
    return tuple(
        replace(one, suspected=frozenset(), awaits_event=False) if one.name == name else one for one in known
    )


def dropped(known: Lineages, name: str) -> Lineages:
    """Applies the event that drops a column or tag."""
    return _cleared(known, _names_until(known, name))


def renamed(known: Lineages, old: str, new: str, is_tag: bool) -> Lineages:
    names = _names_until(known, old)
    if all(lineage.name != new for lineage in known):
        known = (*known, Lineage(new, "", is_tag, is_present=False))
    known = tuple(
        replace(one, former=one.former | names, awaits_event=False) if one.name == new else one
        for one in known
    )
    # If the new name is gone too, the suspicions last until a later event tells what became of it.
    return _cleared(known, names) if any(one.is_present and new in one.certain for one in known) else known


def dumps(known: Lineages) -> bytes:
    document = {"format": _FORMAT, "columns": [asdict(lineage) for lineage in known]}
    return json.dumps(document, default=sorted, separators=(",", ":")).encode()


def loads(text: bytes, table: str) -> Lineages:
    try:
        document = json.loads(text)
        if document["format"] == _FORMAT:
            return tuple(
                Lineage(**entry | {key: frozenset(entry[key]) for key in ("former", "suspected")})
                for entry in document["columns"]
            )
    except (ValueError, KeyError, TypeError):
        pass
    raise StopError(
        f"The checkpoint topic has the former column names of {table!r} in a form that this release cannot "
        "read. Run the release that wrote them, or a later one."
    )


def _cleared(known: Lineages, names: frozenset[str]) -> Lineages:
    return tuple(replace(lineage, suspected=lineage.suspected - names) for lineage in known)


def _names_until(known: Lineages, name: str) -> frozenset[str]:
    """The name, and those that its column had before."""
    return frozenset([name]).union(*(lineage.former for lineage in known if lineage.name == name))


def _origins(before: list[Lineage], now: Sequence[Declared]) -> Iterator[tuple[Declared, list[Lineage]]]:
    """Each present column and tag, with those of another name that it may have been."""
    for is_tag in (False, True):
        old = [lineage for lineage in before if lineage.is_tag == is_tag]
        new = [declared for declared in now if declared.is_tag == is_tag]
        has_ids = all(one.id is not None for one in old) and all(one.id is not None for one in new)
        for declared, origins in _by_id(old, new) if has_ids else _by_place(old, new):
            yield (
                declared,
                [one for one in origins if one.type == declared.type and one.name != declared.name],
            )


def _by_id(old: list[Lineage], new: list[Declared]) -> Iterator[tuple[Declared, list[Lineage]]]:
    by_id = {lineage.id: [lineage] for lineage in old}
    return ((declared, by_id.get(declared.id, [])) for declared in new)


def _by_place(old: list[Lineage], new: list[Declared]) -> Iterator[tuple[Declared, list[Lineage]]]:
    """A rename keeps the order, and an addition goes to the end."""
    places = {(lineage.name, lineage.type): at for at, lineage in enumerate(old)}
    remaining = {(declared.name, declared.type) for declared in new}
    earliest = 0
    for declared in new:
        place = places.get((declared.name, declared.type))
        if place is None:
            yield declared, [one for one in old[earliest:] if (one.name, one.type) not in remaining]
            earliest += 1
        elif place < earliest:
            # It was dropped and added again, or names were swapped.
            yield declared, old
        else:
            yield declared, []
            earliest = place + 1
