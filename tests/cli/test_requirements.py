import json

from bridge.devstack.reader import Reader
from tests.cli.site import nowhere
from tests.support.waiting import eventually


def test_what_it_prints_is_enough_for_a_locked_down_kafka_and_redis(site, secured_kafka, certificates):
    user, client = site.name, certificates.client
    secured_kafka.create_user(user, "hush")
    site.kafka, site.reader = secured_kafka, Reader(secured_kafka.admin_properties, name=site.name)
    site.configure(
        {"audit": {"interval_s": 1}},
        kafka={
            "bootstrap_servers": secured_kafka.bootstrap_servers,
            "tls": {"ca_file": certificates.ca, "cert_file": client.certificate, "key_file": client.key},
            "sasl": {"mechanism": "scram-sha-512", "user": user, "password": "hush"},
            "create_topics": False,
        },
        redis=site.config["redis"] | {"user": user, "password": "hush"},
    )
    needs = site("check", "--requirements", "--json").json
    rights = [f"~{key}" for key in needs["redis_keys"]] + [f"+{name}" for name in needs["redis_commands"]]
    assert " ".join(rights) in site("check", "--requirements").out

    def complaints(result):
        findings = site("check", "--json", code=None).json["findings"]
        return {f["test"] for f in findings if f["result"] == result and "--requirements" in f["text"]}

    for topic in needs["topics"]:
        secured_kafka.create_topic(topic["name"], topic["partitions"] or 2, topic["config"])
    site.redis.execute_command("ACL", "SETUSER", user, "on", ">hush", *rights, "-eval")
    for acl in needs["acls"]:
        if acl["resource"] == "topic":
            secured_kafka.allow(user, "topic", acl["name"], "describe", "describe_configs")
    topics = {f"topic for {topic['holds']}" for topic in needs["topics"]}
    # The bridge mirrors without it.
    of_the_audit = {"topic for audit journal"}
    assert complaints("failed") >= {"connection", "transactions", "group", *(topics - of_the_audit)}
    assert complaints("warning") == of_the_audit

    site.redis.execute_command("ACL", "SETUSER", user, "+eval")
    for acl in needs["acls"]:
        operations = [name.replace("Configs", "_configs") for name in acl["operations"]]
        prefixed = acl["pattern"] == "prefixed"
        secured_kafka.allow(user, acl["resource"], acl["name"], *operations, prefixed=prefixed)
    assert complaints("warning") == set()
    site("check")
    site("pause", "m")
    site("resume", "m")
    site.write(2)
    bridge = site.run()
    assert site.mirrored().exact
    eventually(lambda: site("status", code=None).code == 0)
    eventually(lambda: [bool(v["audit"]["audited_until"]) for v in bridge.vgroups()] == [True] * 2)
    assert bridge.terminate() == 0
    refused = {entry["object"] for entry in site.redis.acl_log(1000) if entry["username"] == user}
    assert refused <= {"eval", "client|setinfo"}


def test_a_database_topic_needs_a_prefix(site):
    site.tdengine.execute(f"CREATE TABLE {site.database}.plain (ts TIMESTAMP, v INT)")
    topic = site.tdengine.topic(f"DATABASE {site.database}")
    site.configure({"tmq_topic": topic, "kafka_topic": "{name}.{database}.{stable}"})
    prefix = f"{site.name}.{site.database}."

    needs = site("check", "--requirements", "--json").json
    assert [t["name"] for t in needs["topics"] if t["holds"] == "rows"] == [
        f"{prefix}meters",
        f"{prefix}plain",
    ]
    (acl,) = [acl for acl in needs["acls"] if acl["name"].startswith(site.name)]
    assert (acl["name"], acl["pattern"]) == (prefix, "prefixed")
    assert "Create" in acl["operations"]


def test_it_needs_no_service(terminal, tmp_path):
    config = {
        "name": "a",
        "tdengine": {"url": nowhere()},
        "kafka": {"bootstrap_servers": nowhere(), "transactional_id_prefix": "ours", "group_id": "g"},
        "redis": {"url": nowhere()},
        "schema_registry": {"url": nowhere()},
        "mappings": [{"tmq_topic": "t"}, {"tmq_topic": "u", "kafka_topic": "{name}.{topic}"}],
    }
    (path := tmp_path / "bridge.json").write_text(json.dumps(config))
    for flags in ([], ["--offline"]):
        needs = terminal("check", "--requirements", "--json", *flags, "-c", path).json
        assert {(acl["name"], acl["pattern"]) for acl in needs["acls"]} == {
            ("tmq-bridge.a.checkpoints", "literal"),
            ("tmq-bridge.a.audit.t", "literal"),
            ("tmq-bridge.a.audit.u", "literal"),
            ("tmq-bridge.a.dead-letters", "literal"),
            ("t", "literal"),
            ("t.", "prefixed"),
            ("a.u", "literal"),
            ("g", "literal"),
            ("ours.", "prefixed"),
        }
        assert any("unreachable" in note for note in needs["notes"]) == (not flags)
