"""Plans to take positions over: from a TMQ group, a Redis hash, or the bridge's own state in Redis."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial

from bridge.errors import StopError
from bridge.mirror.acquire import check_belongs
from bridge.mirror.wording import naming
from bridge.operations.positions.editor import CheckpointEditor
from bridge.operations.positions.moves import OffsetChanges, plan_moves
from bridge.operations.wording import listed, some_of
from bridge.tdengine.connect import open_source

_AT_ONCE = 8


def from_own_state(editor: CheckpointEditor) -> OffsetChanges | None:
    """Plans to restore the positions that only Redis has. None if Kafka has them all."""
    positions = editor.stored
    _check_source(editor)
    moved = {v for v, stored in positions.latest.items() if stored.checkpoint.identity != editor.identity}
    if not (doubtful := moved | set(filter(positions.is_lost, positions.vgroups))):
        return None
    offsets = {v: offset for v in positions.vgroups if (offset := positions.position(v)) is not None}
    # A checkpoint with a cut lies inside a WAL entry, so that whole entry is read again.
    offsets |= {v: s.checkpoint.offset - 1 for v, s in positions.latest.items() if s.checkpoint.cut}
    plan = _plan(editor, offsets, "The bridge's state in Redis")
    note = "Redis may be behind what Kafka was sent, so some rows may come twice."
    return replace(plan, moves=[m for m in plan.moves if m.vgroup in doubtful], notes=[note, *plan.notes])


def from_hash(editor: CheckpointEditor, key: str) -> OffsetChanges:
    """An offset is read again, not stepped over: it may be the start of a message that was half done."""
    _check_source(editor)
    with editor.services.redis.client() as client:
        fields = client.hgetall(key)
    where = f"The Redis hash {key!r}"
    if not fields:
        raise StopError(
            f"{where} does not exist in {editor.services.settings.redis.url}. Correct --from-hash."
        )
    offsets = {}
    for field, value in fields.items():
        if field.isdigit():
            if not value.strip().isdigit():
                raise StopError(
                    f"{where} holds no plain offset for vgroup {int(field)}. Correct it with HSET."
                )
            offsets[int(field)] = int(value)
    return _plan(editor, offsets, where, may_be_cut=editor.topic.kind == "query")


def from_group(editor: CheckpointEditor, group: str, topic: str | None) -> OffsetChanges:
    """Takes the group's committed offsets. The catalog shows how far it has read, which may be further."""
    _check_source(editor)
    if not (topic := topic or editor.mapping.tmq_topic):
        return _from_all_topics(editor, group)
    theirs = editor.catalog.topic(topic)
    if theirs.database != editor.topic.database:
        raise StopError(
            f"The topic {topic!r} reads {theirs.database!r}, so its offsets mean nothing in "
            f"{editor.topic.database!r}. Correct --from-topic."
        )
    has_member = editor.catalog.groups(topic)
    if group not in (groups := sorted(has_member)):
        raise StopError(
            f"The topic {topic!r} has no group {group!r}. It has: {', '.join(groups) or 'none'}. "
            "If the group reads another topic, name that with --from-topic."
        )
    _check_idle(group, has_member[group])
    offsets = _committed(editor, group, topic)
    return _plan(editor, offsets, f"The group {group!r}", may_be_cut=theirs.kind == "query")


def _from_all_topics(editor: CheckpointEditor, group: str) -> OffsetChanges:
    """A group can read a database through many topics, as TDengine's connector does. The slowest counts."""
    catalog, database = editor.catalog, editor.topic.database
    groups = {
        name: catalog.groups(name)
        for (name,) in catalog.system("ins_topics", ["topic_name"], db_name=database)
    }
    if not (topics := sorted(name for name in groups if group in groups[name])):
        known = ", ".join(sorted({other for found in groups.values() for other in found})) or "none"
        raise StopError(f"No TMQ topic of {database!r} has a group {group!r}. They have: {known}.")
    _check_idle(group, any(groups[topic][group] for topic in topics))
    # TDengine admits new consumers every two seconds, so they subscribe side by side.
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        found = list(pool.map(partial(_committed, editor, group), topics))
    # Where the group has committed nothing, any row that the WAL has may be unread.
    offsets = {v: min(each.get(v, wal.begin) for each in found) for v, wal in editor.wal.ranges.items()}
    may_be_cut = any(catalog.topic(topic).kind == "query" for topic in topics)
    plan = _plan(editor, offsets, f"The group {group!r}", may_be_cut)
    notes = [
        f"These are its lowest offsets on {some_of(topics)}. Rows that it has read beyond them come again."
    ]
    if silent := [topic for topic, each in zip(topics, found, strict=True) if each.keys() != offsets.keys()]:
        notes.append(f"On {some_of(silent)} it has no offset for some vgroups, so their whole WAL is read.")
    return replace(plan, notes=notes + plan.notes)


def _check_idle(group: str, has_member: bool) -> None:
    if has_member:
        raise StopError(
            f"The group {group!r} still has a consumer. Stop it, wait for its session to end, and repeat."
        )


def _committed(editor: CheckpointEditor, group: str, topic: str) -> dict[int, int]:
    with closing(open_source(editor.services.settings.tdengine, topic, group)) as source:
        return source.committed(list(source.assignment() or ()))


def _check_source(editor: CheckpointEditor) -> None:
    """Refuses checkpoints of another database. Those of another Kafka cluster are what an import is for."""
    for vgroup, stored in editor.stored.latest.items():
        ours = replace(editor.identity, kafka_cluster=stored.checkpoint.identity.kafka_cluster)
        with naming(editor.name):
            check_belongs({vgroup: stored}, ours, editor.topic)


def _plan(
    editor: CheckpointEditor, offsets: Mapping[int, int], where: str, may_be_cut: bool = False
) -> OffsetChanges:
    vgroups, database = set(editor.topic.vgroups), editor.topic.database
    if strange := offsets.keys() - vgroups:
        raise StopError(
            f"{where} has offsets for {listed(strange)}, but {database!r} has {listed(vgroups)}. They are of "
            "another database, or of one that was made again. "
            f"Use `tmq-bridge offsets set {editor.name} earliest --force`."
        )
    if missing := vgroups - offsets.keys():
        known = ", ".join(f"{offset} for vgroup {vgroup}" for vgroup, offset in sorted(offsets.items()))
        only = f", only {known}" if known else ""
        raise StopError(
            f"{where} has no offset for {listed(missing)}{only}. "
            "Nothing was changed. Choose each position with "
            f"`tmq-bridge offsets set {editor.name} OFFSET --vgroup V`."
        )
    moves, notes = plan_moves(editor, offsets), []
    for move in moves:
        if move.after > move.wal.end:
            raise StopError(
                f"{where} has offset {move.after} for vgroup {move.vgroup}, whose WAL ends at "
                f"{move.wal.end}. It is another database's. Choose a position with "
                f"`tmq-bridge offsets set {editor.name} earliest`, or `latest`."
            )
        if move.after < move.wal.begin:
            notes.append(
                f"The WAL of vgroup {move.vgroup} from {move.after} to {move.wal.begin} has expired. "
                f"The bridge will meet that as a gap, with `on_gap: {editor.mapping.on_gap}`."
            )
    if may_be_cut:
        moves = [replace(m, after=m.after - 1) if m.after > m.wal.begin else m for m in moves]
        notes.append("A query topic's message can end inside an insert, so the last version is read again.")
    return OffsetChanges(editor, moves, force=True, notes=notes)
