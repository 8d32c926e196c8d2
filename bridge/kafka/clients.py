"""librdkafka's settings for each kind of client."""

import re
from functools import partial
from typing import Any

from confluent_kafka import KafkaException, Producer

from bridge.config.base import ConfigError
from bridge.config.services import KafkaSettings
from bridge.config.settings import Settings
from bridge.kafka.tokens import Tokens, tokens_of

DEFAULT_MAX_BYTES = 1_000_000

_PRODUCER_DEFAULTS = {
    # A commit sends at once, so this only lets the batches of a large transaction fill.
    "linger.ms": 50,
    "compression.type": "lz4",
    # High enough that a batch is ended by its size in bytes alone, since `Waves` counts only bytes.
    "batch.num.messages": 30_000,
    "queue.buffering.max.messages": 30_000,
    "retry.backoff.ms": 20,
    "socket.nagle.disable": True,
}
_ALIASES = {"queue.buffering.max.ms": "linger.ms", "compression.codec": "compression.type"}


def connection_properties(kafka: KafkaSettings) -> dict[str, Any]:
    properties: dict[str, Any] = {
        "bootstrap.servers": kafka.bootstrap_servers,
        "client.id": "tmq-bridge",
        "reconnect.backoff.max.ms": 1000,
        "socket.keepalive.enable": True,
        "enable.metrics.push": False,
        # librdkafka's own log is off. A failure makes some call fail, and the bridge logs that.
        "log_level": 0,
    }
    if kafka.sasl:
        properties |= {
            "sasl.mechanism": kafka.sasl.mechanism.upper(),
            "sasl.username": kafka.sasl.user,
            "sasl.password": kafka.sasl.secret(),
        }
    if tokens := kafka_tokens(kafka):
        # librdkafka would wait ten seconds for the first token, and then not say why it has none.
        tokens.get()
        properties |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": partial(_token_login, kafka, tokens)}
    if kafka.tls:
        files = {"ca": kafka.tls.ca_file, "certificate": kafka.tls.cert_file, "key": kafka.tls.key_file}
        properties |= {f"ssl.{kind}.location": str(path) for kind, path in files.items() if path}
    login = "sasl_" if "sasl.mechanism" in properties else ""
    properties["security.protocol"] = login + ("ssl" if kafka.tls else "plaintext")
    own = {_ALIASES.get(key, key): value.get_secret_value() for key, value in kafka.properties.items()}
    return properties | own | {"allow.auto.create.topics": False}


def kafka_tokens(kafka: KafkaSettings) -> Tokens | None:
    login = kafka.oauth or kafka.msk_iam
    return tokens_of(login, "kafka.oauth") if login else None


def _token_login(kafka: KafkaSettings, tokens: Tokens, _: str) -> tuple[str, float, str, dict[str, str]]:
    """librdkafka calls this on a thread of its own: for a new client, and before its token expires."""
    token, oauth = tokens.get(), kafka.oauth
    cloud = {"logicalCluster": oauth.logical_cluster, "identityPoolId": oauth.identity_pool} if oauth else {}
    # The principal is a label for librdkafka. The broker reads its own from the token.
    return token.text, token.expires, "tmq-bridge", {key: value for key, value in cloud.items() if value}


def consumer_properties(settings: Settings) -> dict[str, Any]:
    return connection_properties(settings.kafka) | {
        "group.id": settings.kafka_group,
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 20,
        "fetch.queue.backoff.ms": 10,
        "queued.max.messages.kbytes": 4096,
    }


def max_record_bytes(kafka: KafkaSettings) -> int:
    limit = kafka.properties.get("message.max.bytes")
    return DEFAULT_MAX_BYTES if limit is None else int(limit.get_secret_value())


def producer_properties(kafka: KafkaSettings) -> dict[str, Any]:
    return {
        **_PRODUCER_DEFAULTS,
        "queue.buffering.max.kbytes": max(8192, max_record_bytes(kafka) // 512),
        **connection_properties(kafka),
        "enable.idempotence": True,
        "partitioner": "murmur2_random",
    }


def check_properties(kafka: KafkaSettings) -> None:
    """Checks `kafka.properties` without a broker.

    librdkafka's own errors are not passed on, because they quote the value, which may be a secret.
    """
    own = {key: value.get_secret_value() for key, value in kafka.properties.items()}
    for key, value in own.items():
        # librdkafka applies the properties in order. An error about the unknown last one means that it has
        # accepted the first, and no client is made.
        try:
            Producer({key: value, "end.of.check": ""})
        except KafkaException as error:
            text = error.args[0].str()
        except (TypeError, ValueError):
            text = ""
        if "end.of.check" not in text:
            fault = "has no such setting" if text.startswith("No such") else "refuses this value"
            raise ConfigError(f"kafka.properties.{key}: librdkafka {fault}. See its CONFIGURATION.md.")
    if not re.fullmatch(r"\d+", own.get("message.max.bytes", "0")):
        raise ConfigError("kafka.properties.message.max.bytes: must be a number of bytes.")
