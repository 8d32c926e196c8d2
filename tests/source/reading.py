"""Writes numbered rows and reads them back."""

import time

from bridge.blocks.cells import rows_of
from bridge.blocks.scan import scan_payload

T0 = 1_700_000_000_000
POLL_S = 0.05
QUERY = "SELECT ts, v FROM m"
STABLE = "STABLE m"


def meters(server, definition=STABLE, vgroups=1, with_meta=False):
    """The names of a new database, with the supertable `m`, and of a topic on it."""
    database = server.database(vgroups)
    server.execute("CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)")
    return database, server.topic(definition, with_meta)


def write(server, numbers, table="d1"):
    """One insert, so one WAL entry."""
    rows = " ".join(f"({T0 + number}, {number})" for number in numbers)
    server.execute(f"INSERT INTO {table} USING m TAGS (1) VALUES {rows}")


def write_to_every_vgroup(server, database):
    """One row for each of 16 tables. Gives the rows of each vgroup."""
    for number in range(16):
        write(server, [number], f"d{number}")
    found = {}
    for table, vgroup in server.vgroups(database).items():
        found.setdefault(vgroup, set()).add(int(table[1:]))
    return found


def values(*messages):
    return [
        row[1] for message in messages if message.payload for row in rows_of(scan_payload(message.payload))
    ]


def poll_until(sources, done, timeout_s=60):
    """Polls until `done(messages)` holds, and gives the messages."""
    messages, deadline = [], time.monotonic() + timeout_s
    while not done(messages):
        assert time.monotonic() < deadline, f"gave up after {[(m.start, m.end) for m in messages]}"
        messages += filter(None, [source.poll(POLL_S) for source in sources])
    return messages


def next_message(source):
    return poll_until([source], bool)[0]


def read_through(source, last):
    """The messages up to the one with the row `last`."""
    return poll_until([source], lambda messages: last in values(*messages[-1:]))


def only_vgroup(source):
    ((vgroup, wal),) = source.assignment().items()
    return vgroup, wal


def position(source, vgroup):
    return source.positions([vgroup]).get(vgroup)


def owned(source):
    return set(source.assignment() or ())
