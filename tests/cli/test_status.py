import json
import signal
import subprocess

from bridge.devstack.bridge_process import COMMAND
from tests.cli.site import await_state, nowhere
from tests.support.waiting import eventually


def vgroups(outcome):
    (mapping,) = outcome.json["mappings"]
    return mapping["vgroups"]


def test_it_shows_each_replica_and_follows_a_pause(site):
    site.write(3)
    bridges = [site.run(), site.run()]
    eventually(lambda: [[v["state"] for v in bridge.vgroups()] for bridge in bridges] == [["running"]] * 2)
    site.mirrored()
    watcher = subprocess.Popen(
        [*COMMAND, "status", "--watch", "--json", "-c", site.path],
        stdout=subprocess.PIPE,
        text=True,
        # A shell's background job passes on that Ctrl-C is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    site.enter_context(watcher)
    site.callback(watcher.kill)
    looks = (json.loads(line)["mappings"][0] for line in watcher.stdout)

    shown = next(look for look in looks if look["state"] == "running")["vgroups"]
    assert {v["owner"].rpartition("/")[2] for v in shown} == {str(bridge.process.pid) for bridge in bridges}
    assert "2 replicas" in site("status").out
    site("pause", "m")
    paused = next(look for look in looks if look["state"] == "paused")
    assert {v["vgroup"]: v["offset"] for v in paused["vgroups"]} == site.positions()
    assert "ALTER DATABASE" in paused["advice"]
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait(60) == 0


def test_with_no_bridge_it_tells_lag_and_time_left_and_creates_nothing(site):
    first = site("status", code=1).out
    assert "no bridge reports" in first
    assert first.count("unowned") == 2
    assert site.traces() == []

    site("offsets", "set", "m", "latest", "--yes")
    for _ in range(10):
        site.write(1)
    shown = vgroups(site("status", "--json", code=1))
    assert {v["vgroup"]: v["offset"] for v in shown} == site.positions()
    assert all(v["lag"] >= 10 and 3000 < v["wal_headroom_s"] < 3600 for v in shown)


def test_it_tells_what_it_can_with_one_service_down(site):
    site("pause", "m")
    positions, healthy = site.positions(), dict(site.config)
    for section, down in (
        ("redis", {"url": f"redis://{nowhere()}"}),
        ("tdengine", {"url": nowhere()}),
        ("kafka", {"bootstrap_servers": nowhere()}),
    ):
        site.configure(**healthy | {section: down})
        outcome = site("status", "--json", code=1)
        assert {v["vgroup"]: (v["offset"], v["state"]) for v in vgroups(outcome)} == {
            vgroup: (offset, "paused") for vgroup, offset in positions.items()
        }
        (problem,) = outcome.json["problems"]
        assert problem.lower().startswith(section)


def test_it_shows_a_refused_configuration_and_a_missing_topic_as_text(site, tmp_path):
    bridge = site.run()
    await_state(bridge, "running")
    site.configure(mappings=[*site.config["mappings"], {"name": "n", "tmq_topic": "[bold]:smile:"}])
    eventually(lambda: "n is stopped: The TMQ topic '[bold]:smile:'" in site("status", code=None).out)
    site("status", "m")

    good = site.path.rename(tmp_path / "good.yaml")
    site.configure({"on_gpa": "skip"})
    site.path = good
    eventually(lambda: "Did you mean `on_gap`?" in site("status", "m", code=None).out)
    site("status", "m", code=1)
