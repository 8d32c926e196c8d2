"""Requests that a stalled network path delivers after the client has given them up, on a real broker."""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError

from bridge.errors import ReacquireError
from bridge.kafka import sink as sink_module
from bridge.kafka.feed import Feed
from bridge.mirror import commands
from bridge.mirror.acquire import acquire
from bridge.mirror.checkpoint import Checkpoint
from bridge.mirror.ports import Batch, RedisState
from bridge.service.wiring import Services, Wiring
from testbed.late_requests import Api
from tests.support.waiting import eventually

VGROUP = 2
TOPIC = SimpleNamespace(cluster="1", database="db", vgroups=(VGROUP,))
NO_REDIS = SimpleNamespace(load=RedisState, save=lambda *_: None)
FENCED = (KafkaError.INVALID_PRODUCER_EPOCH, KafkaError.PRODUCER_FENCED)
# With the rows' batches this small, a transaction takes several Produce requests.
ROWS, ROW_BYTES, BATCH_BYTES = 30, 1000, 10_000

KINDS = {
    "commit": lambda request: request.is_commit,
    "produce": lambda request: request.api == Api.PRODUCE,
    "add partitions": lambda request: request.api == Api.ADD_PARTITIONS_TO_TXN,
    "init": lambda request: request.api == Api.INIT_PRODUCER_ID,
}


class Owner:
    """Commits numbered rows as a worker does: after a failure it acquires, and goes on at the checkpoint."""

    def __init__(self, log, topic):
        self._log, self._topic = log, topic
        self.failures = 0
        self.acquire()

    def acquire(self):
        lease = acquire(self._log, NO_REDIS, TOPIC, VGROUP)
        self.sink = lease.sink
        self.last = lease.stored.checkpoint if lease.stored else Checkpoint(lease.identity, 0, (VGROUP,))

    def commit(self, *more):
        end = self.last.offset + ROWS
        values = [(b"%d" % n).ljust(ROW_BYTES) for n in range(self.last.offset, end)]
        batch = Batch([(self._topic, b"key", value, 0) for value in (*values, *more)], [])
        self.last = self.sink.commit([batch], self.last.next(offset=end)).checkpoint

    def mirror(self, transactions):
        end = self.last.offset + transactions * ROWS
        while self.last.offset < end:
            try:
                self.commit()
            except ReacquireError:
                self.failures += 1
                assert self.failures < 5
                self.close()
                self.acquire()

    def close(self):
        self.sink.close()


@pytest.fixture
def log(settings, kafka, kafka_proxy, name):
    kafka.create_topic(name)
    own = type(settings.kafka)(
        bootstrap_servers=kafka.proxied_bootstrap_servers, properties={"batch.size": str(BATCH_BYTES)}
    )
    return Wiring(Services(settings.model_copy(update={"kafka": own})), settings.mappings[0]).log


@pytest.fixture
def owner(log, name):
    with closing(Owner(log, name)) as owner:
        owner.mirror(1)
        yield owner


@pytest.fixture
def assert_exact(log, reader, name):
    def check(transactions):
        assert [int(message.value()) for message in reader.messages(name)] == list(range(transactions * ROWS))
        assert log.read(VGROUP, None).checkpoint.offset == transactions * ROWS

    return check


def end_txn_error(late):
    assert late.released.is_set()
    return int.from_bytes(late.reply[8:10], "big")


def sent(proxy, settings, api):
    return proxy.passed[f"{settings.transactional_id_prefix}.m.{VGROUP}", api]


def test_a_late_commit_does_not_end_the_next_transaction(owner, kafka_proxy, assert_exact):
    held = []
    for _ in range(3):
        held.append(kafka_proxy.hold(KINDS["commit"]))
        owner.mirror(1)
        kafka_proxy.release_in_next_transaction(held[-1])
        owner.mirror(1)

    assert_exact(7)
    assert all(end_txn_error(late) in FENCED for late in held)
    assert owner.failures == 0


def test_a_late_commit_is_harmless_on_the_slow_path(monkeypatch, log, name, kafka_proxy, assert_exact):
    monkeypatch.setattr(sink_module, "Feed", lambda make, own: Feed(lambda _: make(own), own))
    with closing(Owner(log, name)) as owner:
        late = kafka_proxy.hold(KINDS["commit"])
        owner.mirror(1)
        kafka_proxy.release_in_next_transaction(late)
        owner.mirror(1)

    assert_exact(2)
    assert end_txn_error(late) in FENCED


def test_commits_that_are_only_slow_share_an_epoch(owner, kafka_proxy, settings):
    before = sent(kafka_proxy, settings, Api.INIT_PRODUCER_ID)
    kafka_proxy.delay_s = 0.03
    owner.mirror(3)

    assert sent(kafka_proxy, settings, Api.INIT_PRODUCER_ID) == before > 0


