"""What a script that runs `verify` relies on."""

import json
import time
from datetime import datetime
from importlib.metadata import version

from bridge.cli import verify_progress
from bridge.devstack.bridge_process import command, write_config
from tests.verify.mirror import T0
from tests.verify.test_running import post_status


def test_strict_fails_on_rows_that_were_not_judged(mirror):
    mirror.meters()
    mirror.write([1, 2])
    mirror.carry(2)
    mirror.execute(f"DELETE FROM d1 WHERE ts = {T0 + 1}")

    assert mirror.shows(verified=1, maybe_deleted=1)["result"] == "partial"
    strict = mirror.run("--strict", "--json")
    assert (strict.returncode, json.loads(strict.stdout)["result"]) == (1, "partial")


def test_with_no_name_every_mapping_is_verified_even_after_one_that_cannot_be(mirror):
    mirror.meters()
    mirror.write([1])
    mirror.carry(1)
    (good,) = mirror.config["mappings"]
    gone = {"name": "gone", "tmq_topic": "absent"}
    empty = good | {"name": "empty", "kafka_topic": f"{mirror.name}.empty"}

    def verify(*mappings):
        path = write_config(mirror.path, mirror.config | {"mappings": mappings})
        done = command(path, "verify", "--json", "--wait", "0")
        site = json.loads(done.stdout)
        results = {report["mapping"]: report["result"] for report in site["mappings"]}
        return done.returncode, site["result"], results, list(site["errors"])

    assert verify(good) == (0, "match", {"m": "match"}, [])
    assert verify(gone, good) == (1, "inconclusive", {"m": "match"}, ["gone"])
    assert verify(empty, good) == (1, "different", {"empty": "different", "m": "match"}, [])


def test_the_json_says_where_when_and_what(mirror, redis):
    filters = {"tables": {"exclude": ["d2"]}, "stables": {"exclude": ["other"]}}
    mirror.meters("DATABASE {database}", topic={"partitions": 1}, **filters)
    mirror.execute("CREATE STABLE other (ts TIMESTAMP, v INT) TAGS (g INT)")
    mirror.execute("CREATE STABLE mirage (ts TIMESTAMP, v INT) TAGS (g INT) VIRTUAL 1")
    mirror.write([1], "d2")
    mirror.write([1, 2])
    mirror.carry(2)
    post_status(mirror, redis, {"lag": 0, "offset": 7})
    before = int(time.time())

    report = mirror.shows("--strict", "--append-only", verified=2)

    assert (report["site"], report["version"]) == (mirror.name, version("tmq-kafka-bridge"))
    assert [(report["tdengine_version"],)] == mirror.tdengine.catalog().rows("SELECT SERVER_VERSION()")
    assert before <= datetime.fromisoformat(report["time"]).timestamp() <= time.time()
    (read,) = report["offsets"]["kafka"]
    assert (read["topic"], read["partition"], read["start"]) == (mirror.kafka_topic, 0, 0)
    assert read["end"] in (2, 3)  # The transaction's marker may come a moment later.
    assert [vgroup["offset"] for vgroup in report["offsets"]["wal"]] == [7]
    assert report["covered"] == {
        "database": mirror.database,
        "tmq_topic": mirror.config["mappings"][0]["tmq_topic"],
        "append_only": True,
        "sources": [{"name": "m", "filter": None, "kafka_topic": mirror.kafka_topic}],
    }
    assert report["left_out"] == {
        "virtual_tables": {"count": 1, "names": ["mirage"]},
        "excluded_stables": {"count": 1, "names": ["other"]},
        "excluded_tables": {"count": 1, "names": ["d2"]},
        "not_compared": [],
    }
    assert "'mirage'" in report["notes"][0]


def test_progress_is_a_line_in_a_log_and_a_bar_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(verify_progress, "_LINE_PERIOD_S", 0)
    for is_terminal, shown in ("0", "m: Reading Kafka, 1,500 of 2,000\n"), ("1", "1500/2000"):
        monkeypatch.setenv("TTY_COMPATIBLE", is_terminal)
        monkeypatch.setenv("TERM", "xterm")
        with verify_progress.stages_of("m") as stages:
            stages.stage("Reading Kafka", 2000)
            stages.advance(1500)
        out, err = capsys.readouterr()
        assert shown in err and not out
