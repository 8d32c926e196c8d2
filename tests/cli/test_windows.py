"""The example of docs/completeness.md, as a program of its own."""

import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

from examples.watermark import Watermark
from tests.cli.reference import DOCS
from tests.support.waiting import eventually

WINDOW_MS = 500
DELAY_MS = 3000


@contextmanager
def windows(site, output):
    arguments = [site.kafka.bootstrap_servers, f"{site.name}-beats", site.name, "meters"]
    arguments += ["--window-ms", str(WINDOW_MS), "--delay-ms", str(DELAY_MS)]
    with output.open("w") as out:
        command = [sys.executable, "-m", "examples.windows", *arguments]
        process = subprocess.Popen(command, stdout=out, cwd=DOCS.parent)
    try:
        yield lambda: [json.loads(line) for line in output.read_text().split("\n")[:-1]]
    finally:
        process.kill()
        process.wait()


def test_a_consumer_from_earliest_closes_each_window_with_all_its_rows(site, tmp_path):
    beats = {"heartbeat_topic": f"{site.name}-beats", "heartbeat_interval_s": 1}
    site.configure(beats | {"format": "json", "topic": {"partitions": 3}})
    written = Counter()

    def write(rounds):
        for _ in range(rounds):
            now = time.time_ns() // 1_000_000
            times = range(now - 200, now)
            values = " ".join(f"({ts}, 1, 1, 1)" for ts in times)
            tables = [f"{site.database}.{table} VALUES {values}" for table in site.vgroup_of]
            site.tdengine.execute(f"INSERT INTO {' '.join(tables)}")
            for ts in times:
                written[ts - ts % WINDOW_MS + WINDOW_MS] += len(tables)
            time.sleep(0.2)

    bridge = site.run()
    write(10)
    eventually(lambda: len(site.reader.read(site.name, settled=False)) == written.total())
    bridge.terminate()
    write(5)
    # The new process writes to each partition once, and then the plant is quiet, with a marker at each end.
    site.run()

    with windows(site, tmp_path / "out") as printed:
        eventually(lambda: any(line.get("until") == max(written) for line in printed()))
        assert printed() == [{"until": end, "records": written[end]} for end in sorted(written)]


def beat(vgroup, until, end, **more):
    ends = [{"topic": topic, "partition": 0, "offset": end} for topic in ("rows", "unread")]
    fields = {"site": "a", "mapping": "m", "vgroup": vgroup, "vgroups": 2, "end_offsets": ends}
    return fields | {"complete_until": until, "others_complete_until": until, "incomplete": []} | more


def test_the_watermark_waits_for_each_vgroup_and_for_its_rows():
    watermark = Watermark("rows".__eq__)
    for each in beat(2, 100, 10), beat(2, 200, 20), beat(2, 300, 0, end_offsets=None):
        watermark.heartbeat(each)
    watermark.read_to("rows", 0, 15)
    assert watermark.until() is None

    watermark.heartbeat(beat(3, 250, 15))
    assert watermark.until() == 100
    watermark.read_to("rows", 0, 20)
    assert watermark.until() == 200


def test_the_watermark_of_one_supertable_passes_the_holes_of_others():
    found = {}
    for stable in "meters", "alarms", None:
        watermark = Watermark("rows".__eq__, stable)
        for vgroup in 2, 3:
            watermark.heartbeat(beat(vgroup, 100, 0, complete_until=None, incomplete=["alarms"]))
        found[stable] = watermark.until()

    assert found == {"meters": 100, "alarms": None, None: None}
