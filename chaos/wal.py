"""What TDengine itself has logged more than once: its client sends an insert again over a broken link."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from bridge.blocks.scan import scan_payload
from bridge.config.services import TDengineSettings
from bridge.devstack.meters import Meters
from bridge.tdengine.connect import open_source


def extra_copies(url: str, topic: str, quiet_s: float = 10) -> Counter[tuple[int, int]]:
    """By table and number. Nothing may be writing or failing: this is one plain pass, with no seek."""
    seen: dict[int, bytearray] = defaultdict(bytearray)
    extra: Counter[tuple[int, int]] = Counter()
    for table, number in _readings(url, topic, quiet_s):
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
                table = int(name[1:])
                for time in islice(times, scan.row_count(block)):
                    yield table, int.from_bytes(time or b"", "little") - Meters.first_ms
