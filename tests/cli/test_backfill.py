import os
import pty
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from bridge.devstack.bridge_process import COMMAND
from bridge.tdengine.sql import literal
from tests.cli.site import await_state
from tests.support.waiting import eventually

# The meters' first reading is at 22:13:20.000, and each further one a millisecond later.
SECOND = "2023-11-14T22:13:20"


def copies(site):
    (mapping,) = site("status", "--json", code=None).json["mappings"]
    return [vgroup["backfill"] for vgroup in mapping["vgroups"]]


def test_it_copies_a_range_of_some_tables_and_waits(site):
    site.configure({"start": "latest"})
    site.write(10)
    await_state(site.run(), "running")

    range_ = "--from", f"{SECOND}.002Z", "--to", "2023-11-14T23:13:20.005+01:00"
    said = site("backfill", "m", *range_, "--table", "d[12]", "--table", "d7")
    assert ("To copy: 9 rows, in 3 tables" in said.out, "complete" in said.out, said.err) == (True, True, "")
    records = site.reader.read(site.name)
    assert sorted((r.value["tbname"], r.value["ts"] % 1000) for r in records) == [
        (table, number) for table in ("d1", "d2", "d7") for number in (2, 3, 4)
    ]
    assert all("tmq.backfill" in record.headers for record in records)


def test_tables_are_chosen_by_tags_whose_values_stay_text(site):
    odd = "x' OR '1'='1\\"
    site.configure({"start": "latest", "format": "json"})
    site.map_database()
    site.tdengine.execute(
        f"CREATE STABLE {site.database}.sml (_ts TIMESTAMP, v INT) TAGS (site NCHAR(20), n INT)"
    )
    for table, (text, number) in {"a": (odd, 0), "b": (odd, 1), "c": (odd, 2), "e": ("1", 0)}.items():
        site.tdengine.execute(
            f"INSERT INTO {site.database}.{table} USING {site.database}.sml TAGS ({literal(text)}, {number}) "
            "VALUES (1700000000000, 1) (1700000000001, 2)"
        )
    site.write(1)
    for nothing in ("--tag=n=zero", "--tag=n=0 OR 1=1", "--tag=absent=1", "--tag=site=X", "--table=D1"):
        assert "Nothing is copied" in site("backfill", nothing, code=1).err
    assert "location=Lyon" in site("backfill", "--tag", "Lyon", code=2).err
    assert site.traces() == []
    await_state(site.run(), "running")

    said = site("backfill", "--tag", f"site={odd}", "--tag", "n=0", "--tag", "n=2").out

    assert "To copy: 4 rows, in 2 tables" in said
    assert sorted(record.value["tbname"] for record in site.reader.read(site.name)) == [*"aacc"]


def test_a_running_copy_is_not_replaced_but_can_be_cancelled(site):
    site("backfill", "m", "--rate", 10, "--table", "d1", "--no-wait")
    assert "--cancel" in site("backfill", "m", "--no-wait", code=1).err
    assert [(copy["tables"], copy["rows_per_s"]) for copy in copies(site)] == [(["d1"], 5)] * 2

    assert "is cancelled" in site("backfill", "m", "--cancel").out
    assert copies(site) == [None, None]
    assert "not copying" in site("backfill", "m", "--cancel").out


def test_the_history_of_a_first_start_is_not_replaced(site):
    site.configure({"start": "history"})
    assert "to finish first" in site("backfill", "m", "--table", "d1", "--no-wait", code=1).err
    assert site.positions() == {}
    site("backfill", "m", "--cancel")
    site("backfill", "m", "--table", "d1", "--no-wait")
    assert [copy["tables"] for copy in copies(site)] == [["d1"]] * 2


def test_the_bar_shows_progress_and_a_cancel_is_no_success(site):
    site.configure({"start": "latest"})
    site.write(500)
    await_state(site.run(), "running")
    ours, theirs = pty.openpty()
    command = [*COMMAND, "backfill", "m", "--rate", "20", "-c", site.path]
    waiting = subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    site.callback(waiting.kill)
    os.close(theirs)
    screen = bytearray()

    def watch():
        with os.fdopen(ours, "rb", 0) as terminal, suppress(OSError):
            while data := terminal.read(4096):
                screen.extend(data)

    with ThreadPoolExecutor() as pool:
        pool.submit(watch)
        try:
            eventually(lambda: re.search(rb" [1-9]\d* rows, [1-9]\d* a second,.*left", screen))
            # `status` shows the replica's report, which is up to a second older than the checkpoint.
            eventually(lambda: re.search(r"\d+%, [\d,]+ rows", site("status").out))
            site("backfill", "m", "--cancel")
            assert waiting.wait(60) == 1
        finally:
            waiting.send_signal(signal.SIGKILL)
    assert b"was cancelled" in screen
    assert 0 < site.verdict().mirrored < 4000


@pytest.mark.parametrize(
    ("on_bad_row", "reason"), [("stop", "max.message.bytes"), ("dead_letter", "not every row was sent")]
)
def test_a_bad_row_ends_the_wait_with_a_failure(site, on_bad_row, reason):
    site.configure({"start": "latest", "on_bad_row": on_bad_row})
    site.kafka.create_topic(site.name, config={"max.message.bytes": "100"})
    site.write(1)
    await_state(site.run(), "running")
    assert reason in site("backfill", "m", code=1).err


def test_requests_that_cannot_work_are_refused(site):
    assert "not a time" in site("backfill", "m", "--from", "01/02/2024", code=2).err
    assert "before --to" in site("backfill", "m", "--from", SECOND, "--to", SECOND, code=2).err
    assert "--cancel ends the whole" in site("backfill", "m", "--cancel", "--table", "d1", code=2).err
    site.configure({"tmq_topic": site.tdengine.topic(f"SELECT ts, voltage FROM {site.database}.meters")})
    assert "without tbname" in site("backfill", "m", code=1).err
    assert site.traces() == []
