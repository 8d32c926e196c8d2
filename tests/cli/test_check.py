import json

from confluent_kafka.schema_registry import Schema

from bridge.kafka import feed
from tests.cli.site import await_state, found, nowhere


def test_a_new_site_passes_with_advice_and_nothing_is_created(site):
    outcome = site("check", "--json")
    assert outcome.json["ok"]
    assert found(outcome, "ok").keys() >= {
        ("tdengine", "connection"),
        ("kafka", "transactions"),
        ("kafka", "topic for checkpoints"),
        ("redis", "connection"),
        ("mapping m", "privileges"),
        ("mapping m", "schemas"),
        ("mapping m", "topic for rows"),
        ("mapping m", "checkpoints"),
    }
    warnings = found(outcome, "warning")
    untried = {("tdengine", "version")} if site.tdengine.catalog().dialect().needs_warning else set()
    assert warnings.keys() == {("configuration", "format"), ("tdengine", "WAL"), *untried}
    assert site.traces() == []

    site.tdengine.execute(warnings["tdengine", "WAL"].rpartition(": ")[2])
    site.configure({"format": "json"})
    assert f"0 failed, {len(untried)} warning" in site("check").out


def test_reports_disturb_no_running_bridge(site):
    site.write(1)
    bridge = site.run()
    await_state(bridge, "running")
    site.mirrored()
    rebalances = bridge.metric("tmq_bridge_rebalances_total")

    for command in (["check"], ["preview", "m"], ["offsets", "show"], ["status"]):
        site(*command)
    site.write(1)
    assert site.mirrored().exact
    assert bridge.metric("tmq_bridge_aborts_total") == 0
    assert bridge.metric("tmq_bridge_rebalances_total") == rebalances > 0


def test_each_service_that_is_down_is_named_with_its_key(terminal, tmp_path):
    config = {
        "name": "a",
        "tdengine": {"url": f"ws://root:hush1@{nowhere()}"},
        "kafka": {"bootstrap_servers": nowhere(), "sasl": {"user": "u", "password": "hush2"}},
        "redis": {"url": nowhere(), "password": "hush3"},
        "schema_registry": {"url": nowhere(), "user": "u", "password": "hush4"},
        "mappings": [{"tmq_topic": "t"}],
    }
    (path := tmp_path / "bridge.json").write_text(json.dumps(config))
    outcome = terminal("check", "--json", "-c", path, code=1)
    failures = found(outcome, "failed")
    assert [subject for subject, _ in failures] == ["tdengine", "kafka", "redis", "schema_registry"]
    assert all(f"`{subject}" in text for (subject, _), text in failures.items())
    assert "hush" not in outcome.out + outcome.err
    terminal("check", "--offline", "-c", path)


def test_a_wrong_password_is_told_from_an_outage(site):
    site.configure(tdengine=site.config["tdengine"] | {"password": "wrong"})
    assert "`tdengine.password`" in found(site("check", "--json", code=1), "failed")["tdengine", "connection"]


def test_each_wrong_mapping_gets_its_remedy(site):
    site.kafka.create_topic(f"{site.name}-compact", config={"cleanup.policy": "compact"})
    query = site.tdengine.topic(f"SELECT ts, voltage FROM {site.database}.meters")
    site.tdengine.execute(
        "CREATE STABLE mirage (ts TIMESTAMP, v INT) TAGS (g INT) VIRTUAL 1",
        f"CREATE TOPIC {site.database}_meta ONLY META AS STABLE meters",
    )
    cases = {
        "meta": ({"tmq_topic": f"{site.database}_meta"}, "is ONLY META and has no rows"),
        "virtual": ({"tmq_topic": site.tdengine.topic("STABLE mirage")}, "virtual supertable 'mirage'"),
        "missing": ({"tmq_topic": "nothing"}, "CREATE TOPIC"),
        "key": ({"key": ["colour"]}, "Choose from"),
        "compact": ({"kafka_topic": f"{site.name}-compact"}, "allow_compaction"),
        "replicas": ({"topic": {"replication_factor": 3}}, "replication factor"),
        "setting": ({"topic": {"config": {"retention.ms": "soon"}}}, "`topic.config`"),
        "own": ({"kafka_topic": f"tmq-bridge.{site.name}.checkpoints"}, "own state"),
        "none": ({"start": "none"}, "offsets set none"),
        "events": ({"meta_topic": "events"}, "WITH META"),
        "history": ({"tmq_topic": query, "start": "history"}, "without tbname"),
    }
    mappings = [{"name": name, "tmq_topic": site.topic} | keys for name, (keys, _) in cases.items()]
    mappings += [
        {"name": "query", "tmq_topic": query},
        {"name": "database", "tmq_topic": site.tdengine.topic(f"DATABASE {site.database}")},
    ]
    site.configure(mappings=mappings)

    outcome = site("check", "--json", code=1)
    failures = {subject: text for (subject, _), text in found(outcome, "failed").items()}
    assert failures.keys() == {f"mapping {name}" for name in cases}
    for name, (_, remedy) in cases.items():
        assert remedy in failures[f"mapping {name}"]
    assert "selects no tbname" in found(outcome, "warning")["mapping query", "TMQ topic"]
    assert "will be protected" in found(outcome, "ok")["mapping database", "protection"]
    assert "comes twice" in found(outcome, "warning")["configuration", "routes"]


