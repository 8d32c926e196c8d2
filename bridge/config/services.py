"""Settings of the systems that the bridge talks to."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from bridge.config.base import KafkaTopic, Login, Lowered, OptionalTls, Section, Text, User
from bridge.config.urls import needs_scheme, split_url

# librdkafka settings that the promise rests on, with their aliases.
_OWN_PROPERTIES = {
    "bootstrap.servers": "use `kafka.bootstrap_servers`",
    "metadata.broker.list": "use `kafka.bootstrap_servers`",
    "transactional.id": "use `kafka.transactional_id_prefix`",
    "transaction.timeout.ms": "use `kafka.transaction_timeout_s`",
    "message.timeout.ms": "use `kafka.transaction_timeout_s`",
    "delivery.timeout.ms": "use `kafka.transaction_timeout_s`",
    "group.id": "use `kafka.group_id`",
    **dict.fromkeys(
        (
            "acks",
            "allow.auto.create.topics",
            "auto.offset.reset",
            "delivery.report.only.error",
            "enable.auto.commit",
            "enable.idempotence",
            "enable.partition.eof",
            "isolation.level",
            "message.send.max.retries",
            "partitioner",
            "queuing.strategy",
            "request.required.acks",
            "retries",
            "test.mock.num.brokers",
        ),
        "remove it",
    ),
}


class Sasl(Login):
    mechanism: Annotated[Literal["plain", "scram-sha-256", "scram-sha-512"], Lowered] = Field(
        "plain", description="SASL mechanism. Others can be set in `kafka.properties`."
    )
    user: User = Field(description="User name.")

    @model_validator(mode="after")
    def _has_password(self) -> Self:
        if self.password is None and self.password_file is None:
            raise ValueError("set `password` or `password_file`")
        return self


def _brokers(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ",".join(value)
    if not isinstance(value, str):
        return value
    brokers = [re.sub(r"^\w+://", "", item) for item in re.split(r"[,\s]+", value) if item]
    if not brokers or not all(re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?", item) for item in brokers):
        raise ValueError("give brokers as host:port, in a list or with commas between them")
    return ",".join(brokers)


class KafkaSettings(Section):
    bootstrap_servers: Annotated[str, BeforeValidator(_brokers, json_schema_input_type=str | list[str])] = (
        Field("localhost:9092", description="Brokers, as a list or with commas.")
    )
    tls: OptionalTls = Field(None, description="`true`, or certificates, to connect with TLS.")
    sasl: Sasl | None = Field(None, description="SASL login.")
    properties: dict[str, SecretStr] = Field(
        {}, description="librdkafka settings. Those that would break exactly-once are refused."
    )
    create_topics: bool = Field(True, description="Create missing topics.")
    replication_factor: int | None = Field(
        None, ge=1, description="Of created topics; the broker's default if unset."
    )
    checkpoint_topic: KafkaTopic | None = Field(None, description="Default `tmq-bridge.<name>.checkpoints`.")
    schemas_topic: KafkaTopic | None = Field(None, description="Default `tmq-bridge.<name>.schemas`.")
    group_id: Text | None = Field(
        None,
        description="Group that reads those two topics; it commits nothing. Default `tmq-bridge.<name>`.",
    )
    transactional_id_prefix: Text | None = Field(
        None, description="Followed by `.<mapping>.<vgroup>`. Default `tmq-bridge.<name>`."
    )
    transaction_timeout_s: float = Field(
        30,
        ge=1,
        le=120,
        description="Longest transaction, and so the longest that a dead bridge holds up readers.",
    )

    @model_validator(mode="before")
    @classmethod
    def _asked_for_tls(cls, data: Any) -> Any:
        # The prefix is dropped, so a password would otherwise travel in the clear.
        if isinstance(data, dict) and "ssl://" in str(data.get("bootstrap_servers")).lower():
            properties = data.get("properties")
            if data.get("tls") is None and not (
                isinstance(properties, dict) and "security.protocol" in properties
            ):
                raise ValueError("a broker's prefix asks for TLS. Set `tls: true` too")
        return data

    @field_validator("properties")
    @classmethod
    def _keeps_promise(cls, properties: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for key in properties:
            if remedy := _OWN_PROPERTIES.get(key.removeprefix("topic.")):
                raise ValueError(f"`{key}` is set by the bridge, to keep exactly-once: {remedy}")
        return properties


class RedisSettings(Login):
    url: str = Field("redis://localhost:6379/0", description="`redis://`, or `rediss://` for TLS.")
    tls: OptionalTls = Field(None, description="Certificates for `rediss://`.")

    @model_validator(mode="before")
    @classmethod
    def _url(cls, data: Any) -> Any:
        return split_url(data, {"redis": "redis", "rediss": "rediss"}, {"redis": 6379, "rediss": 6379})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        needs_scheme(self.tls, self.url, "rediss://")
        if not re.fullmatch(r"(/\d+)?", urlsplit(self.url).path):
            raise ValueError("the path of `url` is a database number, such as /0")
        return self


class RegistrySettings(Login):
    url: str = Field(description="A Confluent-compatible schema registry.")
    tls: OptionalTls = Field(None, description="Certificates for `https://`.")

    @model_validator(mode="before")
    @classmethod
    def _url(cls, data: Any) -> Any:
        return split_url(data, {"http": "http", "https": "https"}, {})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        needs_scheme(self.tls, self.url, "https://")
        return self


class HttpSettings(Section):
    enabled: bool = Field(True, description="Serve `/healthz`, `/readyz`, `/metrics` and `/status`.")
    host: Text = Field("0.0.0.0", description="Address to listen on.")
    port: int = Field(9464, ge=0, le=65535, description="Port; 0 picks a free one and logs it.")


class LogSettings(Section):
    level: Annotated[Literal["debug", "info", "warning", "error"], Lowered] = Field(
        "info", description="Least level to log."
    )
    format: Annotated[Literal["text", "json"], Lowered] = Field("text", description="Form of a log line.")
