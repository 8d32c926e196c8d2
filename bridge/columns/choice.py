"""Decides what is left out of each table, from the patterns and the names that its columns have had."""

import logging
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

from cachetools import LRUCache

from bridge.columns import lineage
from bridge.columns.lineage import Declared, Lineage, Lineages
from bridge.columns.patterns import TablePatterns
from bridge.config.mapping import Columns

log = logging.getLogger(__name__)

_CACHED_COLUMNS = 100_000


class LineageStore(Protocol):
    """What all replicas know of one database's tables. The last write counts."""

    def read(self, tables: Collection[str]) -> dict[str, bytes]: ...

    def write(self, values: Mapping[str, bytes]) -> None: ...


class InMemory:
    """A `LineageStore` that lasts as long as the process."""

    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}

    def read(self, tables: Collection[str]) -> dict[str, bytes]:
        return {table: self._values[table] for table in tables if table in self._values}

    def write(self, values: Mapping[str, bytes]) -> None:
        self._values.update(values)


@dataclass(frozen=True, slots=True)
class Choice:
    """The verdicts for one supertable, normal table or query topic. The default leaves nothing out."""

    patterns: TablePatterns = field(default=TablePatterns())
    left_out: Lineages = ()
    kept: frozenset[tuple[str, int | None]] = frozenset()
    """The name and id of each present column and tag that is mirrored."""
    names: frozenset[str] = frozenset()
    """Every name that the table is known to have had."""

    @classmethod
    def of(cls, settings: Columns, table: str, known: Lineages) -> Self:
        names = frozenset(name for one in known for name in one.names)
        patterns = TablePatterns.of(settings, table, names)
        left_out, kept = [], set()
        for one in known:
            is_timestamp = one.is_present and one is known[0]
            is_clear = not one.awaits_event and all(map(patterns.allows, one.names))
            if not (is_timestamp or is_clear or patterns.asks_for(one.name)):
                left_out.append(one)
            elif one.is_present:
                kept.add((one.name, one.id))
        return cls(patterns, tuple(left_out), frozenset(kept), names)

    def allows(self, name: str) -> bool:
        """For a name from the catalog."""
        return self.patterns.allows(name) and all(one.name != name for one in self.left_out)

    def allows_written(self, name: str, type_: str, id_: int) -> bool:
        """For a column of a TMQ block, which has the name that it had at the insert."""
        if not self.left_out or (name, id_) in self.kept or (name, None) in self.kept:
            return self.allows(name)
        return self.patterns.allows(name) and not any(
            name in one.certain or ((one.type, one.is_tag) == (type_, False) and self._may_be(one, name, id_))
            for one in self.left_out
        )

    def allows_in_event(self, tag: str) -> bool:
        """For a tag's name in an event of any age. An unknown one may be an old name of a left-out tag."""
        tags = [one for one in self.left_out if one.is_tag]
        if not self.patterns.allows(tag) or any(tag in one.certain for one in tags):
            return False
        if (tag, None) in self.kept or not tags:
            return True
        return tag in self.names and not any(tag in one.suspected for one in tags)

    def inherited(self, table: str) -> list[str]:
        """A sentence for each column and tag that is left out only for a name that it had before."""
        notes = []
        for one in self.left_out:
            if one.is_present and self.patterns.allows(one.name):
                notes.append(
                    f"The {'tag' if one.is_tag else 'column'} {one.name!r} of {table!r} is left out, since "
                    f"{self._cause(one)}. To mirror it, add {one.name!r} to `columns.include`, beside '*' if "
                    "that is not set."
                )
        return notes

    def _cause(self, column: Lineage) -> str:
        for names, verb in ((column.former, "was"), (column.suspected, "may have been")):
            if before := [name for name in names if not self.patterns.allows(name)]:
                return f"it {verb} renamed from {min(before)!r}, which `columns` leaves out"
        return "the bridge has not read its ADD TAG yet, which may give it a name that `columns` leaves out"

    def _may_be(self, column: Lineage, name: str, id_: int) -> bool:
        if column.id is not None:
            return column.id == id_
        return name in column.suspected or name not in self.names


class Choices:
    """Gives the `Choice` of each of a mapping's tables, and keeps the store current. Threads may share it.

    It stores each table that has tags, and any other from the moment that one of its columns is left out.
    """

    def __init__(
        self, settings: Columns, store: LineageStore, look: Callable[[str], Sequence[Declared]]
    ) -> None:
        """`look` asks the catalog for a table's columns and tags."""
        self._settings = settings
        self._store = store
        self._look = look
        self._lock = threading.Lock()
        self._cache: LRUCache[str, tuple[list[Declared], Choice]] = LRUCache(
            _CACHED_COLUMNS, lambda entry: 1 + len(entry[0])
        )

    def of(self, table: str, described: Sequence[Declared]) -> Choice:
        """`described` has no ids. It only tells whether the catalog must be asked again."""
        if self._settings.allows_all:
            names = [declared.name for declared in described]
            return Choice(TablePatterns.of(self._settings, table, names))
        with self._lock:
            cached = self._cache.get(table)
        if cached and cached[0] == list(described):
            return cached[1]
        return self.follow(table, lambda known: known)

    def is_as_created(self, table: str, first: Sequence[Declared]) -> bool:
        """Whether the table was last seen like this, with nothing for its CREATE event to explain."""
        with self._lock:
            cached = self._cache.get(table)
        if cached is None or cached[0] != [declared._replace(id=None) for declared in first]:
            return False
        return not any(one.suspected or one.awaits_event for one in cached[1].left_out)

    def follow(self, table: str, event: Callable[[Lineages], Lineages]) -> Choice:
        """As `learn`, with a warning for what is newly left out under a name that the patterns allow."""
        with self._lock:
            told = self._cache[table][1].inherited(table) if table in self._cache else []
        choice = self.learn([table], event)[table]
        for note in choice.inherited(table):
            if note not in told:
                log.warning("%s", note)
        return choice

    def learn(
        self, tables: Collection[str], event: Callable[[Lineages], Lineages] = lambda known: known
    ) -> dict[str, Choice]:
        """Compares what is stored with the catalog, and then applies an event."""
        with self._lock:
            # The store is read first, so that the catalog's answer is the newer one.
            stored = {} if self._settings.allows_all else self._store.read(tables)
            found, changed = {}, {}
            for table in tables:
                before = lineage.loads(stored[table], table) if table in stored else ()
                now = self._look(table)
                known = event(lineage.seen(before, now))
                choice = Choice.of(self._settings, table, known)
                found[table] = [declared._replace(id=None) for declared in now], choice
                is_stored = before or choice.left_out or any(one.is_tag for one in known)
                if known != before and is_stored and not self._settings.allows_all:
                    changed[table] = lineage.dumps(known)
            # No verdict is used before its reason would outlast a crash.
            if changed:
                self._store.write(changed)
            self._cache.update(found)
        return {table: choice for table, (_, choice) in found.items()}
