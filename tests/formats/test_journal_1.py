"""Format 1 of the audit's journal. The file in `journal_1/` never changes, and later releases read it."""

import base64
import json
import time
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from bridge.kafka.journal_format import Flag, record_of
from tests.audit.inline import Inline
from tests.audit.plant import OLD
from tests.support.tdengine import open_tdengine

TABLE = (
    "CREATE STABLE m (ts TIMESTAMP, k VARCHAR(4) PRIMARY KEY, v INT, x DOUBLE, note NCHAR(4)) TAGS (g INT)"
)
BEFORE = [f"INSERT INTO a USING m TAGS (1) VALUES ({OLD}, 'k', 1, 0.5, 'old')"]
AUDITED = [
    f"INSERT INTO a VALUES ({OLD + 1}, 'k', 2, -1.25, '温') ({OLD + 2}, 'k', 3, NULL, NULL)",
    f"INSERT INTO a (ts, k, v) VALUES ({OLD + 1}, 'k', 4)",
    f"INSERT INTO b USING m TAGS (2) VALUES ({OLD}, 'k', 5, 2.5, '') ({OLD}, 'l', 6, 3.5, 'x')",
    f"DELETE FROM a WHERE ts >= {OLD + 2}",
]


def run(inline, statements):
    inline.sql(*statements)
    for table in inline.server.sim.database(inline.database).tables.values():
        table.created_ms = OLD


@pytest.fixture
def resumed(request, monkeypatch):
    monkeypatch.setattr("bridge.audit.auditor._scope", lambda _: 0)
    stored = json.loads((Path(__file__).parent / "journal_1" / "journal.json").read_text())
    with open_tdengine("model", request) as server:
        inline = Inline(server, TABLE)
        run(inline, BEFORE + AUDITED)
        inline.skip()
        inline.journal.values = [base64.b64decode(value) for value in stored["values"]]
        inline.journal.times = [time.time()] * len(stored["values"])
        inline.checkpoint = replace(inline.checkpoint, offset=stored["offset"])
        inline.restart()
        yield inline


def test_the_audit_goes_on_from_its_floors_digests_corrections_and_counts(resumed):
    with resumed.losing():
        resumed.sql(f"INSERT INTO b VALUES ({OLD}, 'm', 7, 0, '')")
    resumed.sweep()

    assert [(record.value["k"], record.headers["tmq.repair"]) for record in resumed.records] == [
        ("m", "missing")
    ]
    assert resumed.state.missing_rows == 2


@pytest.mark.parametrize(("named_before", "tables"), [(["c"], ("a", "c")), (["*"], ())])
def test_the_rows_that_its_state_knew_to_be_lacking_become_holes_once(resumed, named_before, tables):
    values = resumed.journal.values
    records = [record_of(resumed.vgroup, at, 0, value) for at, value in enumerate(values)]
    *_, record = (record for record in records if record.flags & Flag.NOTE)
    note = json.loads(zlib.decompress(record.body))
    note["state"] |= {"unrepaired": {"b": 2}, "unaccounted": {"a": 3}, "named_before": named_before}
    head = values[record.offset].removesuffix(record.body)
    values[record.offset] = head + zlib.compress(json.dumps(note).encode())

    for _ in range(2):
        resumed.restart()
        resumed.open_audit()
        assert resumed.holes == [("audit", ("b",), 2), ("unverified", tables, 3)]
