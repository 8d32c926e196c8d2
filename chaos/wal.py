"""What TDengine itself has logged more than once: its client sends an insert again over a broken link."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from bridge.blocks.scan import scan_payload
from bridge.config.tdengine import TDengineSettings
from bridge.devstack.admin import Admin
from bridge.devstack.meters import Meters
from bridge.tdengine.connect import open_source


def extra_copies(url: str, database: str, quiet_s: float = 10) -> Counter[tuple[int, int]]:
    """Of the meters `d<n>`, by table and number.

    Nothing may be writing, changing tables or failing. This is one plain pass by a new group on a database
    topic, from which TMQ hides only dropped tables and those whose tags are set after the group was made.
    """
    topic = f"{database}_wal"
    with Admin(url) as admin:
        admin.execute(f"CREATE TOPIC {topic} AS DATABASE {database}")
        try:
            return _repeats(_readings(url, topic, quiet_s))
        finally:
            admin.drop_topic(topic)


def _repeats(readings: Iterator[tuple[int, int]]) -> Counter[tuple[int, int]]:
    seen: dict[int, bytearray] = defaultdict(bytearray)
    extra: Counter[tuple[int, int]] = Counter()
    for table, number in readings:
        numbers = seen[table]
        if number >= len(numbers):
            numbers.extend(bytes(number + 1))
        if numbers[number]:
            extra[table, number] += 1
        numbers[number] = 1
    return extra


def _readings(url: str, topic: str, quiet_s: float) -> Iterator[tuple[int, int]]:
    with closing(open_source(TDengineSettings(url=url), topic, "judge", query=False)) as source:
        while message := source.poll(quiet_s):
            scan = scan_payload(message.payload)
            times = iter(scan.column(0))
            for block, name in enumerate(scan.tables()):
                for time in islice(times, scan.row_count(block)):
                    if name.startswith(b"d"):
                        yield int(name[1:]), int.from_bytes(time or b"", "little") - Meters.first_ms
