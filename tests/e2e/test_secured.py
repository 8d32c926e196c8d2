"""Secured services, with the privileges that docs/security.md lists and no more."""

import json
import re
import secrets
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from bridge.devstack.bridge_process import command
from bridge.devstack.reader import Reader
from bridge.devstack.simulator import Model, Simulator
from testbed.certificates import Certificates
from tests.e2e.http_servers import login_gate, serving
from tests.support.tdengine import REAL_URL, TDengine
from tests.support.waiting import eventually

# The first of these waits for four more servers to start.
pytestmark = pytest.mark.timeout(400)


def documented_redis_rights(site):
    text = (Path(__file__).parents[2] / "docs" / "security.md").read_text()
    return re.search(r"ACL SETUSER bridge on >PASSWORD([^`]*)", text)[1].replace("plant-a", site).split()


def audit_rights(site):
    """Without these the mapping runs unaudited."""
    return [("topic", f"{site}-journal", right) for right in ("read", "write", "describe_configs")]


def kafka_rights(site):
    on_state = ("read", "write", "describe_configs")
    return [
        *(("topic", f"{site}-{topic}", right) for topic in ("state", "schemas") for right in on_state),
        ("topic", f"{site}-rows", "write"),
        ("topic", f"{site}-rows", "describe_configs"),
        ("transactional_id", f"{site}-txn.", "write"),
    ]


class Secrets:
    def __init__(self, folder):
        self._folder = folder
        self._made = []

    def new(self):
        """With the characters that URLs, YAML and shells take for their own."""
        self._made.append(f"S{secrets.token_hex(6)}@:/#%&'x")
        return self._made[-1]

    def file(self, secret):
        path = self._folder / secrets.token_hex(4)
        path.write_text(secret + "\n")
        return path

    def are_not_in(self, text):
        assert [secret for secret in self._made if secret[:13] in text] == []


class SecuredSite:
    """Every service has TLS with client certificates, and a login whose password is in a file."""

    def __init__(self, site, vault, certificates, kafka, redis):
        self.site, self.vault, self.kafka = site, vault, kafka
        client, name, server = certificates.client, site.name, site.tdengine.server
        self.tls = tls = {"ca_file": certificates.ca, "cert_file": client.certificate, "key_file": client.key}
        for topic in ("state", "schemas"):
            kafka.create_topic(f"{name}-{topic}", config={"cleanup.policy": "compact"})
        for topic in ("rows", "journal"):
            kafka.create_topic(f"{name}-{topic}")
        redis.client().execute_command(
            "ACL SETUSER", name, "on", f">{(key := vault.new())}", *documented_redis_rights(name)
        )
        site.redis = redis
        site.reader = Reader(kafka.admin_properties, schemas_topic=f"{name}-schemas")
        site.config |= {
            "log": {"level": "debug"},
            "tdengine": {
                "url": f"{server.url}?token={quote(server.token, safe='')}",
                "user": server.account.user,
                "password_file": vault.file(server.account.password),
                "tls": tls,
            },
            "kafka": {
                "bootstrap_servers": kafka.bootstrap_servers,
                "tls": tls,
                "sasl": self.kafka_user(kafka_rights(name) + audit_rights(name)),
                "create_topics": False,
                "checkpoint_topic": f"{name}-state",
                "schemas_topic": f"{name}-schemas",
                "group_id": f"{name}-group",
                "transactional_id_prefix": f"{name}-txn",
            },
            "redis": {"url": redis.url, "user": name, "password_file": vault.file(key), "tls": tls},
        }
        self.feed = site.feed(kafka_topic=f"{name}-rows", audit={"journal_topic": f"{name}-journal"})

    def kafka_user(self, rights):
        user, password = secrets.token_hex(6), self.vault.new()
        self.kafka.create_user(user, password)
        self.allow(user, rights)
        return {"mechanism": "scram-sha-512", "user": user, "password_file": self.vault.file(password)}

    def allow(self, user, rights):
        for resource, name, operation in rights:
            self.kafka.allow(user, resource, name, operation, prefixed=name.endswith("."))

    def tries(self, bridge, section, changes, state, saying):
        """Runs with some keys of a section changed, until the mapping has this state, and returns why."""
        good = self.site.config[section]
        self.site.config[section] = good | changes
        self.site.reload(bridge)
        self.site.config[section] = good
        reason = bridge.reaches(state, saying=saying)["reason"]
        self.vault.are_not_in(json.dumps(bridge.status()) + bridge.get("/metrics")[1])
        return reason


