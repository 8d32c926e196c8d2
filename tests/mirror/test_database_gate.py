"""One gate, fed by hand with what its groups read."""

import threading

import pytest

from bridge.mirror.policy import Policy
from bridge.mirror.ports import Message, WalRange
from bridge.mirror.queue import DroppedUnread, Gap, Idle, Incomplete, Stitched, VgroupQueue
from bridge.mirror.safe.changes import TableChanges
from bridge.mirror.safe.database_gate import DatabaseGate, State

END = 9


def new_queue():
    return VgroupQueue(2, 1 << 20, threading.Event(), timeline=None)


def rows(*tables, start=0, end=END):
    return Message(2, start, end, " ".join(tables).encode())


class Scene:
    def __init__(self):
        self.gate = DatabaseGate(new_queue(), Policy("m", patch_tries=3), vgroups=1)
        self.gate.queue.read_from(0)
        self.now = 0

    def new_group(self, *hidden, entry_by_entry=True, wal_end=END):
        """These tables are tagged while it is made, long after their last change."""
        self.now += 3
        self.gate.group_ordered()
        self.tag(*hidden)
        self.gate.change_group()
        self.gate.attach(new_queue(), entry_by_entry)
        self.gate.rows.wal = WalRange(0, wal_end)
        self.gate.step(END, self.now)

    def tag(self, *tables):
        self.gate.tables_changed(TableChanges(frozenset(tables), ()), END, self.now)

    def read(self, *items):
        """Gives what the worker gets for it."""
        for item in items:
            self.gate.rows.put(self.gate.rows.request, item)
        self.gate.step(END, self.now)
        delivered = []
        while (item := self.gate.queue.first()) is not None:
            delivered.append(item)
            self.gate.queue.pop()
        return delivered


@pytest.fixture
def scene(monkeypatch):
    monkeypatch.setattr("bridge.mirror.safe.held_ranges._tables_in", lambda m: m.payload.decode().split())
    return Scene()


def sources(item):
    """For each part, the tables whose rows it supplies."""
    assert isinstance(item, Stitched)
    return [list(filter(part.counts, part.payload.decode().split())) for part in item.parts]


def test_a_gate_goes_through_its_states(scene):
    states = [scene.gate.state]
    for event in (scene.new_group, lambda: (scene.tag("a"), scene.read(rows("b"))), scene.new_group):
        event()
        states.append(scene.gate.state)
    scene.read(rows("a", "b"))

    assert [*states, scene.gate.state] == [*State, State.PASSING]


def test_each_table_comes_from_the_first_group_that_cannot_have_hidden_it(scene):
    scene.new_group("a", "b")
    assert scene.read(rows("a", "c")) == []
    scene.new_group("b", "c")
    assert scene.read(rows("a", "b", "c")) == []
    scene.new_group("a")

    (item,) = scene.read(rows("a", "b", "c"))

    assert sources(item) == [["a"], ["b"], ["c"]]


def test_a_change_of_any_table_leaves_nothing_of_a_reading_trusted(scene):
    scene.new_group("*")
    assert scene.read(rows("a")) == []
    scene.new_group("b")
    assert scene.read(rows("a", "b")) == []
    scene.new_group("*")
    assert scene.read(rows("a", "b")) == []
    scene.new_group()

    (item,) = scene.read(rows("a", "b"))

    assert sources(item) == [["a"], ["b"], []]


def test_a_range_does_not_wait_for_a_table_that_is_tagged_after_it_was_confirmed(scene):
    scene.new_group("a")
    scene.read(rows("b"))
    scene.tag("b")
    scene.new_group("b")

    (item,) = scene.read(rows("a"))

    assert sources(item) == [["a"], ["b"]]


def test_a_table_that_is_dropped_while_it_is_hidden_can_lack_a_row_before_its_last(scene):
    scene.new_group("a")
    scene.read(rows("b", end=4))
    # This group counts as hiding it, although it was made after the change and shows every row.
    scene.new_group("a")
    scene.read(rows("a", start=4))
    scene.read(rows("a", "b", end=4))
    scene.new_group()

    assert scene.read(rows("b", end=4), Idle(END)) == [rows("b", end=4), rows("a", start=4)]


def test_a_read_waits_for_the_watch_which_may_yet_report_a_tag_change(scene):
    scene.new_group()
    scene.gate.rows.put(scene.gate.rows.request, rows("b"))

    scene.gate.step(END - 1, scene.now)
    scene.tag("a")

    assert (scene.read(), scene.gate.state) == ([], State.HOLDING)


def test_a_plain_group_reads_all_that_was_held_again(scene):
    scene.new_group("a")
    scene.read(rows("b", end=4))
    scene.new_group(entry_by_entry=False)

    assert scene.read(rows("a", "b")) == [rows("a", "b")]


def test_a_table_that_every_group_hides_is_given_up(scene):
    for _ in range(3):
        scene.new_group("hot")
        assert scene.read(rows("calm")) == [] and scene.gate.needs_group
    scene.new_group("hot")

    assert scene.read(rows("calm")) == [Incomplete(frozenset({"hot"})), rows("calm")]
    assert not scene.gate.needs_group


