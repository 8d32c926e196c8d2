"""What a managed service asks of the bridge: a token to log in with, and topics that pass its policy."""

import os
import time
from urllib.parse import urlsplit

import pytest

from bridge.config.services import KafkaSettings
from bridge.devstack.reader import Reader
from bridge.errors import RetryError, StopError
from bridge.kafka.cluster import Cluster
from bridge.kafka.creation import create_topic, rows_request, state_request
from testbed.token_server import TokenServer
from tests.e2e.http_servers import gate, serving
from tests.support.kafka_admin import topic_config
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(400)

SECRET = "S3cret @:/#%&'+x"


@pytest.fixture
def provider(certificates, name):
    with TokenServer(certificates) as provider:
        provider.clients[name] = SECRET
        yield provider


@pytest.fixture
def oauth(provider, certificates, name, tmp_path):
    (file := tmp_path / "secret").write_text(SECRET + "\n")
    tls = {"ca_file": certificates.ca}
    return {"token_url": provider.url, "client_id": name, "client_secret_file": file, "tls": tls}


@pytest.fixture
def managed(site, secured_kafka, certificates):
    """The user that has the site's name may do all that the site needs."""
    site.use_kafka(secured_kafka)
    site.config["kafka"]["tls"] = {"ca_file": certificates.ca}
    site.config["log"] = {"level": "debug"}
    for resource in ("topic", "group", "transactional_id"):
        secured_kafka.allow(site.name, resource, f"tmq-bridge.{site.name}", "all", prefixed=True)
    secured_kafka.allow(site.name, "topic", site.name, "all", prefixed=True)
    return site


def test_oauth_outlives_its_tokens_a_new_secret_and_an_outage(
    managed, secured_kafka, registry, provider, oauth
):
    site, provider.life_s = managed, 4
    site.config["kafka"] |= {"bootstrap_servers": secured_kafka.oauth_bootstrap_servers, "oauth": oauth}
    # A producer without a token waits until its transaction times out.
    site.config["kafka"]["transaction_timeout_s"] = 5
    site.reader = Reader(secured_kafka.admin_properties, registry.client())
    feed, pools, shown = site.feed(), set(), set()

    def admits(headers):
        pools.add((headers["target-sr-cluster"], headers["Confluent-Identity-Pool-Id"]))
        shown.add(token := headers["Authorization"].removeprefix("Bearer "))
        return provider.issued.get(token, 0) > time.time()

    def await_expiry():
        last = max(provider.issued.values())
        eventually(lambda: time.time() > last)

    with serving(gate(registry.port, admits)) as url:
        cloud = {"scope": ["read", "write"], "logical_cluster": "lsrc-1", "identity_pool": "pool-2"}
        site.config["schema_registry"] = {"url": url + urlsplit(registry.url).path, "oauth": oauth | cloud}
        bridge = site.start()
        feed.flows()

        provider.clients[site.name] = "another"
        oauth["client_secret_file"].write_text("another")
        await_expiry()
        feed.flows()

        provider.answer = 503, b"down"
        await_expiry()
        feed.write()
        bridge.reaches("degraded", saying="gave no token (HTTP 503)")
        provider.life_s, provider.answer = 3600, None
        feed.is_mirrored()
        bridge.reaches("running")
        assert bridge.terminate() == 0

    assert len(shown) > 1
    assert pools == {("lsrc-1", "pool-2")}
    assert {request.get("scope") for request in provider.requests} == {None, "read write"}
    assert [secret for secret in ("S3cret", *provider.issued) if secret in bridge.output] == []


def test_a_token_that_the_broker_refuses_is_named(secured_kafka, certificates, oauth, provider):
    kafka = KafkaSettings(
        bootstrap_servers=secured_kafka.oauth_bootstrap_servers,
        tls={"ca_file": certificates.ca},
        oauth=oauth | {"audience": "something-else"},
    )
    with pytest.raises(RetryError, match=r"does not accept the token: .*invalid_token.*`kafka\.oauth`"):
        Cluster(kafka).id()


def test_msk_iam_signs_with_the_credentials_at_hand(managed, secured_kafka, tmp_path, monkeypatch):
    site = managed
    iam = {"bootstrap_servers": secured_kafka.iam_bootstrap_servers, "msk_iam": {"region": "eu-west-1"}}
    site.config["kafka"] |= iam
    feed = site.feed()
    # Neither this machine's own credentials nor its metadata service may be consulted.
    for variable in [variable for variable in os.environ if variable.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for variable in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    file = tmp_path / "AWS_SHARED_CREDENTIALS_FILE"
    file.write_text(f"[default]\naws_access_key_id = {site.name}\naws_secret_access_key =\n")

    bridge = site.start()
    bridge.logs("`kafka.msk_iam` has no AWS credentials")
    file.write_text(file.read_text().rstrip() + " dummy\n")
    feed.flows()
    assert bridge.terminate() == 0


def test_the_bridges_own_topics_pass_a_policy(managed, secured_kafka):
    site = managed
    checkpoints, schemas = f"{site.name}.bounded", f"{site.name}.untunable"
    site.config["kafka"] = {
        "bootstrap_servers": secured_kafka.admin_properties["bootstrap.servers"],
        "checkpoint_topic": checkpoints,
        "schemas_topic": schemas,
    }
    site.reader = Reader(secured_kafka.admin_properties, schemas_topic=schemas)
    feed = site.feed(kafka_topic=f"{site.name}.unsettable")
    site.save()

    refused = "without segment.bytes=16777216, min.cleanable.dirty.ratio=0.1, which the broker refuses"
    assert f"{checkpoints} will be created, {refused}" in site.command("check")
    assert checkpoints not in site.reader.topics()
    bridge = site.start()
    feed.flows()

    assert f"{checkpoints}, {refused}" in bridge.output
    keys = ("cleanup.policy", "segment.ms", "segment.bytes", "min.cleanable.dirty.ratio")
    assert [
        [topic_config(secured_kafka, topic)[key] for key in keys] for topic in (checkpoints, schemas)
    ] == [
        ["compact", "600000", "52428800", "0.5"],
        ["compact", "604800000", "1073741824", "0.5"],
    ]


def test_what_a_topic_needs_is_never_left_out(secured_kafka, name):
    cluster = Cluster(KafkaSettings(bootstrap_servers=secured_kafka.admin_properties["bootstrap.servers"]))

    with pytest.raises(StopError, match=r"nothing can be set.*only `cleanup\.policy` is needed"):
        create_topic(cluster, state_request(f"{name}.unsettable", None))
    with pytest.raises(StopError, match=r"only cleanup\.policy can be set\. Correct the mapping's"):
        create_topic(cluster, rows_request(f"{name}.untunable", None, None, {"retention.ms": "1000"}))

    assert [cluster.topic(f"{name}.{rule}") for rule in ("unsettable", "untunable")] == [None, None]