def test_a_late_abort_does_not_end_the_next_transaction(owner, kafka_proxy, settings, assert_exact):
    class Failing(tuple):
        """Rows that the broker has, and then one that the client refuses."""

        def __getitem__(self, index):
            if index == ROWS:
                eventually(lambda: sent(kafka_proxy, settings, Api.PRODUCE) > before)
            return super().__getitem__(index)

    before, late = sent(kafka_proxy, settings, Api.PRODUCE), kafka_proxy.hold(lambda r: r.is_abort)
    values = [b"-1"] * ROWS + [bytes(1_100_000)]
    with pytest.raises(ReacquireError):
        owner.sink.commit([Batch(Failing((settings.name, b"key", v, 0) for v in values), [])], owner.last)
    owner.close()
    assert late.held.wait(30)
    owner.acquire()
    kafka_proxy.release_in_next_transaction(late)
    owner.mirror(1)

    assert_exact(2)
    assert end_txn_error(late) in FENCED


@pytest.mark.parametrize("kind", ["produce", "add partitions"])
@pytest.mark.parametrize("arrives", ["between transactions", "in the next", "after many"])
def test_a_late_request_of_the_same_epoch_adds_no_row(owner, kafka_proxy, assert_exact, kind, arrives):
    late = kafka_proxy.hold(KINDS[kind])
    # A broker remembers only a producer's last five batches.
    before = 4 if arrives == "after many" else 1
    owner.mirror(before)
    if arrives == "between transactions":
        late.release()
    else:
        kafka_proxy.release_in_next_transaction(late)
    owner.mirror(2)

    assert_exact(before + 3)
    assert late.released.is_set()


@pytest.mark.parametrize("kind", KINDS)
def test_a_late_request_of_a_fenced_owner_adds_no_row(owner, log, name, kafka_proxy, assert_exact, kind):
    late = kafka_proxy.hold(KINDS[kind])
    with closing(Owner(log, name)) as fenced:
        fenced.mirror(1)
    owner.close()
    owner.acquire()
    kafka_proxy.release_in_next_transaction(late)
    owner.mirror(2)

    assert_exact(4)
    assert late.released.is_set()
    # An InitProducerId names no epoch, so it fences whoever owns the vgroup when it arrives.
    assert owner.failures == (kind == "init")


@pytest.mark.parametrize("aborted_by", ["its owner", "the next owner"])
def test_a_late_produce_of_an_aborted_transaction_joins_no_other(
    owner, log, name, kafka_proxy, settings, assert_exact, aborted_by
):
    class Failing(tuple):
        def __getitem__(self, index):
            assert index == 0 or late.held.wait(30)
            return super().__getitem__(index)

    # The client's own repeats are lost, so the broker has never seen this batch.
    late, *_ = (kafka_proxy.hold(KINDS["produce"]) for _ in range(1000))
    rows = Failing((name, b"key", value, 0) for value in (b"-1", bytes(1_100_000)))
    with pytest.raises(ReacquireError):
        owner.sink.commit([Batch(rows, [])], owner.last)
    if aborted_by == "its owner":
        owner.close()
    with closing(Owner(log, name)) as successor:
        owner.close()
        kafka_proxy.stop_holding()
        # It arrives when its partition is part of a new transaction, and has no record of that one yet.
        kafka_proxy.hold(lambda r: r.api == Api.PRODUCE and not late.released.is_set() and late.release())
        successor.mirror(1)

    assert_exact(2)
    assert late.released.is_set()


def test_an_owner_that_froze_after_a_repeated_commit_repeats_nothing(
    owner, log, name, kafka_proxy, assert_exact
):
    late = kafka_proxy.hold(KINDS["commit"])
    owner.mirror(1)
    with closing(Owner(log, name)) as successor:
        kafka_proxy.release_in_next_transaction(late)
        successor.mirror(1)
        with pytest.raises(ReacquireError):
            owner.commit()
        successor.mirror(1)

    assert_exact(4)
    assert end_txn_error(late) in FENCED


@pytest.mark.parametrize("kind", KINDS)
def test_a_late_request_of_a_command_changes_nothing(owner, log, kafka_proxy, assert_exact, kind):
    late = kafka_proxy.hold(KINDS[kind])
    applied = commands.amend(
        log, NO_REDIS, TOPIC, VGROUP, lambda lease: replace(lease.stored.checkpoint, state="paused"), "id"
    )
    assert applied.checkpoint.sequence == owner.last.sequence + 1
    owner.close()
    owner.acquire()
    kafka_proxy.release_in_next_transaction(late)
    owner.mirror(2)

    assert_exact(3)
    assert late.released.is_set()
    assert owner.last.sequence == applied.checkpoint.sequence + 2
