"""What the chart renders, and what it refuses."""

import json
import re

import pytest

from bridge.config.load import load_settings
from tests.deploy.chart import (
    CHART,
    DASHBOARD,
    EXAMPLES,
    MINIMAL,
    HelmError,
    bridge_container,
    helm,
    one,
    pod_template,
    render,
)
from tests.deploy.container import Container
from tests.deploy.version import VERSION


@pytest.fixture
def secrets(certificates):
    files = {
        "ca.crt": certificates.ca,
        "tls.crt": certificates.client.certificate,
        "tls.key": certificates.client.key,
    }
    return {
        "bridge-logins": {key: f"for {key}" for key in ("tdengine", "kafka", "redis", "schema-registry")},
        "bridge-tls": {key: file.read_text() for key, file in files.items()},
    }


@pytest.fixture
def settings_of(tmp_path, monkeypatch, secrets):
    def load(objects):
        container = Container(tmp_path, objects, secrets)
        for variable, value in container.env.items():
            monkeypatch.setenv(variable, value)
        return load_settings(tmp_path / "etc/tmq-bridge/config")

    return load


@pytest.mark.parametrize("example", sorted(EXAMPLES))
def test_an_example_passes_lint_and_the_offline_check(example, tmp_path, secrets):
    helm("lint", "--strict", "--kube-version", "1.34.0", CHART, "--values", EXAMPLES[example])
    mappings = {"bridge-mappings": {"mappings.yaml": "mappings: [{database: power}]"}}
    container = Container(tmp_path, render(EXAMPLES[example]), secrets, mappings)

    done = container.execute("check", "--offline", "--json")

    assert done.returncode == 0, done.stdout + done.stderr
    settings = json.loads(done.stdout)["settings"]
    assert (settings["name"], [m["database"] for m in settings["mappings"]]) == ("plant-a", ["power"])


def test_each_secret_and_certificate_reaches_its_setting(settings_of, secrets):
    token = {"secrets": {"tdengineToken": {"name": "bridge-tls", "key": "tls.key"}}}
    settings = settings_of(render(EXAMPLES["production"], token))

    logins = (settings.tdengine, settings.kafka.sasl, settings.redis, settings.schema_registry)
    assert [login.secret() for login in logins] == list(secrets["bridge-logins"].values())
    assert settings.tdengine.cloud_token() == secrets["bridge-tls"]["tls.key"].strip()
    for service in (settings.tdengine, settings.kafka, settings.redis, settings.schema_registry):
        assert service.tls.ca_file.read_text() == secrets["bridge-tls"]["ca.crt"]
    assert settings.kafka.tls.cert_file.read_text() == secrets["bridge-tls"]["tls.crt"]
    assert settings.kafka.tls.key_file.read_text() == secrets["bridge-tls"]["tls.key"]


def test_tdengines_login_token_reaches_its_setting(settings_of, secrets):
    key, token = next(iter(secrets["bridge-logins"].items()))
    values = {"secrets": {"tdengineBearerToken": {"name": "bridge-logins", "key": key}}}

    assert settings_of(render(MINIMAL, values)).tdengine.login_token() == token.strip()


def test_the_secrets_of_oauth_and_sentinel_reach_their_settings(settings_of, secrets):
    oauth = {"oauth": {"token_url": "https://idp.example/token", "client_id": "bridge"}}
    redis = {"url": ["a", "b"], "mode": "sentinel", "sentinel": {"master_name": "m"}}
    names = ("kafkaOauthClientSecret", "schemaRegistryOauthClientSecret", "redisSentinelPassword")
    logins, trust = secrets["bridge-logins"], {"ca": {"name": "bridge-tls", "key": "ca.crt"}}
    values = {
        "config": {"kafka": oauth, "schema_registry": oauth | {"url": "registry"}, "redis": redis},
        "secrets": {
            name: {"name": "bridge-logins", "key": key} for name, key in zip(names, logins, strict=False)
        },
        "certificates": {"kafkaOauth": trust, "schemaRegistryOauth": trust},
    }

    settings = settings_of(render(MINIMAL, values))

    sections = (settings.kafka.oauth, settings.schema_registry.oauth, settings.redis.sentinel)
    assert [section.secret() for section in sections] == list(logins.values())[:3]
    assert {section.tls.ca_file.read_text() for section in sections[:2]} == {secrets["bridge-tls"]["ca.crt"]}


def test_a_secret_kafka_property_can_come_from_a_variable(settings_of):
    variable = {"name": "TMQ_BRIDGE_KAFKA__PROPERTIES__ssl.key.password", "value": "hunter2"}
    values = {"env": [variable], "config": {"kafka": {"properties": {"linger.ms": 5}}}}

    properties = settings_of(render(MINIMAL, values)).kafka.properties

    assert {k: v.get_secret_value() for k, v in properties.items()} == {
        "linger.ms": "5",
        "ssl.key.password": "hunter2",
    }


