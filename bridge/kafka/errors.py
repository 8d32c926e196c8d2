"""Kafka's errors, sorted by remedy."""

from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from bridge.config.services import KafkaSettings
from bridge.mirror.errors import BridgeError, RetryError, StopError

Client = TypeVar("Client")

_GRANT = "Ask for the ACLs that `tmq-bridge check --requirements` prints."
_LOGIN = "Correct `kafka.sasl`."
_REMEDIES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.SASL_AUTHENTICATION_FAILED: _LOGIN,
    KafkaError._AUTHENTICATION: _LOGIN,
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Lower `kafka.transaction_timeout_s`.",
    KafkaError.INVALID_CONFIG: "Correct the mapping's `topic.config`.",
    KafkaError.INVALID_PARTITIONS: "Correct the mapping's `topic.partitions`.",
    KafkaError.INVALID_RECORD: "A compacted topic needs a key: set the mapping's `key`.",
    KafkaError.POLICY_VIOLATION: "Ask Kafka's owners for the topic, or change the mapping's `topic`.",
    KafkaError.TOPIC_EXCEPTION: "Choose another `kafka_topic`.",
    KafkaError._UNSUPPORTED_FEATURE: "Use Apache Kafka 3.0 or later.",
}


def translate(error: KafkaError, doing: str, kafka: KafkaSettings) -> BridgeError:
    said = f"Kafka at {kafka.bootstrap_servers}, {doing}: {_masked(error.str(), kafka).rstrip('.')}"
    if error.code() in _REMEDIES:
        return StopError(f"{said}. {_REMEDIES[error.code()]}")
    if error.code() == KafkaError._SSL and "certificate" in said:
        return StopError(f"{said}. Correct `kafka.tls`.")
    return RetryError(said)


def create(
    kind: Callable[[dict[str, Any]], Client], properties: dict[str, Any], kafka: KafkaSettings
) -> Client:
    try:
        return kind(properties)
    except KafkaException as error:
        text = _masked(error.args[0].str(), kafka)
        raise StopError(f"Kafka's client cannot be made: {text}. Correct the `kafka` settings.") from None


def _masked(text: str, kafka: KafkaSettings) -> str:
    for key, value in kafka.properties.items():
        if any(word in key for word in ("password", "secret", "key", "config")) and value.get_secret_value():
            text = text.replace(value.get_secret_value(), "***")
    return text