@pytest.fixture
def secured(simulated_site, tmp_path, certificates, secured_kafka, secured_redis):
    vault, model = Secrets(tmp_path), Model()
    login = {"user": "bridge", "password": vault.new(), "token": vault.new()}
    with (
        Simulator(model, tls=certificates.server_context(), **login) as server,
        closing(TDengine(server.url, model, server)) as simulated_site.tdengine,
    ):
        yield SecuredSite(simulated_site, vault, certificates, secured_kafka, secured_redis)
    for bridge in simulated_site.bridges:
        vault.are_not_in(bridge.output)


def test_every_login_works_with_the_least_privileges(secured, secured_registry):
    site, feed, kafka = secured.site, secured.feed, secured.kafka
    bridge = site.start()
    feed.flows()
    feed.redis_catches_up()
    bridge.reaches("running")
    eventually(lambda: {vgroup["audit"]["state"] for vgroup in bridge.vgroups()} == {"running"})
    # Only `check` insists on these, as long as no row is bad.
    kafka.create_topic(site.dead_letter_topic)
    letters = [("topic", site.dead_letter_topic, right) for right in ("write", "describe_configs")]
    secured.allow(
        site.config["kafka"]["sasl"]["user"], [("group", f"{site.name}-group", "describe"), *letters]
    )
    for arguments in (("check",), ("check", "--json"), ("status", "--json"), ("pause", "m"), ("resume", "m")):
        secured.vault.are_not_in(site.command(*arguments))
    feed.flows()

    def mirrors_with(**changes):
        resumes = bridge.output.count("resumes at")
        site.config["kafka"] |= changes
        site.reload(bridge)
        eventually(lambda: bridge.output.count("resumes at") > resumes)
        feed.flows()

    mirrors_with(sasl=site.config["kafka"]["sasl"] | {"mechanism": "SCRAM-SHA-256"})
    mirrors_with(sasl={"mechanism": "plain", "user": "admin", "password": kafka.plain_users["admin"]})
    secured.allow("CN=client", kafka_rights(site.name))
    site.config["schema_registry"] = {"url": secured_registry.url, "tls": secured.tls}
    site.reader = Reader(
        kafka.admin_properties, secured_registry.client(), schemas_topic=f"{site.name}-schemas"
    )
    mirrors_with(sasl=None, bootstrap_servers=kafka.tls_bootstrap_servers)

    assert secured_registry.client().get_versions(f"{feed.topic}-value") == [1]
    assert bridge.terminate() == 0
    assert kafka.plain_users["admin"] not in bridge.output
    assert [
        entry["object"] for entry in site.redis.client().acl_log() if entry["username"] == site.name
    ] == []


def test_rotated_password_files_need_no_restart(secured):
    site, server = secured.site, secured.site.tdengine.server
    bridge = site.start()
    secured.feed.flows()

    def rotated(login):
        login["password_file"].write_text(password := secured.vault.new())
        return password

    sasl, redis = site.config["kafka"]["sasl"], site.redis.client()
    secured.kafka.create_user(sasl["user"], rotated(sasl))
    redis.execute_command("ACL SETUSER", site.name, "resetpass", f">{rotated(site.config['redis'])}")
    redis.client_kill_filter(user=site.name)
    server.account.password = rotated(site.config["tdengine"])
    # This also ends the worker, and so its producer.
    server.disconnect()

    secured.feed.flows()
    secured.feed.redis_catches_up()
    bridge.reaches("running")
    assert "is reloaded" not in bridge.output


def test_each_kafka_privilege_is_needed_and_its_lack_is_named(secured):
    site, rights = secured.site, kafka_rights(secured.site.name)
    bridge = site.start()
    secured.feed.flows()
    mappings, site.config["mappings"] = site.config["mappings"], []
    site.save()
    bridge.restart()
    secured.feed.write()
    site.config["mappings"] = mappings

    for lacking in rights:
        sasl = secured.kafka_user([right for right in rights if right != lacking])
        # A new record name, so that there is a schema to write.
        secured.feed.mapping["record_name"] = f"r{sasl['user']}"
        reason = secured.tries(bridge, "kafka", {"sasl": sasl}, "stopped", "check --requirements")
        assert lacking[1] in reason, lacking

    assert secured.feed.verdict().lost == 20
    secured.feed.mapping["kafka_topic"] += "-not-made"
    unmade = [("topic", secured.feed.topic, right) for right in ("write", "describe_configs")]
    secured.allow(site.config["kafka"]["sasl"]["user"], unmade)
    secured.tries(bridge, "kafka", {}, "stopped", "`kafka.create_topics` is off")