def test_text_and_numbers_reach_the_bridge_as_written(settings_of):
    texts = [
        "{{ .Release.Name }}",
        "a\n---\nkind: Pod\n",
        " 'b': \"c\" # d",
        "0755",
        "no",
        "null",
        "",
        "厂 🏭",
        "x " * 99,
    ]
    fields = {f"f{i}": text for i, text in enumerate(texts)} | {"password": "a field's name"}
    mapping = {"tmq_topic": "t", "fields": fields, "topic": {"config": {"retention.ms": 31_536_000_000}}}

    (loaded,) = settings_of(render(MINIMAL, {"config": {"mappings": [mapping]}})).mappings

    assert loaded.fields == fields
    assert loaded.topic.config == {"retention.ms": "31536000000"}


def test_default_values_say_what_to_set():
    with pytest.raises(HelmError, match=r"(?s)Set image\.repository.*Set config\.name and config\.mappings"):
        render()


@pytest.mark.parametrize(
    ("config", "path"),
    [
        ({"tdengine": {"password": "hunter2"}}, "tdengine.password"),
        ({"tdengine": {"token": "hunter2"}}, "tdengine.token"),
        ({"tdengine": {"bearer_token": "hunter2"}}, "tdengine.bearer_token"),
        ({"tdengine": {"url": "wss://cloud?token=hunter2"}}, "tdengine.url"),
        ({"tdengine": {"url": "root:hunter2@tdengine:6041"}}, "tdengine.url"),
        ({"redis": {"url": "redis://:hunter2@redis"}}, "redis.url"),
        ({"kafka": {"sasl": {"password": 0}}}, "kafka.sasl.password"),
        ({"kafka": {"properties": {"ssl.key.pem": "hunter2"}}}, "kafka.properties.ssl.key.pem"),
        (
            {"kafka": {"properties": {"sasl.oauthbearer.client.secret": "hunter2"}}},
            "kafka.properties.sasl.oauthbearer.client.secret",
        ),
        ({"kafka": {"oauth": {"client_secret": "hunter2"}}}, "kafka.oauth.client_secret"),
        ({"redis": {"url": ["redis://a", "redis://:hunter2@b"]}}, "redis.url"),
    ],
)
def test_a_secret_in_the_configuration_is_refused_and_not_shown(config, path):
    with pytest.raises(HelmError, match=re.escape(f"config.{path} holds a secret")) as refusal:
        render(MINIMAL, {"config": config})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "replicas"),
        ({"image": {"name": "x"}}, "name"),
        ({"secrets": {"redisPassword": {"name": "logins"}}}, "redisPassword"),
        ({"certificates": {"kafka": {"cert": {"name": "tls", "key": "tls.crt"}}}}, "certificates.kafka"),
        ({"terminationGracePeriodSeconds": 5}, "terminationGracePeriodSeconds"),
        ({"config": {"http": {"port": 80}}}, "Move config.http"),
        ({"sidecar": {"enabled": True}, "serviceMonitor": {"enabled": True}}, "Set sidecar.podSelector"),
    ],
)
def test_wrong_values_are_refused_by_name(values, message):
    with pytest.raises(HelmError, match=message):
        render(MINIMAL, values)


def test_a_changed_configuration_rolls_no_pod():
    before, after = render(MINIMAL), render(MINIMAL, {"config": {"mappings": [{"tmq_topic": "other"}]}})

    assert one(before, "ConfigMap") != one(after, "ConfigMap")
    assert one(before, "Deployment") == one(after, "Deployment")


def test_an_existing_configmap_can_hold_everything():
    objects = render(values={"image": {"repository": "x"}, "existingConfigMap": "mine"})

    assert "ConfigMap" not in [item["kind"] for item in objects]
    sources = pod_template(objects)["spec"]["volumes"][0]["projected"]["sources"]
    assert [source["configMap"]["name"] for source in sources] == ["mine"]


def test_a_zero_is_kept():
    objects = render(MINIMAL, {"replicaCount": 0, "podDisruptionBudget": {"maxUnavailable": 0}})

    assert one(objects, "Deployment")["spec"]["replicas"] == 0
    assert one(objects, "PodDisruptionBudget")["spec"]["maxUnavailable"] == 0


def test_the_image_is_this_release_unless_it_is_named():
    digest = "sha256:" + "0" * 64
    images = [
        bridge_container(render(MINIMAL, {"image": image}))["image"].removeprefix("tmq-kafka-bridge")
        for image in ({}, {"tag": "1.10"}, {"tag": "1.10", "digest": digest})
    ]

    assert images == [f":{VERSION}", ":1.10", f"@{digest}"]


def test_monitoring_leads_to_the_pods_whatever_labels_are_added():
    labels = {"team": "data", "app.kubernetes.io/name": "other"}
    objects = render(EXAMPLES["production"], {"podLabels": labels, "http": {"port": 9000}})
    monitor, service = one(objects, "ServiceMonitor")["spec"], one(objects, "Service")
    pod_labels = pod_template(objects)["metadata"]["labels"]

    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["ports"] == [{"name": monitor["endpoints"][0]["port"], "port": 9000}]
    assert (service["spec"]["selector"] | {"team": "data"}).items() <= pod_labels.items()


def test_the_dashboard_is_shipped_unchanged():
    (data,) = (
        o["data"] for o in render(EXAMPLES["production"]) if "grafana_dashboard" in o["metadata"]["labels"]
    )

    assert list(data.values()) == [DASHBOARD.read_text()]
