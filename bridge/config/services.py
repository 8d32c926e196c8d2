"""Settings of the systems that the bridge talks to."""

import os
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from bridge.config.base import KafkaTopic, Login, Lowered, OptionalTls, Section, Text, User
from bridge.config.tokens import MskIam, OAuth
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


_OTHER_MECHANISMS = {
    "oauthbearer": "`kafka.oauth` or `kafka.msk_iam`",
    "aws_msk_iam": "`kafka.msk_iam`",
    "gssapi": "`kafka.properties`",
}


class Sasl(Login):
    mechanism: Annotated[Literal["plain", "scram-sha-256", "scram-sha-512"], Lowered] = Field(
        "plain", description="SASL mechanism."
    )
    user: User = Field(description="User name.")

    @model_validator(mode="before")
    @classmethod
    def _takes_password(cls, data: Any) -> Any:
        mechanism = str(data.get("mechanism")).strip().lower() if isinstance(data, dict) else ""
        if remedy := _OTHER_MECHANISMS.get(mechanism):
            raise ValueError(f"is for a user with a password. For {mechanism}, use {remedy} in its place")
        return data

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
    sasl: Sasl | None = Field(None, description="Login with a password.")
    oauth: OAuth | None = Field(None, description="Login with OAuth client credentials.")
    msk_iam: MskIam | None = Field(None, description="Login to Amazon MSK with IAM.")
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

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        if sum(login is not None for login in (self.sasl, self.oauth, self.msk_iam)) > 1:
            raise ValueError("set only one of `sasl`, `oauth` and `msk_iam`")
        if self.msk_iam and not self.tls:
            raise ValueError("MSK takes IAM logins only over TLS. Set `tls: true` too")
        return self


class RedisSentinel(Login):
    master_name: User = Field(description="The name under which the Sentinels watch the master.")
    user: User | None = Field(None, description="User name at the Sentinels, if they ask for one.")
    password: SecretStr | None = Field(None, description="Password at the Sentinels.")


class RedisSettings(Login):
    url: str = Field(
        "redis://localhost:6379/0",
        description="`redis://`, or `rediss://` for TLS. A list, for Sentinels or the nodes of a cluster.",
    )
    tls: OptionalTls = Field(None, description="Certificates for `rediss://`.")
    mode: Annotated[Literal["standalone", "sentinel", "cluster", "proxy"], Lowered] = Field(
        "standalone", description="What `url` names. A proxy is one address that shards behind it."
    )
    sentinel: RedisSentinel | None = Field(None, description="For the mode `sentinel`.")

    @model_validator(mode="before")
    @classmethod
    def _urls(cls, data: Any) -> Any:
        """Joins the URLs with commas, each with its scheme and port, and moves a login to its keys."""
        given = data.get("url") if isinstance(data, dict) else None
        if isinstance(given, str):
            # A comma in front of an '@' is part of a password.
            given = re.split(r",(?![^/]*@)", given.strip().rstrip(","))
        if not given or not isinstance(given, list) or not all(isinstance(url, str) for url in given):
            return data
        port = 26379 if str(data.get("mode")).strip().lower() == "sentinel" else 6379
        # A URL without a scheme takes that of the first.
        names = ("rediss", "redis") if given[0].strip().lower().startswith("rediss:") else ("redis", "rediss")
        schemes, ports = {name: name for name in names}, dict.fromkeys(names, port)
        each = [split_url(data | {"url": url}, schemes, ports) for url in given]
        merged = {key: value for one in reversed(each) for key, value in one.items()}
        return merged | {"url": ",".join(one["url"] for one in each)}

    @field_validator("url", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_or_many(cls, url: Any) -> Any:
        if not isinstance(url, str):
            raise ValueError("give one URL, or a list of them")
        return url

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        needs_scheme(self.tls, self.url, "rediss://")
        urls = self._parsed()
        if not all(re.fullmatch(r"(/\d+)?", url.path) for url in urls):
            raise ValueError("the path of `url` is a database number, such as /0")
        if len({url.scheme for url in urls}) > 1 or len({url.path for url in urls} - {""}) > 1:
            raise ValueError("give all URLs the same scheme and database")
        if self.mode == "sentinel" and self.sentinel is None:
            raise ValueError("the mode `sentinel` needs `sentinel.master_name`. Add it")
        if self.mode == "sentinel" and "url" not in self.model_fields_set:
            raise ValueError("the mode `sentinel` needs the Sentinels in `url`. Add them")
        if self.mode != "sentinel" and self.sentinel is not None:
            raise ValueError("`sentinel` is set. Set `mode: sentinel` too, and name the Sentinels in `url`")
        if len(urls) > 1 and self.mode not in ("sentinel", "cluster"):
            raise ValueError("`url` has several addresses. Set `mode` to sentinel or cluster, or keep one")
        if self.mode == "cluster" and self.database:
            raise ValueError("a cluster has only database 0. Remove the path from `url`")
        return self

    @property
    def addresses(self) -> list[tuple[str, int]]:
        return [(url.hostname or "", url.port or 0) for url in self._parsed()]

    @property
    def database(self) -> int:
        return max(int(url.path[1:] or 0) for url in self._parsed())

    def _parsed(self) -> list[SplitResult]:
        return [urlsplit(url) for url in self.url.split(",")]


class RegistrySettings(Login):
    url: str = Field(description="A Confluent-compatible schema registry.")
    tls: OptionalTls = Field(None, description="Certificates for `https://`.")
    oauth: OAuth | None = Field(None, description="OAuth client credentials, in place of `user`.")

    @model_validator(mode="before")
    @classmethod
    def _url(cls, data: Any) -> Any:
        return split_url(data, {"http": "http", "https": "https"}, {})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        needs_scheme(self.tls, self.url, "https://")
        if self.oauth and self.user:
            raise ValueError("set `user` or `oauth`, not both")
        return self


class HttpSettings(Section):
    enabled: bool = Field(True, description="Serve `/`, `/healthz`, `/readyz`, `/metrics` and `/status`.")
    # The image sets this variable. TMQ_BRIDGE_HTTP__HOST would overrule a file that keeps the port closed.
    host: Text = Field(
        os.getenv("TMQ_BRIDGE_DEFAULT_HTTP_HOST") or "127.0.0.1",
        description="Address to listen on. `0.0.0.0`, the image's default, lets other machines in.",
    )
    port: int = Field(9464, ge=0, le=65535, description="Port; 0 picks a free one and logs it.")


class LogSettings(Section):
    level: Annotated[Literal["debug", "info", "warning", "error"], Lowered] = Field(
        "info", description="Least level to log."
    )
    format: Annotated[Literal["text", "json"], Lowered] = Field("text", description="Form of a log line.")
