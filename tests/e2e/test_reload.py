"""A configuration that changes under a running bridge."""

import json
import socket

from bridge.devstack.bridge_process import command, write_config
from tests.support.waiting import eventually


def mount(folder, generation, files):
    """As the kubelet updates a ConfigMap: a new hidden folder, and one symlink swapped."""
    (folder / f"..{generation}").mkdir(parents=True)
    for name, content in files.items():
        (folder / f"..{generation}" / name).write_text(json.dumps(content))
    (folder / "..data_tmp").symlink_to(f"..{generation}")
    (folder / "..data_tmp").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")


def test_mappings_are_added_changed_and_removed_while_another_runs_on(site):
    steady = site.feed("steady")
    bridge = site.start()
    steady.flows()

    added = steady.also("added")
    site.reload(bridge)
    added.flows()

    added.mapping["source_header"] = False
    site.reload(bridge)
    bridge.logs("resumes at")
    added.flows()
    assert [bool(record.headers) for record in site.read(added.topic)] == [True] * 40 + [False] * 20

    site.config["mappings"].remove(added.mapping)
    site.reload(bridge)
    eventually(lambda: list(bridge.mappings()) == ["steady"])
    steady.flows()
    assert added.verdict().lost == 20

    write_config(site.path, site.config | {"mapings": []})
    eventually(lambda: "Did you mean `mappings`?" in (bridge.status()["config_error"] or ""))
    assert bridge.get("/readyz") == (200, "degraded\n")
    eventually(lambda: "tmq_bridge_config_valid" in bridge.get("/metrics")[1])
    assert bridge.metric("tmq_bridge_config_valid") == 0
    steady.flows()

    # With no signal.
    site.config["mappings"].append(added.mapping)
    site.save()
    added.flows()
    eventually(lambda: bridge.metric("tmq_bridge_config_valid") == 1)

    lines = [
        line for line in bridge.output.splitlines() if " steady" in line and "TDengine is 3." not in line
    ]
    assert [any(word in line for word in ("reads", "has vgroups", "starts")) for line in lines] == [True] * 3


def test_a_sidecar_waits_for_its_config_map_and_follows_it(site, tmp_path):
    folder = tmp_path / "mounted"
    first = site.feed("first")
    second = first.also("second")
    services = {key: value for key, value in site.config.items() if key != "mappings"}
    mount(folder, 1, {"bridge.yaml": services, "mappings.yaml": {"mappings": [{"tmq_topc": "t"}]}})

    refused = command(folder, "run")
    assert refused.returncode == 2 and "Traceback" not in refused.stderr
    assert "mappings.yaml: mappings[0].tmq_topc: unknown key. Did you mean `tmq_topic`?" in refused.stderr

    bridge = site.start("--wait-for-config", path=folder, env={"TMQ_BRIDGE_LOG__FORMAT": "json"})
    eventually(lambda: bridge.get("/readyz") == (503, "stopped\n"))
    assert bridge.get("/healthz")[0] == 200
    assert "tmq_topc" in bridge.status()["config_error"]
    assert json.loads(bridge.output.splitlines()[0])["level"] == "error"

    mount(folder, 2, {"bridge.yaml": services, "mappings.yaml": {"mappings": [first.mapping]}})
    first.flows()
    mount(folder, 3, {"bridge.yaml": services, "mappings.yaml": {"mappings": site.config["mappings"]}})
    second.flows()
    assert bridge.terminate() == 0


def test_a_busy_port_ends_a_start_but_not_a_sidecar(site):
    feed = site.feed()
    with socket.create_server(("127.0.0.1", 0)) as other:
        env = {"TMQ_BRIDGE_HTTP__PORT": str(port := other.getsockname()[1])}
        plain = site.start(env=env)
        assert plain.process.wait(60) == 1
        assert "`http.port`" in plain.output

        sidecar = site.start("--wait-for-config", env=env)
        feed.flows()

    # Its probes must find it once the port is free.
    sidecar.port = port
    eventually(lambda: sidecar.get("/healthz")[0] == 200)


def test_a_database_is_dropped_beside_a_running_bridge_as_the_manual_says(site):
    other = site.feed("other")
    database = site.tdengine.database()
    site.tdengine.execute("CREATE TABLE t (ts TIMESTAMP, v INT)", "INSERT INTO t VALUES (now, 1)")
    mapping = site.map("m", None, database=database)
    bridge = site.start()
    site.records(1, mapping["kafka_topic"])

    site.config["mappings"].remove(mapping)
    site.reload(bridge)
    eventually(lambda: command(site.path, "remove", "m", "--yes").returncode == 0)
    site.tdengine.execute(f"DROP DATABASE {database}")

    other.flows()
    site.tdengine.database(name=database)
    site.tdengine.execute("CREATE TABLE t (ts TIMESTAMP, v INT)", "INSERT INTO t VALUES (now, 2)")
    site.config["mappings"].append(mapping)
    site.reload(bridge)
    assert [record.value["v"] for record in site.records(2, mapping["kafka_topic"])] == [1, 2]
