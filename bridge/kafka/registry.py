"""Schemas in a Confluent-compatible registry."""

import json
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka.schema_registry import Schema as RegistrySchema
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from bridge.config.services import RegistrySettings
from bridge.errors import BridgeError, RetryError, StopError
from bridge.kafka.tokens import tokens_of
from bridge.output.schemas import Schema, Version, full_name

_NOT_FOUND = 404
_OAUTH = "schema_registry.oauth"

_INCOMPATIBLE = (
    "Choose another `kafka_topic` or `subject_strategy`, or set the subject's compatibility to BACKWARD"
)
_NOT_TAKEN = "Ask the registry's owners which of its rules forbids this"
# The remedies for an answer of 422, by Confluent's error code.
_UNPROCESSABLE = {
    42205: "Have the subject's mode set to READWRITE, or turn off `auto_register` and register the schema",
    42208: "Choose another `kafka_topic`, `record_name` or `subject_strategy`",
}


def registry_client(settings: RegistrySettings) -> SchemaRegistryClient:
    config: dict[str, Any] = {"url": settings.url, "timeout": 15, "max.retries": 0}
    if settings.user:
        config["basic.auth.user.info"] = f"{settings.user}:{settings.secret() or ''}"
    if oauth := settings.oauth:
        # The client's own OAuth would ask for a token for each new client, and knows no CA of the user's.
        fields = {
            "bearer.auth.token": tokens_of(oauth, _OAUTH).get().text,
            "bearer.auth.logical.cluster": oauth.logical_cluster or "",
            **({"bearer.auth.identity.pool.id": oauth.identity_pool} if oauth.identity_pool else {}),
        }
        config |= {
            "bearer.auth.credentials.source": "CUSTOM",
            "bearer.auth.custom.provider.function": dict,
            "bearer.auth.custom.provider.config": fields,
        }
    if settings.url.startswith("http://"):
        # There is no TLS, and each client would spend 40 ms on loading the system's certificates.
        config["ssl.ca.location"] = False
    if tls := settings.tls:
        files = {"ca": tls.ca_file, "certificate": tls.cert_file, "key": tls.key_file}
        config |= {f"ssl.{kind}.location": str(path) for kind, path in files.items() if path}
    return SchemaRegistryClient(config)


class Registry:
    """One mapping's `SchemaStore`. Its worker threads share it, and it caches nothing."""

    def __init__(self, settings: RegistrySettings, strategy: str, auto_register: bool) -> None:
        self._settings = settings
        self._strategy = strategy
        self._auto_register = auto_register
        # Apicurio can refuse a registration that runs beside another one.
        self._registering = threading.Lock()

    def subject(self, topic: str, record: str) -> str:
        return {"topic_name": f"{topic}-value", "record_name": record}.get(
            self._strategy, f"{topic}-{record}"
        )

    def history(self, topic: str, record: str) -> list[Version]:
        subject, versions = self.subject(topic, record), []
        with self._client(subject) as client, _unless_missing():
            for number in sorted(client.get_versions(subject)):
                found = client.get_version(subject, number)
                # A subject may also hold schemas that are not Avro.
                with suppress(ValueError):
                    if full_name(schema := json.loads(found.schema.schema_str or "")) == record:
                        versions.append(_framed(schema, found.schema_id))
        return versions

    def publish(self, topic: str, record: str, schema: Schema) -> Version:
        subject, text = self.subject(topic, record), json.dumps(schema, separators=(",", ":"))
        with self._registering, self._client(subject) as client:
            if self._auto_register:
                return _framed(schema, client.register_schema(subject, RegistrySchema(text, "AVRO")))
            with _unless_missing():
                return _framed(schema, client.lookup_schema(subject, RegistrySchema(text, "AVRO")).schema_id)
        raise StopError(
            f"`auto_register` is off, and the subject {subject} lacks a schema for these rows. "
            f"Register this one, then run `tmq-bridge resume MAPPING`: {text}"
        )

    def accepts(self, topic: str, record: str, schema: Schema) -> bool:
        """Whether `publish` would pass the subject's compatibility check. It changes nothing."""
        subject = self.subject(topic, record)
        with self._client(subject) as client, _unless_missing():
            return bool(client.test_compatibility(subject, RegistrySchema(json.dumps(schema), "AVRO")))
        return True

    @contextmanager
    def _client(self, subject: str) -> Iterator[SchemaRegistryClient]:
        """A new one each time: its cache would hide a registry that was emptied."""
        try:
            with registry_client(self._settings) as client:
                yield client
        except BridgeError:
            raise
        except SchemaRegistryError as error:
            raise self._refusal(subject, error) from None
        except Exception as error:
            # The client lets its HTTP library's errors through, and that library differs between releases.
            where = f"The schema registry at {self._settings.url}"
            if "CERTIFICATE" in str(error):
                raise StopError(f"{where} fails TLS: {error}. Correct `schema_registry.tls`.") from None
            raise RetryError(f"{where} is unreachable: {type(error).__name__}") from None

    def _refusal(self, subject: str, error: SchemaRegistryError) -> BridgeError:
        status = error.http_status_code
        said = f"The schema registry at {self._settings.url} answered {status} for the subject {subject}"
        oauth = self._settings.oauth
        # The token may have expired on its way, or be signed with a key that the registry has yet to fetch.
        if status == 401 and oauth:
            tokens_of(oauth, _OAUTH).refused()
            return RetryError(f"{said}. If this lasts, check `{_OAUTH}`, and what the registry expects of it")
        if status in (401, 403):
            login = f"`{_OAUTH}`" if oauth else "`schema_registry.user` and its password"
            return StopError(f"{said}. Correct {login}, or its privileges.")
        if status == _NOT_FOUND:
            return StopError(f"{said}. Correct the path in `schema_registry.url`.")
        # Apicurio's answer to a registration that ran beside another one.
        if status == 409 and "already exists" in str(error.error_message):
            return RetryError(f"{said}: {error.error_message}")
        if status in (409, 422):
            reason = " ".join(str(error.error_message).split()).rstrip(".")
            remedy = _INCOMPATIBLE if status == 409 else _UNPROCESSABLE.get(error.error_code, _NOT_TAKEN)
            return StopError(f"{said}: {reason}. {remedy}, then run `tmq-bridge resume MAPPING`.")
        return RetryError(said)


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except SchemaRegistryError as error:
        if error.http_status_code != _NOT_FOUND:
            raise


def _framed(schema: Schema, schema_id: int | None) -> Version:
    if schema_id is None:
        raise RetryError("The schema registry gave no schema id")
    return Version(schema, struct.pack(">BI", 0, schema_id))
