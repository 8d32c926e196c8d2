"""A conversion that fails and is tried again gives what it would have given at once."""

from contextlib import suppress
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest

from bridge.errors import RetryError
from bridge.mirror.checkpoint import Checkpoint, Identity
from bridge.mirror.queue import Stitched
from bridge.mirror.transaction import PendingTransaction
from tests.records.support import Kafka, Mirror, insert, meters
from tests.records.test_membership import FILTERED, OTHER, ROW, brief, converter, until_end


class Outage:
    """Fails one call to the catalog or to Kafka."""

    def __init__(self):
        self.calls_before = None

    def around(self, service):
        outage = self

        class Flaky:
            def __getattr__(self, name):
                outage.call()
                return getattr(service, name)

        return Flaky()

    def call(self):
        if self.calls_before == 0:
            self.calls_before = None
            raise RetryError("It is down")
        if self.calls_before:
            self.calls_before -= 1


def flaky(tdengine, topic, outage):
    mirror = Mirror(tdengine, topic, outage.around(Kafka()), meta_topic="events")
    mirror.context = replace(mirror.context, catalog=outage.around(mirror.catalog), keeps_journal=True)
    mirror.restart()
    return mirror


def retried(call):
    with suppress(RetryError):
        return call()
    return call()


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("DROP TABLE a, b, o", [("drop", "a")]),
        ("ALTER TABLE a SET TAG g = 2", [("set_tag", "a")]),
        ("DELETE FROM m", [("delete", "a")]),
        (insert("c", ROW), [("create", "c"), ("row", "c")]),
    ],
    ids=["drop", "set_tag", "delete", "insert"],
)
def test_an_outage_at_any_call_changes_no_record(tdengine, statement, expected):
    rows = [insert("a", ROW), insert("b", ROW, tags=2), insert("o", ROW, stable="other")]
    topic = meters(tdengine, OTHER, *rows, definition=FILTERED, with_meta=True).topic.name
    outage = Outage()
    # One that has read up to the statement, for each call that may fail.
    mirrors = [flaky(tdengine, topic, outage) for _ in range(12)]
    messages = mirrors[0].messages()
    for message in messages:
        for mirror in mirrors:
            mirror.convert(message)
        if b'"o"' in message.meta:
            break
    tdengine.execute(statement)
    message, outputs = next(messages), []

    for calls_before in count():
        mirror, outage.calls_before = mirrors.pop(), calls_before
        output = retried(lambda mirror=mirror: converter(mirror).convert(message))
        has_failed, outage.calls_before = outage.calls_before is None, None
        outputs.append((brief(mirror.kafka.read(output)), output.journal, output.unread_drops))
        if not has_failed:
            break

    assert outputs[1:] and outputs == len(outputs) * [(expected, outputs[-1][1], 0)]


def test_a_stitched_range_goes_on_after_the_parts_that_were_converted(tdengine):
    outage, first = Outage(), insert("a", ROW)
    mirror = flaky(tdengine, meters(tdengine, first, definition=FILTERED, with_meta=True).topic.name, outage)
    until_end(mirror)
    tdengine.execute(insert("a", ROW, stable=None))
    rows = next(mirror.messages())
    tdengine.execute("DROP TABLE a")
    drop = next(mirror.messages())
    converters = SimpleNamespace(converter=mirror.converters.get)
    checkpoint = Checkpoint(Identity("", "", ""), rows.start, sequence=0, founders=())
    pending = PendingTransaction(None, mirror.topic, converters, rows.vgroup, checkpoint)

    outage.calls_before = 0
    retried(lambda: pending.add(Stitched((rows, drop), drop.end), 0, frozenset()))

    assert outage.calls_before is None
    assert brief(mirror.kafka.read(pending.output)) == [("row", "a"), ("drop", "a")]


def test_a_table_that_is_left_out_counts_once_however_often_its_message_is_converted(tdengine):
    both = insert("a", ROW) + insert("b", ROW).removeprefix("INSERT INTO")
    mirror = meters(tdengine, both, definition=FILTERED)
    message = next(message for message in mirror.messages() if message.payload)

    output = converter(mirror).convert(replace(message, dropped_later=frozenset("a")))
    assert output.unread_drops == 1
    converter(mirror).revise(frozenset("b"))

    assert output.unread_drops == 2


def test_bad_rows_count_once_however_often_their_message_is_converted(tdengine):
    times = [(at, "1, 'a'") for at in range(1, 61)]
    settings = {"on_bad_row": "dead_letter", "max_dead_letter_share": 0.01, "timestamp_unit": "ms"}
    tdengine.database(precision="us")
    tdengine.execute(OTHER, insert("a", *times, stable="other").replace("(1700000000", "(1700000000000"))
    mirror = Mirror(tdengine, tdengine.topic("STABLE other"), **settings)
    message = next(message for message in mirror.messages() if message.payload)

    output = converter(mirror).convert(message)
    converter(mirror).revise(frozenset("a"))

    assert output.dead_letters == 60
