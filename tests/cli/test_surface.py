"""What every later release must keep. The fields of `--json` are pinned here too."""

import os
import subprocess
from dataclasses import fields

from bridge.devstack.bridge_process import COMMAND, BridgeProcess, command, write_config
from bridge.mirror.audit import AuditStatus
from bridge.mirror.holes import Hole
from bridge.mirror.past_repairs import PastRepair
from bridge.mirror.troubles import Trouble
from bridge.operations.checks import requirements
from bridge.operations.checks.findings import Finding
from bridge.operations.positions import show as positions
from bridge.operations.preview import dry_run
from bridge.operations.preview import records as preview
from bridge.status import states as status
from tests.cli.site import nowhere
from tests.cli.surface import PINNED, surface
from tests.support.waiting import eventually

JSON_FIELDS = {
    Finding: "subject test result text",
    positions.Positions: "mappings problems notes",
    positions.MappingPositions: "name vgroups",
    positions.VgroupPosition: "vgroup state offset kafka_offset redis_offset wal_begin wal_end",
    preview.Preview: "schemas records notes",
    preview.Record: "topic key headers value",
    dry_run.Outline: "kafka_topic record published schema",
    requirements.Requirements: (
        "topics acls redis_commands redis_keys notes tdengine_statements tdengine_grants"
    ),
    requirements.KafkaTopic: "name holds partitions replication_factor config",
    requirements.Acl: "resource name pattern operations",
    status.SiteState: "name ok replicas mappings problems",
    status.Replica: "owner version state config_error",
    status.MappingState: "name state reason advice vgroups unprotected troubles repairs wal_retention_s",
    Trouble: "kind reason vgroups replicas safety",
    PastRepair: "time vgroup cause rows",
    status.VgroupState: (
        "vgroup owner state reason offset lag rows_per_s wal_headroom_s wal_expired "
        "holes backfill incomplete audit backfill_left_s read_at"
    ),
    Hole: (
        "cause tables from_time to_time tags lacking sequence journal_from rows_per_s cursor rows share "
        "within outside stables to_topic described"
    ),
    AuditStatus: (
        "state reason audited_until overdue_s passed_at swept_at "
        "missing_rows different_rows surplus_rows unrepaired_rows"
    ),
}


def unreachable(folder):
    config = {
        "name": "a",
        "tdengine": {"url": nowhere()},
        "kafka": {"bootstrap_servers": nowhere()},
        "redis": {"url": nowhere()},
        "mappings": [{"tmq_topic": "m"}],
    }
    return write_config(folder / "bridge.yaml", config)


def test_commands_flags_keys_and_metrics():
    pinned, present = set(PINNED.read_text().splitlines()), set(surface())
    assert not pinned - present, "Users depend on these. Keep them."
    assert not present - pinned, "Each is a promise from now on. Run python -m tests.cli.surface"


def test_json_fields():
    assert {kind: " ".join(field.name for field in fields(kind)) for kind in JSON_FIELDS} == JSON_FIELDS


def test_exit_codes(tmp_path):
    config = unreachable(tmp_path)
    outcomes = [
        command(config, "check", "--offline"),
        command(config, "pause", "m"),
        command(config, "pause", "m", "n"),
        command(tmp_path / "missing.yaml", "run"),
    ]
    assert [outcome.returncode for outcome in outcomes] == [0, 1, 2, 2]
    assert all(outcome.stderr and "Traceback" not in outcome.stderr for outcome in outcomes[1:])


def test_routes(tmp_path):
    with BridgeProcess(unreachable(tmp_path)) as bridge:
        eventually(lambda: bridge.get("/readyz") == (200, "degraded\n"))
        routes = ("/healthz", "/metrics", "/status", "/", "/other")
        assert [bridge.get(route)[0] for route in routes] == [200, 200, 200, 200, 404]


def test_version_and_completion(terminal):
    assert terminal("--version").out.startswith("tmq-bridge 0.")
    typed = {"_TMQ_BRIDGE_COMPLETE": "complete_bash", "COMP_WORDS": "tmq-bridge offsets s", "COMP_CWORD": "2"}
    done = subprocess.run(COMMAND, env=os.environ | typed, capture_output=True, text=True, check=True)
    assert sorted(done.stdout.split()) == ["set", "show"]
