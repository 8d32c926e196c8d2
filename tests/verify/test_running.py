"""Beside a bridge that runs, or says that it does."""

import os
import shlex
import subprocess
import threading

import pytest

from bridge.config.services import RedisSettings
from bridge.devstack.bridge_process import COMMAND, BridgeProcess
from bridge.devstack.process import free_port
from bridge.offsets.connection import Connection
from bridge.offsets.replicas import ReplicaStatuses
from tests.support.waiting import eventually


def post_status(mirror, redis, progress):
    (vgroup,) = set(mirror.tdengine.vgroups(mirror.database).values())
    status = {"vgroup": vgroup, "state": "running", "backfill": None} | progress
    ReplicaStatuses(Connection(RedisSettings(url=redis.url)), mirror.name).post(
        "owner", {"mappings": [{"name": "m", "state": "running", "vgroups": [status]}]}
    )
    with redis.client() as client:
        for key in client.scan_iter(f"*{mirror.name}*"):
            client.persist(key)


def test_rows_in_flight_and_rows_that_are_being_overwritten_raise_no_alarm(mirror):
    mirror.meters(vgroups=2, commit_interval_ms=500)
    mirror.write(range(100), "quiet")
    done = threading.Event()

    def keep_writing():
        for step in range(100, 10**6):
            mirror.write([0, step], f"d{step % 4}", value=f"{step}, 'a'")
            if done.wait(0.005):
                return

    with BridgeProcess(mirror.path) as bridge:
        eventually(bridge.vgroups)
        eventually(lambda: any(vgroup["rows_per_s"] for vgroup in bridge.vgroups()))
        writer = threading.Thread(target=keep_writing)
        writer.start()
        try:
            busy = mirror.verify("--append-only")
        finally:
            done.set()
            writer.join()
        settled = mirror.verify("--append-only")

    assert (busy["result"], busy["not_judged"].keys()) == ("partial", {"in_flight"})
    assert busy["verified"] >= 100
    assert (settled["result"], settled["verified"]) == ("match", settled["stored_rows"])


@pytest.mark.parametrize(
    ("progress", "wait_s", "expected", "result"),
    [
        ({"lag": 5, "wal_headroom_s": 100}, 3, {"in_flight": 1}, "inconclusive"),
        ({"lag": 0, "backfill": {"share": 0.5}}, 3, {"in_flight": 1}, "inconclusive"),
        ({"lag": 5, "wal_headroom_s": 3599.9}, 90, {"missing": 1}, "different"),
    ],
    ids=["lagging", "copying", "through"],
)
def test_a_row_is_missing_only_once_the_bridge_has_passed_it(
    mirror, redis, progress, wait_s, expected, result
):
    mirror.meters()
    mirror.write([1, 2])
    mirror.send(mirror.take(2)[:1])
    post_status(mirror, redis, progress)

    assert mirror.shows("--wait", str(wait_s), verified=1, **expected)["result"] == result


def test_without_redis_a_difference_is_reported_with_a_doubt(mirror):
    mirror.config["redis"]["url"] = f"redis://127.0.0.1:{free_port()}"
    mirror.meters()
    mirror.write([1])

    assert "Redis gave no status" in mirror.shows("--wait", "0", missing=1)["notes"][0]


def test_the_printed_command_repairs_a_gap(mirror):
    mirror.meters(on_gap="skip")
    mirror.write(range(50))
    with BridgeProcess(mirror.path) as bridge:
        eventually(lambda: bridge.metric("tmq_bridge_rows_total") == 50)
        bridge.terminate()
        mirror.write([10, 60], value="0, 'lost'")
        mirror.tdengine.expire_wal(mirror.database)
        bridge.restart()
        eventually(bridge.vgroups)

        report = mirror.shows(verified=49, missing=1, different=1)
        subprocess.run([*COMMAND, *shlex.split(report["repair"])[1:]], check=True)

        assert mirror.shows(verified=51)["result"] == "match"
    assert "expired unread" in report["notes"][0]


def test_sigterm_leaves_no_files(mirror, redis, tmp_path):
    mirror.meters()
    mirror.write([1])
    post_status(mirror, redis, {"lag": 5, "wal_headroom_s": None})
    command = [*COMMAND, "verify", "m", "-c", mirror.path]

    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        eventually(lambda: any(path.stat().st_size for path in tmp_path.glob("tmq-bridge-verify-*/rows")))
        process.terminate()

    assert process.returncode == 130
    assert not list(tmp_path.glob("tmq-bridge-verify-*"))