def test_stored_state_is_checked(site):
    site("pause", "m")
    assert "tmq-bridge resume m" in found(site("check", "--json"), "warning")["mapping m", "checkpoints"]

    site.configure({"name": "renamed"}, kafka=site.config["kafka"] | {"create_topics": False})
    site.set_topic(f"tmq-bridge.{site.name}.checkpoints", "cleanup.policy", "delete")
    outcome = site("check", "--json", code=1)
    assert "No mapping owns those of m." in found(outcome, "warning")["kafka", "checkpoints"]
    assert "Set cleanup.policy=compact" in found(outcome, "failed")["kafka", "topic for checkpoints"]
    assert "--requirements" in found(outcome, "failed")["mapping renamed", "topic for rows"]


def test_the_registry_is_asked_and_left_as_it_was(site, registry):
    client, subject = registry.client(), f"{site.name}-value"
    site.configure(schema_registry={"url": registry.url})
    site("check")
    assert subject not in client.get_subjects()

    site.configure({"auto_register": False})
    assert "preview m --json" in found(site("check", "--json", code=1), "failed")["mapping m", "schemas"]
    (outline,) = site("preview", "m", "--json", "--rows", 0).json["schemas"]
    client.register_schema(subject, Schema(json.dumps(outline["schema"]), "AVRO"))
    site("check")

    client.set_compatibility(subject, "BACKWARD")
    site.configure({"auto_register": True, "record_name": "other.Reading"})
    site.configure({"columns": {"rename": {"location": "voltage", "voltage": "volts"}}})
    assert "would refuse" in found(site("check", "--json", code=1), "failed")["mapping m", "schemas"]
    assert client.get_versions(subject) == [1]

    site.configure(schema_registry={"url": registry.url + "/wrong"})
    assert "path" in found(site("check", "--json", code=1), "failed")["schema_registry", "connection"]


def test_a_star_that_lacks_a_new_column_is_told_until_the_topic_is_made_again(site):
    selects = {"star": "tbname, * FROM meters", "child": "* FROM d1", "named": "tbname, ts FROM meters"}
    topics = {name: site.tdengine.topic(f"SELECT {select}") for name, select in selects.items()}
    site.configure(mappings=[{"name": name, "tmq_topic": topic} for name, topic in topics.items()])

    def lacking():
        warnings = found(site("check", "--json"), "warning")
        return {subject: text for (subject, test), text in warnings.items() if test == "columns"}

    assert lacking() == {}
    site.tdengine.execute("ALTER STABLE meters ADD COLUMN extra INT", "ALTER STABLE meters ADD TAG more INT")
    warnings = lacking()
    assert warnings.keys() == {"mapping star", "mapping child"}
    assert "lacks 'extra', 'more', which" in warnings["mapping star"]
    assert "lacks 'extra', which" in warnings["mapping child"]

    star = topics["star"]
    site.tdengine.execute(f"DROP TOPIC {star}", f"CREATE TOPIC {star} AS SELECT {selects['star']}")
    assert lacking().keys() == {"mapping child"}


def test_mappings_on_one_database_are_compared(site):
    site.tdengine.execute("CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)")
    whole = {"name": "whole", "database": site.database}

    def warnings(*mappings):
        site.configure(mappings=list(mappings))
        told = found(site("check", "--json"), "warning")
        return {test: text for (subject, test), text in told.items() if subject == "mappings"}

    one, two = (
        {"name": f"g{g}", "tmq_topic": site.tdengine.topic(f"STABLE m WHERE g = {g}")} for g in (1, 2)
    )
    assert warnings(whole) == {}
    assert warnings(one, two).keys() == {"shared database"}
    assert warnings(one, whole | {"stables": {"exclude": "m"}}).keys() == {"shared database"}
    assert "rows of 'm', each to a Kafka topic of its own" in warnings(one, whole)["same rows"]
    assert (
        f"twice in '{site.database}.m'"
        in warnings(one | {"kafka_topic": f"{site.database}.m"}, whole)["same rows"]
    )


def test_the_slow_path_to_kafka_is_told(site, monkeypatch):
    monkeypatch.setattr(feed, "OBSTACLE", "it is missing")
    assert "it is missing" in found(site("check", "--offline", "--json"), "warning")["configuration", "speed"]