def test_a_table_is_not_given_up_while_each_group_supplies_some_of_its_ranges(scene):
    scene.new_group("slow")
    scene.read(*(Idle(end) if end % 2 else rows("b", start=end - 1, end=end) for end in range(1, END)))
    for end in range(1, END):
        scene.new_group()
        assert Incomplete(frozenset({"slow"})) not in scene.read(rows("slow", start=end - 1, end=end))
        scene.tag("slow")
        assert scene.read(Idle(END)) == []


def test_a_gate_is_not_busy_with_a_group_that_hides_all_that_it_lacks(scene):
    scene.new_group("a")
    scene.read(rows("b"))
    scene.new_group()
    assert scene.gate.is_patching

    scene.tag("a")

    assert scene.gate.needs_group and not scene.gate.is_patching


def test_a_patching_group_reads_on_to_the_wals_end_before_it_goes_back(scene):
    scene.new_group("a")
    scene.read(rows("b", end=4))
    scene.new_group("b")
    assert (scene.gate.rows.request.offset, scene.gate.is_busy) == (4, True)

    assert scene.read(rows("a", start=4)) == []
    assert (scene.gate.rows.request.offset, scene.gate.is_busy, scene.gate.is_patching) == (0, False, True)

    (item,) = scene.read(rows("a", end=4))
    assert (sources(item), scene.gate.rows.request.offset) == ([["a"], ["b"]], END)


def test_a_patching_group_that_is_far_behind_goes_back_once_the_next_is_ordered(scene):
    scene.new_group("a")
    scene.read(rows("b", end=4))
    scene.new_group("b")

    scene.gate.group_ordered()
    scene.read()

    assert (scene.gate.state, scene.gate.rows.request.offset) == (State.PATCHING, 0)


def test_a_patching_group_that_is_far_behind_goes_back_after_some_seconds(scene):
    scene.new_group("a")
    scene.read(rows("b", end=4))
    scene.new_group("b")
    scene.read(rows("a", start=4, end=5))

    scene.now += 4
    scene.read()

    assert (scene.gate.state, scene.gate.is_busy) == (State.PATCHING, False)


def test_a_patch_that_was_cut_short_comes_first_with_the_next_group(scene):
    scene.new_group("a")
    scene.read(rows("b", end=4))
    scene.new_group()

    scene.new_group("b")

    assert (scene.gate.state, scene.gate.rows.request.offset) == (State.PATCHING, 0)


def test_a_patch_holds_up_the_next_group_only_while_it_advances(scene):
    scene.new_group("a")
    scene.read(rows("b", end=4), rows("b", start=4))
    scene.new_group()
    assert (scene.gate.is_patching, scene.gate.is_in_first_range) == (True, True)

    scene.read(rows("a", end=4))
    assert (scene.gate.is_patching, scene.gate.is_in_first_range) == (True, False)

    scene.now += 2
    scene.read()
    assert not scene.gate.is_patching


def test_a_drop_is_reported_if_only_the_patch_of_an_earlier_range_came_after_it(scene):
    drop = Message(2, END - 1, END, meta=b'{"type": "drop", "tableName": "a"}')
    scene.new_group("a", wal_end=4)
    scene.read(rows("b", end=4))
    scene.new_group("c", wal_end=END - 1)
    scene.read(rows("b", start=4, end=END - 1))
    scene.gate.rows.wal = WalRange(0, END)
    scene.gate.give_up_hidden()
    scene.read(rows("b", end=4))

    assert scene.read(drop) == [DroppedUnread(("a",)), drop]


def test_ranges_that_expire_before_they_are_patched_are_delivered_and_named(scene):
    scene.new_group("a")
    scene.read(rows("b", end=4), Idle(6))
    scene.new_group(wal_end=6)

    named = Incomplete(frozenset({"a"}))
    assert scene.read(Gap(0, 5)) == [named, rows("b", end=4), named, Idle(6)]
    assert scene.gate.rows.request.offset == 6


def test_a_queue_forgets_each_drop_that_the_worker_has_passed():
    queue, seen = new_queue(), []
    queue.read_from(0)
    drops = [Message(2, end - 1, end, meta=b"drop") for end in (2, 3, 4)]
    for table, drop in zip("aba", drops, strict=True):
        queue.note_drops((table,), drop.end)
    for item in rows("a", end=1), *drops[:2], rows("a", start=3, end=3), drops[2], rows("a", start=4):
        queue.put(queue.request, item)

    while (item := queue.first()) is not None:
        seen += [queue.dropped_later] if item.payload else []
        queue.pop()

    assert seen == [{"a", "b"}, {"a"}, set()]


def test_a_run_of_drops_shares_one_set_of_names():
    queue, sets = new_queue(), []
    queue.read_from(0)
    for end in range(1, 100):
        queue.note_drops((f"d{end}",), end)
        queue.put(queue.request, Message(2, end - 1, end, meta=b"drop"))

    while queue.first() is not None:
        sets.append(queue.dropped_later)
        queue.pop()

    assert len(set(map(id, sets))) == 1
