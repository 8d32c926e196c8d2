"""The demo's steps. Each changes a scratch database, and judges Kafka's records by what it wrote.

No step drops a table: TDengine 3.3.6 can crash when TMQ reads a dropped table's rows.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rich.console import Console

from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess, command
from bridge.devstack.meters import Meters
from bridge.devstack.reader import Reader

NAME = "demo"
MAPPING = "power"
METERS_TOPIC = f"{MAPPING}.meters"

_VALVES_TOPIC = f"{MAPPING}.valves"
_TABLES = 200
_ROUNDS = 100
_HISTORY_ROUNDS = 10
_ROUNDS_A_TAG = 20
_SKIPPED_ROWS = 25
_PATIENCE_S = 120

console = Console(highlight=False, markup=False, soft_wrap=True)


class StepError(Exception):
    """A step did not establish what it should."""


class Steps:
    """Each step returns what it has established, or raises.

    `meters` takes the bulk of the rows. `valves` has a few, whose records are compared one by one.
    """

    def __init__(self, admin: Admin, database: str, config: Path, reader: Reader, rows: int) -> None:
        self._sql = admin.execute
        self._config = config
        self._reader = reader
        self._rows_a_round = max(rows // (_TABLES * _ROUNDS), 1)
        self._meters = Meters(database, _TABLES)
        self._valves, self._valve = f"{database}.valves", f"{database}.v1"
        self._valve_records: list[dict[str, Any]] = []
        """What each record of `valves` must hold, in order."""
        self._started: BridgeProcess | None = None

    def in_order(self) -> dict[str, Callable[[], str]]:
        return {
            "History": self._history,
            "New tables and a crash": self._crash,
            "Tag changes": self._tag_changes,
            "Column changes": self._column_changes,
            "Audit": self._audit,
            "Repair": self._repair,
            "Verify": self._verify,
        }

    @property
    def metrics_url(self) -> str:
        return f"http://127.0.0.1:{self._started.port}/metrics" if self._started else "none"

    def close(self) -> None:
        if self._started is not None:
            self._started.kill()

    def _history(self) -> str:
        self._meters.create(self._sql)
        for _ in range(_HISTORY_ROUNDS):
            self._meters.write(self._sql, self._rows_a_round)
        self._started = BridgeProcess(self._config)
        self._judge_meters()
        records = self._reader.read(METERS_TOPIC)
        copied = sum("tmq.backfill" in record.headers for record in records)
        _expect(copied, self._meters.written, "copied rows")
        return (
            f"{copied:,} rows that were stored before the bridge started came once each. One of them:\n"
            f"        {json.dumps(records[0].value)}"
        )

    def _crash(self) -> str:
        for round_ in range(_HISTORY_ROUNDS, _ROUNDS):
            self._meters.write(self._sql, self._rows_a_round, range(_TABLES))
            self._meters.add(self._sql)
            if round_ % _ROUNDS_A_TAG == 0:
                self._meters.set_tag(self._sql, round_)
            if round_ == _ROUNDS // 2:
                self._bridge.restart()
            # Spreads the writes, so that the bridge is killed while it is mirroring.
            time.sleep(0.05)
        return (
            f"{_ROUNDS - _HISTORY_ROUNDS} tables were created, {len(self._meters.retagged)} tags were set, "
            f"and the bridge was killed with SIGKILL.\n        {self._judge_meters()}"
        )

    def _tag_changes(self) -> str:
        self._sql(f"CREATE STABLE {self._valves} (ts TIMESTAMP, flow INT, note VARCHAR(4)) TAGS (hall INT)")
        self._sql(f"CREATE TABLE {self._valve} USING {self._valves} TAGS (1)")
        self._mirror_valve({"flow": 10, "note": "open"}, hall=1)
        for hall in (2, 3):
            # TMQ can hide the rows that a table gets around a change of its tag.
            self._sql(f"ALTER TABLE {self._valve} SET TAG hall = {hall}")
            self._mirror_valve({"flow": 10 * hall, "note": "open"}, hall=hall)
        return "each row after a SET TAG came once, with the tag's new value."

    def _column_changes(self) -> str:
        self._sql(f"ALTER STABLE {self._valves} ADD COLUMN pressure DOUBLE")
        self._mirror_valve({"flow": 40, "note": "shut", "pressure": 1.5}, hall=3)
        self._sql(f"ALTER STABLE {self._valves} MODIFY COLUMN note VARCHAR(20)")
        self._mirror_valve({"flow": 50, "note": "half open", "pressure": 2.5}, hall=3)
        self._sql(f"ALTER STABLE {self._valves} DROP COLUMN flow")
        self._sql(f"ALTER STABLE {self._valves} ADD TAG line INT")
        self._sql(f"ALTER TABLE {self._valve} SET TAG line = 7")
        self._mirror_valve({"note": "open", "pressure": 3.5}, flow=None, hall=3, line=7)
        return "the records followed an added, a widened and a dropped column, and an added tag."

    def _audit(self) -> str:
        # The first sweep to end may have begun before the last rows were written.
        self._await_sweep()
        self._await_sweep()
        for kind in ("missing", "different", "surplus"):
            found = self._bridge.metric(f"tmq_bridge_audit_{kind}_rows_total")
            _expect(found, 0, f"rows that the audit calls {kind}")
        return "it swept each vgroup, and found no row missing, different or surplus."

    def _repair(self) -> str:
        self._bridge.terminate()
        for number in range(_SKIPPED_ROWS):
            self._write_valve({"note": "missed", "pressure": number / 4}, hall=3, line=7)
        self._command("offsets", "set", MAPPING, "latest", "--yes")
        _expect(self._report("--wait", "0")["missing"], _SKIPPED_ROWS, "rows that `verify` calls missing")
        self._bridge.restart()
        self._await(lambda: self._status().get("state") == "running", "The bridge did not start again")
        self._command("verify", MAPPING, "--repair")
        self._judge_valves()
        return f"{_SKIPPED_ROWS} rows were skipped on purpose. `verify` found them, and `--repair` sent each."

    def _verify(self) -> str:
        report = self._report()
        retagged = {*self._meters.retagged, "v1"}
        for finding in report["findings"]:
            # A record keeps the tags that its table had when it was sent.
            if finding["kind"] != "tags_differ" or {each["table"] for each in finding["tables"]} - retagged:
                raise StepError(f"{finding['rows']:,} rows are {finding['kind']}: {finding['examples']}")
        _expect(report["unreadable"], 0, "unreadable records")
        same, earlier = report["verified"], report["not_judged"].get("tags_differ", 0)
        _expect(same + earlier, self._meters.written + len(self._valve_records), "compared rows")
        self._judge_meters()
        return (
            f"{same:,} stored rows equal their records in Kafka, value by value. "
            f"The other {earlier:,} differ only in a tag that was set later."
        )

    def _judge_meters(self) -> str:
        self._await_records(METERS_TOPIC, self._meters.written)
        verdict = self._meters.judge(self._reader.stream(METERS_TOPIC))
        if not verdict.exact:
            raise StepError(str(verdict))
        return str(verdict)

    def _mirror_valve(self, columns: dict[str, Any], **others: Any) -> None:
        self._write_valve(columns, **others)
        self._judge_valves()

    def _write_valve(self, columns: dict[str, Any], **others: Any) -> None:
        """`others` are the further fields that the row's record must have."""
        row = {"ts": Meters.first_ms + len(self._valve_records)} | columns
        self._sql(f"INSERT INTO {self._valve} ({', '.join(row)}) VALUES {tuple(row.values())}")
        self._valve_records.append(row | others)

    def _judge_valves(self) -> None:
        self._await_records(_VALVES_TOPIC, len(self._valve_records))
        values = sorted((record.value for record in self._reader.read(_VALVES_TOPIC)), key=lambda v: v["ts"])
        _expect(len(values), len(self._valve_records), f"records in {_VALVES_TOPIC}")
        for value, wanted in zip(values, self._valve_records, strict=True):
            _expect({name: value.get(name) for name in wanted}, wanted, "a record")

    def _await_sweep(self) -> None:
        since = time.time()

        def has_swept() -> bool:
            times = [(vgroup["audit"] or {}).get("swept_at") or 0 for vgroup in self._bridge.vgroups()]
            return bool(times) and min(times) > since

        self._await(has_swept, "The audit did not finish a sweep")

    def _await_records(self, topic: str, count: int) -> None:
        self._await(
            lambda: sum(1 for _ in self._reader.messages(topic, settled=False)) >= count,
            f"{topic} did not get its {count:,} records",
        )

    def _await(self, ready: Callable[[], bool], otherwise: str) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while not ready():
            status = self._status()
            if status.get("state") == "stopped":
                raise StepError(f"the bridge stopped. {status['reason']}")
            if not self._bridge.process.running or time.monotonic() > deadline:
                raise StepError(f"{otherwise}. {self._bridge.process.failure('gave no more')}")
            time.sleep(0.2)

    def _status(self) -> dict[str, Any]:
        """Empty while the bridge starts."""
        return dict(self._bridge.mappings().get(MAPPING, {}))

    def _command(self, *arguments: str) -> None:
        done = command(self._config, *arguments)
        if done.returncode:
            raise StepError(f"`{' '.join(arguments)}` exited {done.returncode}.\n{done.stdout}{done.stderr}")

    def _report(self, *options: str) -> Any:
        done = command(self._config, "verify", MAPPING, "--json", *options)
        if not done.stdout:
            raise StepError(f"`verify` gave no report. {done.stderr}")
        return json.loads(done.stdout)

    @property
    def _bridge(self) -> BridgeProcess:
        assert self._started is not None, "the first step starts it"
        return self._started


def _expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise StepError(f"{what}: expected {wanted}, and found {found}")