def test_a_lacking_right_on_the_journal_is_named_and_holds_up_no_row(secured):
    site, rights = secured.site, audit_rights(secured.site.name)
    bridge = site.start()
    secured.feed.flows()

    def complaint():
        return next(filter(None, (vgroup["audit"]["reason"] for vgroup in bridge.vgroups())), None)

    for lacking in rights:
        granted = kafka_rights(site.name) + [right for right in rights if right != lacking]
        resumes = bridge.output.count("resumes at")
        site.config["kafka"]["sasl"] = secured.kafka_user(granted)
        site.reload(bridge)
        eventually(lambda resumes=resumes: bridge.output.count("resumes at") > resumes)
        secured.feed.flows()
        eventually(lambda: re.search(f"{site.name}-journal.*check --requirements", complaint() or ""))


def test_a_wrong_secret_or_certificate_is_told_from_an_outage(secured, registry, secured_registry, tmp_path):
    site, vault = secured.site, secured.vault
    wrong = {"password_file": vault.file(vault.new())}
    (tmp_path / "other").mkdir()
    distrustful = {"tls": secured.tls | {"ca_file": Certificates(tmp_path / "other").ca}}
    anonymous = {"tls": {"ca_file": secured.tls["ca_file"]}}
    sasl = site.config["kafka"]["sasl"]
    bridge = site.start()
    secured.feed.flows()

    for section, changes, state, remedy in (
        ("tdengine", wrong, "stopped", "`tdengine.password_file`"),
        ("tdengine", {"token": vault.new()}, "stopped", "`tdengine.token`"),
        ("tdengine", distrustful, "stopped", "`tdengine.tls.ca_file`"),
        ("kafka", {"sasl": sasl | wrong}, "stopped", "`kafka.sasl`"),
        ("kafka", {"sasl": sasl | wrong | {"mechanism": "plain"}}, "stopped", "`kafka.sasl`"),
        ("kafka", distrustful, "stopped", "`kafka.tls`"),
        ("kafka", anonymous, "stopped", "`kafka.tls`"),
        ("redis", wrong, "degraded", "`redis.password_file`"),
        ("redis", distrustful, "degraded", "`redis.tls`"),
        ("redis", anonymous, "degraded", "`redis.tls`"),
    ):
        secured.tries(bridge, section, changes, state, remedy)

    site.config["schema_registry"] = {"url": secured_registry.url}
    # A bridge that lacks only Redis still mirrors, so it must be gone before the rows come.
    bridge.kill()
    secured.feed.write()
    bridge = site.start()
    for changes in (distrustful, anonymous):
        secured.tries(bridge, "schema_registry", changes, "stopped", "`schema_registry.tls`")

    with serving(login_gate(registry.port, "bridge", password := vault.new())) as url:
        login = {"url": url + urlsplit(registry.url).path, "user": "bridge"}
        site.config["schema_registry"] = login | {"password_file": vault.file(password)}
        secured.tries(bridge, "schema_registry", wrong, "stopped", "`schema_registry.user`")
        refused = command(site.path, "check")
        assert refused.returncode == 1
        vault.are_not_in(refused.stdout + refused.stderr)

        site.reader = Reader(secured.kafka.admin_properties, registry.client(), None, f"{site.name}-schemas")
        site.reload(bridge)
        secured.feed.flows()


def test_a_tdengine_user_of_its_own(site, tmp_path):
    """The simulator has one login and no privileges, so only a real server is asked for less."""
    feed, password = site.feed(), f"P-{secrets.token_hex(6)}a1"
    site.config["tdengine"] |= {"user": site.name, "password_file": (secret := tmp_path / "password")}
    secret.write_text("Wrong-password1")
    if REAL_URL:
        site.tdengine.execute(
            f"CREATE USER {site.name} PASS '{password}' SYSINFO 1 CREATEDB 0",
            f"GRANT READ ON {feed.meters.database}.* TO {site.name}",
            f"GRANT SUBSCRIBE ON {feed.mapping['tmq_topic']} TO {site.name}",
        )
    else:
        account = site.tdengine.server.account
        account.user, account.password = site.name, password
    try:
        bridge = site.start()
        bridge.reaches("stopped", saying="`tdengine.password_file`")
        secret.write_text(password)
        bridge.restart()
        feed.flows()
        if REAL_URL:
            site.tdengine.execute(f"ALTER USER {site.name} SYSINFO 0")
            bridge.restart()
            bridge.reaches("stopped", saying="SYSINFO 1")
        assert password not in bridge.output and "Wrong-password1" not in bridge.output
    finally:
        if REAL_URL:
            site.tdengine.execute(f"DROP USER {site.name}")
