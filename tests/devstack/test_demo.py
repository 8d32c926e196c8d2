"""`tmq-bridge demo`, on a server that has a user's data."""

import os
import signal
import subprocess
from contextlib import nullcontext
from functools import partial

import pytest

from bridge.devstack import demo
from bridge.devstack.bridge_process import COMMAND, write_config
from bridge.devstack.process import LOOPBACK, free_port
from bridge.errors import StopError

STEPS = ["History", "New tables and a crash", "Tag changes", "Column changes", "Audit", "Repair", "Verify"]


def leftovers(tdengine, output):
    """The scratch database and its topics, if the server still has them."""
    database = output.split("scratch database ")[1].split(".")[0]
    catalog = tdengine.catalog()
    topics = catalog.system("ins_topics", ["topic_name"], db_name=database)
    return topics + catalog.system("ins_databases", ["name"], name=database)


@pytest.fixture
def in_process(monkeypatch, kafka, redis):
    """Saves the start of a broker, and keeps the demo from ignoring this process's signals."""
    monkeypatch.setattr(demo, "Kafka", lambda: nullcontext(kafka))
    monkeypatch.setattr(demo, "Redis", lambda: nullcontext(redis))
    monkeypatch.setattr(demo, "_ENDING_SIGNALS", ())


@pytest.mark.timeout(400)
def test_each_step_passes_with_a_users_configuration_and_leaves_the_users_things_alone(tdengine, tmp_path):
    database = tdengine.database()
    (tmp_path / "password").write_text("taosdata\n")
    config = {
        "name": "plant",
        "tdengine": {"url": tdengine.url, "password_file": "password", "create_topics": False},
        "mappings": [{"database": database}],
    }
    write_config(tmp_path / "bridge.yaml", config)
    nobody = f"{LOOPBACK}:{free_port()}"
    variables = {"TMQ_BRIDGE_KAFKA__BOOTSTRAP_SERVERS": nobody, "TMQ_BRIDGE_REDIS__URL": f"redis://{nobody}"}

    done = subprocess.run(
        [*COMMAND, "demo", "--config", "bridge.yaml", "--rows", "20000"],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert [line[8:].partition(":")[0] for line in done.stdout.splitlines() if line.startswith("ok")] == STEPS
    assert leftovers(tdengine, done.stdout) == []
    assert tdengine.catalog().system("ins_topics", ["topic_name"], db_name=database) == []


def test_a_failed_step_is_named_with_its_cause_and_the_database_is_removed(simulator, in_process, capsys):
    simulator.sim.max_topics = 1

    assert not demo.run_demo(simulator.settings(), 20_000, keep=False)

    output = capsys.readouterr().out
    assert "FAILED  History: the bridge stopped" in output and "Each step passed" not in output
    assert leftovers(simulator, output) == []


def test_a_refused_database_names_the_remedy(simulator, monkeypatch):
    refused = "CREATE DATABASE d VGROUPS 0"
    execute = demo.Admin.execute
    monkeypatch.setattr(demo.Admin, "execute", lambda admin, _: execute(admin, refused))

    with pytest.raises(StopError, match="a login that may create a database"):
        demo.run_demo(simulator.settings(), 20_000, keep=False)


def test_ctrl_c_removes_the_database(tdengine):
    variables = os.environ | {"TDENGINE_URL": tdengine.url, "PYTHONUNBUFFERED": "1"}
    # A suite that runs in the background would pass its ignoring of SIGINT on.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*COMMAND, "demo"], env=variables, stdout=subprocess.PIPE, text=True, preexec_fn=heed
    ) as running:
        output = next(line for line in running.stdout if "scratch database" in line)
        assert leftovers(tdengine, output)
        running.send_signal(signal.SIGINT)
        assert "Removed" in running.stdout.read()

    assert running.returncode != 0
    assert leftovers(tdengine, output) == []
