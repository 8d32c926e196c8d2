"""Format 2 of the journal. The file in `journal_2/` never changes, and later releases read it."""

import base64
import json
import time
from dataclasses import replace
from pathlib import Path

import pytest

from bridge.mirror.checkpoint import Checkpoint
from tests.audit.inline import Inline
from tests.audit.plant import OLD
from tests.formats.test_journal_1 import run
from tests.support.tdengine import open_tdengine

TABLE = (
    "CREATE STABLE m (ts TIMESTAMP, k VARCHAR(4) PRIMARY KEY, v INT, x DOUBLE, note NCHAR(4), "
    "price DECIMAL(10,2), raw VARBINARY(4), alarm VARCHAR(8)) TAGS (g INT)"
)
COPIED = [rf"INSERT INTO a USING m TAGS (1) VALUES ({OLD}, 'k', 1, 0.5, 'old', 1.10, '\x01', 'a')"]
LIVE = [
    rf"INSERT INTO a VALUES ({OLD + 1}, 'k', 2, -1.25, '温', -2.20, '\x02', '')",
    f"INSERT INTO a (ts, k, v) VALUES ({OLD + 2}, 'k', 3) ({OLD + 3}, 'k', 4)",
    f"INSERT INTO b USING m TAGS (2) (ts, k, v, price) VALUES ({OLD}, 'k', 5, 3.30) ({OLD}, 'l', 6, 4.40)",
    f"INSERT INTO b (ts, k, v, alarm) VALUES ({OLD + 1}, 'bad', 7, '20°C')",
    f"DELETE FROM a WHERE ts >= {OLD + 3}",
]


@pytest.fixture
def resumed(request, monkeypatch):
    """It copied `COPIED` as history, and mirrored `LIVE` with `charset: ascii`."""
    monkeypatch.setattr("bridge.audit.auditor._scope", lambda _: 0)
    stored = json.loads((Path(__file__).parent / "journal_2" / "journal.json").read_text())
    checkpoint = Checkpoint.loads(stored["checkpoint"].encode(), "a test")
    with open_tdengine("model", request) as server:
        inline = Inline(server, TABLE, charset="ascii")
        run(inline, COPIED + LIVE)
        inline.journal.values = [base64.b64decode(value) for value in stored["values"]]
        inline.journal.times = [time.time()] * len(stored["values"])
        inline.checkpoint = replace(checkpoint, identity=inline.checkpoint.identity)
        inline.restart()
        yield inline


def sent(inline):
    return [(record.value["k"], record.headers["tmq.repair"]) for record in inline.records]


def test_the_audit_goes_on_from_its_state_and_sums(resumed):
    with resumed.losing():
        resumed.sql(f"INSERT INTO b (ts, k, v) VALUES ({OLD + 2}, 'new', 8)")
    resumed.sweep()

    assert sent(resumed) == [("new", "missing")]
    assert (resumed.state.start, resumed.state.history) == (0, "copied")


def test_its_digests_tell_a_changed_row_from_those_that_kafka_has(resumed):
    with resumed.losing():
        resumed.sql(f"INSERT INTO b (ts, k, v, price) VALUES ({OLD}, 'l', 6, 4.41)")
    resumed.give_up("a", "b")
    resumed.repair_given_up()

    assert sent(resumed) == [("l", "different")]


def test_its_dead_letter_is_sent_when_the_setting_is_mended(resumed):
    resumed.configure()
    resumed.restart()
    resumed.repair_holes()

    assert (sent(resumed), resumed.holes) == ([("bad", "missing")], [])
