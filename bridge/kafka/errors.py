"""Kafka's errors, sorted by remedy."""

import logging
import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from bridge.config.services import KafkaSettings
from bridge.errors import BridgeError, RetryError, StopError
from bridge.kafka.clients import kafka_tokens

Client = TypeVar("Client")

# Without a logger, librdkafka prints fatal errors itself at any log level, which would corrupt a JSON log.
_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)

_GRANT = "Ask for the ACLs that `tmq-bridge check --requirements` prints."
_LOGIN_CODES = (KafkaError.SASL_AUTHENTICATION_FAILED, KafkaError._AUTHENTICATION)
_KERBEROS = "Kerberos needs a confluent-kafka that is built with GSSAPI, which its wheels are not"
_REMEDIES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _GRANT,
    **dict.fromkeys(_LOGIN_CODES, "Correct `kafka.sasl`."),
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Lower `kafka.transaction_timeout_s`.",
    KafkaError.INVALID_PARTITIONS: "Correct the mapping's `topic.partitions`.",
    KafkaError.INVALID_RECORD: "A compacted topic needs a key: set the mapping's `key`.",
    KafkaError.POLICY_VIOLATION: "Ask Kafka's owners about their policy.",
    KafkaError.TOPIC_EXCEPTION: "Choose another `kafka_topic`.",
    KafkaError._UNSUPPORTED_FEATURE: "Use Apache Kafka 3.9 or later.",
}


def describe(error: KafkaError, doing: str, kafka: KafkaSettings) -> str:
    return f"Kafka at {kafka.bootstrap_servers}, {doing}: {_masked(error.str(), kafka).rstrip('.')}"


def translate(error: KafkaError, doing: str, kafka: KafkaSettings) -> BridgeError:
    said = describe(error, doing, kafka)
    if error.code() in _LOGIN_CODES and (cause := _token_fault(error, kafka)):
        return cause
    if error.code() in _REMEDIES:
        return StopError(f"{said}. {_REMEDIES[error.code()]}")
    if _is_about_certificate(error):
        return StopError(f"{said}. Correct `kafka.tls`.")
    return RetryError(said)


def refusal(faults: Collection[KafkaError], kafka: KafkaSettings) -> BridgeError | None:
    """Looks among the errors that a client has reported for a refused login or certificate.

    A call on such a connection only times out, and does not give the reason.
    """
    for fault in faults:
        # A broker that goes down in the middle of a login is reported as a failed login.
        if not re.search("transport failure|Timed out|Disconnected", fault.str()):
            cause = translate(fault, "connecting", kafka)
            if isinstance(cause, StopError) or fault.code() in _LOGIN_CODES:
                return cause
    return None


def _token_fault(error: KafkaError, kafka: KafkaSettings) -> BridgeError | None:
    """Why a login with a token has failed. None for any other kind of login.

    A broker's refusal is retried. A client sends an expired token if the provider was down when it needed a
    new one, and a broker takes a while to learn of the provider's new keys.
    """
    if (tokens := kafka_tokens(kafka)) is None:
        return None
    said = _masked(error.str(), kafka).rpartition("SASL authentication error: ")[2]
    if "Failed to acquire" not in said:
        tokens.refused()
    try:
        tokens.get()
    except BridgeError as cause:
        return cause
    check = "`kafka.oauth`, and the issuer and audience" if kafka.oauth else "`kafka.msk_iam`, and the policy"
    return RetryError(
        f"Kafka at {kafka.bootstrap_servers} does not accept the token: {said}. "
        f"If this lasts, check {check} that the brokers expect"
    )


def outage(faults: Collection[KafkaError], kafka: KafkaSettings) -> RetryError:
    said = f"Kafka at {kafka.bootstrap_servers} is unreachable"
    for fault in faults:
        # It names the broker, which may have advertised an address that is wrong from here.
        if found := re.search(r"(Connect to|Failed to resolve) .*", _masked(fault.str(), kafka)):
            return RetryError(f"{said}: {found[0]}")
    # A listener that expects another protocol just hangs up.
    return RetryError(f"{said}: no answer. If it is up, match `kafka.tls` and `kafka.sasl` to its listener")


def _is_about_certificate(error: KafkaError) -> bool:
    # With TLS 1.3, a client learns that its certificate is refused only at the first read.
    is_tls = error.code() == KafkaError._SSL or "SSL routines" in error.str()
    return is_tls and "certificate" in error.str()


def create(
    kind: Callable[[dict[str, Any]], Client], properties: dict[str, Any], kafka: KafkaSettings
) -> Client:
    try:
        return kind(properties | {"logger": _SILENT})
    except KafkaException as error:
        text = _masked(error.args[0].str(), kafka)
        if error.args[0].code() in _LOGIN_CODES and (cause := _token_fault(error.args[0], kafka)):
            raise cause from None
        remedy = _KERBEROS if "GSSAPI" in text else "Correct the `kafka` settings"
        raise StopError(f"Kafka's client cannot be made: {text}. {remedy}.") from None


def _masked(text: str, kafka: KafkaSettings) -> str:
    # The log leaves out a failure whose text repeats, so remove the timing, which differs each time.
    text = re.sub(r" \(after \d+ ?ms[^)]*\)+", "", text)
    for key, value in kafka.properties.items():
        if any(word in key for word in ("password", "secret", "key", "config")) and value.get_secret_value():
            text = text.replace(value.get_secret_value(), "***")
    return text
