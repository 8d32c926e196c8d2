"""A Kafka that allows only what `check --requirements` asks for."""

from contextlib import closing

from bridge.devstack.bridge_process import write_config
from tests.verify.mirror import Mirror


def test_only_a_mapping_with_dead_letters_needs_their_topic(
    name, tmp_path, tdengine, secured_kafka, certificates, redis
):
    with closing(Mirror(name, tmp_path, tdengine, secured_kafka, redis)) as mirror:
        mirror.config["kafka"] = {"bootstrap_servers": secured_kafka.admin_properties["bootstrap.servers"]}
        mirror.meters()
        mirror.write(range(3))
        mirror.carry(3)

        secured_kafka.create_user(name, "hush")
        secured_kafka.allow(name, "group", f"tmq-bridge.{name}", "describe")
        for topic in (mirror.kafka_topic, f"tmq-bridge.{name}.schemas"):
            secured_kafka.allow(name, "topic", topic, "read")
        client = certificates.client
        mirror.config["kafka"] = {
            "bootstrap_servers": secured_kafka.bootstrap_servers,
            "tls": {"ca_file": certificates.ca, "cert_file": client.certificate, "key_file": client.key},
            "sasl": {"mechanism": "scram-sha-512", "user": name, "password": "hush"},
        }
        write_config(mirror.path, mirror.config)
        mirror.shows(verified=3)

        mirror.config["mappings"][0]["on_bad_row"] = "dead_letter"
        write_config(mirror.path, mirror.config)
        refused = mirror.run()
        assert refused.returncode == 1
        assert f"tmq-bridge.{name}.dead-letters" in refused.stderr and "--requirements" in refused.stderr
