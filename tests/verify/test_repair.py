"""`verify --repair`, beside a running bridge from which a proxy keeps rows."""

import json
import subprocess
import sys
import time
from collections import Counter

import pytest

from bridge.devstack.bridge_process import COMMAND, BridgeProcess, write_config
from bridge.devstack.reader import Reader
from testbed.lossy_adapter import LossyAdapter
from tests.support.waiting import eventually
from tests.verify.mirror import T0
from tests.verify.test_repaired_rows import as_repair


@pytest.fixture
def proxy(tdengine):
    if not tdengine.url.startswith("ws://"):
        pytest.skip("Only taosAdapter's replies can be stripped.")
    with LossyAdapter(tdengine.url, share=0, seed=1) as proxy:
        yield proxy


def bridge_behind(proxy, mirror, audit="off"):
    mirror.config["mappings"][0] |= {"audit": audit}
    mirror.config["tdengine"]["session_timeout_s"] = 6
    write_config(mirror.path, mirror.config)
    return BridgeProcess(mirror.path, env={"TMQ_BRIDGE_TDENGINE__URL": proxy.url})


def sent(mirror, kafka):
    records = Reader(kafka.admin_properties, name=mirror.name).read(mirror.kafka_topic)
    return Counter((r.value["tbname"], r.value["ts"] - T0, r.headers.get("tmq.repair")) for r in records)


def test_just_the_stripped_rows_are_sent_once_through_a_kill(mirror, proxy, kafka):
    mirror.meters(vgroups=2, history_rows_per_s=10)
    mirror.execute(*(f"CREATE TABLE d{n} USING m TAGS (1)" for n in range(24)))
    vgroups = mirror.tdengine.vgroups(mirror.database)
    tables = sorted(vgroups, key=vgroups.get)
    del tables[2:-2]
    for table in tables:
        mirror.write(range(0, 40, 2), table)
    with bridge_behind(proxy, mirror) as bridge:
        eventually(lambda: bridge.metric("tmq_bridge_rows_total") == 80)
        proxy.share = 1
        for table in tables:
            mirror.write([4, *range(1, 19, 2)], table, "-1, 'lost'")
        eventually(lambda: proxy.stripped.total() == 40)
        # A vgroup that has only skipped entries takes a minute to say so.
        proxy.share = 0
        for table in tables:
            mirror.write([40], table)
        eventually(lambda: bridge.metric("tmq_bridge_rows_total") == 84)

        command = [*COMMAND, "verify", "m", "--repair", "--strict", "--json", "-c", mirror.path]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as repair:
            eventually(lambda: bridge.metric("tmq_bridge_rows_total") > 84)
            bridge.restart()
            report = json.load(repair.stdout)

    assert (repair.returncode, report["verified"]) == (0, 120)
    assert report["repaired"] == {"missing": 36, "different": 4}
    wanted = [(n, None) for n in range(0, 42, 2)] + [(n, "missing") for n in range(1, 19, 2)]
    assert sent(mirror, kafka) == {(t, *row): 1 for t in tables for row in [*wanted, (4, "different")]}


# With small cursors, and a stop before each request. The connector cannot share a process with the simulator.
HALTING_COMMAND = """
import sys
import time
from bridge.cli.main import main
from bridge.repair import named_rows
from bridge.operations.positions import editor

def halt_and_amend(*arguments, amend=editor.amend):
    print("halted", flush=True)
    sys.stdin.read()
    return amend(*arguments)

named_rows.MAX_CURSOR_BYTES, editor.amend = 400, halt_and_amend
main()
"""


def test_several_rounds_leave_out_a_row_that_is_sent_just_before_the_request(mirror, proxy, kafka):
    mirror.meters()
    mirror.write([-1])
    command = [sys.executable, "-c", HALTING_COMMAND, "verify", "m", "--repair", "-c", mirror.path]
    with bridge_behind(proxy, mirror) as bridge:
        eventually(lambda: bridge.metric("tmq_bridge_rows_total") == 1)
        proxy.share = 1
        for number in range(12):
            mirror.write([number], f"d{number}")
        eventually(lambda: proxy.stripped.total() == 12)
        proxy.share = 0
        mirror.write([12])
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as repair:
            assert repair.stdout.readline() == "halted\n"
            mirror.send([as_repair(record) for record in mirror.copied() if record.key == b"d0"])
            repair.stdin.close()
            output = repair.stdout.read()

    assert repair.returncode == 0 and "halted" in output and "11 missing and 0 different" in output
    assert sent(mirror, kafka) == Counter(
        [("d1", -1, None), ("d1", 12, None), *((f"d{n}", n, "missing") for n in range(12))]
    )


def test_nothing_is_asked_of_a_bridge_that_does_not_run(mirror, kafka):
    mirror.meters()
    mirror.write([1])

    report = mirror.shows("--repair", missing=1)

    assert report["repaired"] is None and "Nothing was repaired" in report["notes"][-1]
    assert f"tmq-bridge.{mirror.name}.checkpoints" not in Reader(kafka.admin_properties).topics()


def test_a_row_that_the_audit_wants_too_is_sent_once(mirror, proxy, kafka):
    mirror.meters(history_rows_per_s=3)
    with bridge_behind(proxy, mirror, audit={"interval_s": 3600}) as bridge:
        eventually(lambda: [vgroup["audit"]["state"] for vgroup in bridge.vgroups()] == ["running"])
        proxy.share = 1
        mirror.write(range(15))
        eventually(lambda: proxy.stripped.total() == 15)
        proxy.share = 0
        mirror.write([15])

        with subprocess.Popen([*COMMAND, "verify", "m", "--repair", "--strict", "-c", mirror.path]) as repair:
            eventually(lambda: bridge.metric("tmq_bridge_rows_total") > 1)
            mirror.config["mappings"][0]["audit"] = {"interval_s": 1}
            write_config(mirror.path, mirror.config)
            bridge.restart()
        ended = time.time()
        eventually(lambda: any((vgroup["audit"]["passed_at"] or 0) > ended for vgroup in bridge.vgroups()))

    assert repair.returncode == 0
    assert sent(mirror, kafka) == {("d1", n, "missing"): 1 for n in range(15)} | {("d1", 15, None): 1}
