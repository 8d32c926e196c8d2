"""Follows one vgroup's table changes, for its caches, its events and the audit's journal."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from bridge.blocks.columns import Column, DamagedError
from bridge.mirror.holes import Hole
from bridge.mirror.ports import Message, Output
from bridge.records import events
from bridge.records.changelog import TableChangelog
from bridge.records.context import MappingContext
from bridge.records.deletes import Deletes
from bridge.records.digest import note_change
from bridge.records.directory import Directory
from bridge.records.event_privacy import follow_names, without_left_out
from bridge.records.event_records import event_records
from bridge.records.events import Change
from bridge.records.families import Family
from bridge.records.journal import Writer
from bridge.records.membership import Membership
from bridge.records.rejected import RejectedInserts
from bridge.records.tables import Tables

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Progress:
    """How far the changes of one message have been followed."""

    message: Message
    changes: list[Change]
    runs: deque[list[Change]]
    """Those still to be judged. A run holds neighbours of one kind, which one look-up can judge together."""
    judged_before: set[int] | None = None
    """Set once the first run is applied: the indexes of its changes that were the topic's until then."""
    wanted: list[Change] = field(default_factory=list)


class Follower:
    """Takes messages in the WAL's order, on the vgroup's worker thread.

    Applying a change erases what it was judged by. So when a message comes again after an error, the
    follower goes on from where it was, until `done` is called.
    """

    def __init__(
        self,
        context: MappingContext,
        vgroup: int,
        directory: Directory,
        membership: Membership,
        tables: Tables,
        rejected: RejectedInserts,
        changelog: TableChangelog | None,
    ) -> None:
        self._context = context
        self._meta_topic = context.mapping.meta_topic
        self._vgroup = vgroup
        self._directory = directory
        self._membership = membership
        self._tables = tables
        self._rejected = rejected
        self._changelog = changelog
        self._deletes = Deletes(context, vgroup, directory)
        self._progress: _Progress | None = None

    def follow(self, message: Message, source: str) -> Output:
        message = replace(message, dropped_later=frozenset())
        if self._progress is None or self._progress.message != message:
            try:
                self._progress = self._begin(message)
            except DamagedError:
                if self._meta_topic or self._changelog:
                    raise
                log.warning("An event in %s cannot be read, so all tables are looked up again", source)
                self.forget_everything()
                return self._journal([None])
        progress = self._progress
        while progress.runs:
            self._follow_run(progress, source)
        output = self._journal(progress.changes)
        if self._meta_topic and progress.wanted:
            shown = (without_left_out(self._context, c, partial(self._stable_of, c)) for c in progress.wanted)
            found = (events.event_of(c, partial(self._declared_tags, c)) for c in shown)
            output.extend(
                event_records(self._context, self._meta_topic, found, self._vgroup, message.start, source)
            )
        output.holes += _holes(progress.changes if self._changelog else progress.wanted)
        return output

    def done(self) -> None:
        """The last message has been converted, rows and all."""
        self._progress = None

    def forget_everything(self) -> None:
        self._tables.reset()
        self._directory.clear()
        self._membership.clear()
        self._rejected.clear()

    def _begin(self, message: Message) -> _Progress:
        changes = []
        for change in events.changes_of(message.meta):
            if change.kind != events.DELETE:
                changes.append(change)
            elif self._meta_topic or self._context.keeps_journal or self._changelog:
                changes += self._deletes.by_table(change, message.raw_delete)
        runs = deque(list(run) for _, run in groupby(changes, lambda change: change.kind))
        return _Progress(message, changes, runs)

    def _follow_run(self, progress: _Progress, source: str) -> None:
        """A table is judged while it is known: after its creation, and before its drop.

        A SET TAG is sent if the table meets the tag filter on either side of it.
        """
        message, run = progress.message, progress.runs[0]
        kind = run[0].kind
        # Events that come with rows are those of the tables that the inserts made.
        by_insert = bool(message.payload)
        counted = [c for c in run if self._meta_topic and (not by_insert or message.counts(c.table or ""))]
        if progress.judged_before is None:
            for change in run:
                follow_names(self._context, change)
            judged = set() if kind == "create" else self._membership.in_topic(counted)
            if self._changelog:
                self._changelog.follow(run, source)
            progress.judged_before = judged
            for change in run:
                self._rejected.follow(change, message.start)
                self._apply(change, by_insert)
        after = self._membership.in_topic(counted) if kind in ("create", "set_tag") else set()
        progress.wanted += [counted[index] for index in sorted(progress.judged_before | after)]
        progress.judged_before = None
        progress.runs.popleft()

    def _journal(self, changes: Sequence[Change | None]) -> Output:
        if not self._context.keeps_journal:
            return Output()
        writer = Writer()
        for change in changes:
            note_change(writer, change)
        return Output(journal=writer.chunks())

    def _apply(self, change: Change, by_insert: bool) -> None:
        """Ends whatever is cached about the thing that had this name. It cannot fail: it asks no server."""
        kind, table = change.kind, change.table
        if change.is_delete:
            return
        if table is None:
            # TMQ names no table when its client fails to decode a statement.
            self.forget_everything()
            return
        if kind == "set_tag":
            self._tables.forget_tags(table)
        else:
            self._tables.forget(table, dropped=kind == "drop")
        self._membership.forget(table)
        if change.table_type == "super":
            if kind == "set_tag":
                self._membership.clear()
            self._directory.stable_changed(table, dropped=kind == "drop")
        elif kind == "drop":
            self._directory.forget(table)
        elif kind == "create":
            (self._directory.inserted if by_insert else self._directory.created)(table, change.stable)

    def _declared_tags(self, change: Change) -> tuple[Column, ...]:
        family = self._stable_of(change)
        return family.description.tags if family else ()

    def _stable_of(self, change: Change) -> Family | None:
        """The supertable that declares the table's tags. A normal table declares its own."""
        table = change.table or ""
        if change.table_type in ("super", "normal"):
            return self._tables.family(table)
        stables = {table: change.stable} if change.stable else self._directory.stables_of([table])
        return self._tables.family(stables[table] or table) if table in stables else None


def _holes(sent: list[Change]) -> list[Hole]:
    """Gives the rows to send again, since a consumer removes the whole range of an inexact delete."""
    tables = defaultdict(list)
    for change in sent:
        if change.kind == events.INEXACT_DELETE and change.table:
            tables[change.times].append(change.table)
    return [
        Hole("delete", tuple(names), from_time=first, to_time=None if last is None else last + 1)
        for (first, last), names in tables.items()
    ]
