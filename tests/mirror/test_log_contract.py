"""`CheckpointStore` and `Sink`, on the simulation's fake and on a real broker."""

from collections import UserList
from contextlib import closing

import pytest

from bridge.errors import ReacquireError, TimedOutError
from bridge.mirror.checkpoint import Checkpoint, Committed, Identity
from bridge.mirror.ports import Batch
from tests.mirror.logs import FakeKafka, RealKafka


@pytest.fixture(params=["fake", "real"])
def broker(request):
    if request.param == "fake":
        return FakeKafka()
    return RealKafka(*map(request.getfixturevalue, ("kafka", "kafka_proxy", "reader", "name")))


def checkpoint(sequence):
    return Checkpoint(Identity("1", "db", "k"), 10 * sequence, (2, 3), sequence)


def rows(broker, *values):
    return [Batch([(broker.topic, b"key", value, 0)], [("tmq.source", "here")]) for value in values]


def test_rows_and_checkpoints_read_back_until_forgotten(broker):
    log = broker.log()
    assert log.cluster() == broker.log().cluster()
    assert (log.read(2, None), log.peek()) == (None, {})
    with closing(log.open_sink(2)) as sink, closing(log.open_sink(3)) as neighbour:
        first = sink.commit(rows(broker, b"a", b"b"), checkpoint(1))
        last = sink.commit(rows(broker, b"c"), checkpoint(2))
        other = neighbour.commit([], checkpoint(7))
        assert last.checkpoint == checkpoint(2)
        assert first.location < last.location < other.location
        # No hint, a true one, an old one, and two from a topic that was since lost.
        for hint in None, last, first, other, Committed(checkpoint(9), 1000):
            assert log.read(2, hint) == last
        assert broker.log().peek() == {2: last, 3: other}
        assert broker.values() == [b"a", b"b", b"c"]
        sink.forget()
    assert (log.read(2, last), log.read(2, None), log.peek()) == (None, None, {3: other})


def test_a_new_sink_fences_the_last(broker):
    with closing(broker.log().open_sink(2)) as old:
        old.commit(rows(broker, b"a"), checkpoint(1))
        with closing(broker.log().open_sink(2)) as new:
            with pytest.raises(ReacquireError):
                old.commit(rows(broker, b"zombie"), checkpoint(2))
            last = new.commit(rows(broker, b"b"), checkpoint(3))
    with pytest.raises(ReacquireError):
        new.commit(rows(broker, b"closed"), checkpoint(4))
    assert (broker.log().read(2, None), broker.values()) == (last, [b"a", b"b"])


def test_a_new_sink_aborts_what_the_last_left_open(broker):
    broker.leave_open(2, b"unfinished", checkpoint(1))
    log = broker.log()
    with closing(log.open_sink(2)) as sink:
        assert log.read(2, None) is None
        sink.commit(rows(broker, b"a"), checkpoint(1))
    assert broker.values() == [b"a"]


def test_read_waits_for_a_neighbours_open_transaction_and_peek_does_not(broker):
    log = broker.log()
    with closing(log.open_sink(2)) as sink:
        first = sink.commit([], checkpoint(1))
        broker.leave_open(3, b"unfinished", checkpoint(7))
        last = sink.commit([], checkpoint(2))
    assert log.peek() == {2: first}
    assert log.read(2, first) == last
    assert (log.peek(), broker.values()) == ({2: last}, [])


def test_a_transaction_that_times_out_leaves_nothing(broker):
    class Stalling(UserList):
        def __iter__(self):
            # The real sink measures the records first, and then takes each by its index.
            return iter(self.data) if isinstance(broker, RealKafka) else super().__iter__()

        def __getitem__(self, index):
            if index == 1:
                broker.outlast_transaction()
            return super().__getitem__(index)

    records = Stalling((broker.topic, b"key", value, 0) for value in (b"a", b"b"))
    log = broker.log()
    with closing(log.open_sink(2)) as sink, pytest.raises(TimedOutError):
        sink.commit([Batch(records, [])], checkpoint(1))
    log.open_sink(2).close()
    assert (log.read(2, None), broker.values()) == (None, [])


def test_a_commit_whose_reply_is_lost_is_found_by_the_next_owner(broker):
    with closing(broker.log().open_sink(2)) as sink:
        broker.lose_reply_to_commit()
        with pytest.raises(ReacquireError):
            sink.commit(rows(broker, b"a"), checkpoint(1))
    broker.heal()
    log = broker.log()
    log.open_sink(2).close()
    assert (log.read(2, None).checkpoint, broker.values()) == (checkpoint(1), [b"a"])
