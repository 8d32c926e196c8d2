"""Settings of the connection to TDengine."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Self, cast

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from bridge.config.base import File, Login, OptionalTls, User, reveal
from bridge.config.urls import needs_scheme, split_url

_SCHEMES = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss", "taos": "taos"}
_PORTS = {"ws": 6041, "taos": 6030}
# Other clients' URLs end in one of taosAdapter's routes. The bridge adds its own.
_ROUTE = re.compile(r"(?<!/)/(rest/(sql|tmq|ws)(/\w+)?|ws)$")
# A password may hold commas, so those between hosts are the ones after the last `@`.
_HOSTS = re.compile(r"((?:\w+://)?(?:.*@)?)([^/?#]*)(.*)", re.DOTALL)


def _each_url(text: str) -> Iterator[str]:
    """Commas part whole URLs, or the hosts of one, as in TDengine's own `ws://a:6041,b:6041`."""
    for url in re.split(r",\s*(?=\w+://)", text.strip()):
        before, hosts, after = cast(re.Match[str], _HOSTS.fullmatch(url)).groups()
        for host in hosts.strip(", ").split(","):
            yield before + host.strip() + after


class TDengineSettings(Login):
    url: Annotated[str, BeforeValidator(lambda url: url, json_schema_input_type=str | list[str])] = Field(
        "ws://localhost:6041",
        description="taosAdapter as `ws://` or `wss://`, or `taos://` for the native client. "
        "Several of one cluster, as a list or with commas, take over from each other.",
    )
    user: User = Field("root", description="User name.")
    password: SecretStr | None = Field(None, description="Password; TDengine's default if unset.")
    token: SecretStr | None = Field(None, description="TDengine Cloud token.")
    token_file: File | None = Field(None, description="File that holds the token.")
    bearer_token: SecretStr | None = Field(
        None, description="From CREATE TOKEN, in place of a password. It needs TDengine Enterprise 3.4.1."
    )
    bearer_token_file: File | None = Field(None, description="File that holds that token.")
    tls: OptionalTls = Field(None, description="Certificates for `wss://`.")
    session_timeout_s: float = Field(
        12, ge=6, le=1800, description="How long a dead process keeps its vgroups."
    )
    request_timeout_s: float = Field(30, gt=0, le=120, description="Deadline of a WebSocket request.")
    create_topics: bool = Field(
        True, description="Create the two TMQ topics through which the bridge reads a database safely."
    )

    @model_validator(mode="before")
    @classmethod
    def _urls(cls, data: Any) -> Any:
        """Leaves the URLs in `url` with commas between them, and without their secrets."""
        given = data.get("url") if isinstance(data, dict) else None
        texts = [given] if isinstance(given, str) else given
        if not (texts and isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            return data
        urls = []
        merged: dict[str, Any] = {}
        for text in texts:
            for url in _each_url(text):
                parts = split_url(data | {"url": url}, _SCHEMES, _PORTS)
                urls.append(_ROUTE.sub("", parts.pop("url")))
                if any(merged.get(key, value) != value for key, value in parts.items()):
                    raise ValueError("the addresses in `url` have different logins. They must share one")
                merged |= parts
        if len({url.partition("://")[0] for url in urls}) > 1:
            raise ValueError("the addresses in `url` must all start alike: with ws://, wss:// or taos://")
        return merged | {"url": ",".join(dict.fromkeys(urls))}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        needs_scheme(self.tls, self.url, "wss://")
        if self.token is not None and self.token_file is not None:
            raise ValueError("set `token` or `token_file`, not both")
        if self.native and (self.token or self.token_file):
            raise ValueError("a token needs a wss:// or ws:// URL")
        if self.bearer_token is not None and self.bearer_token_file is not None:
            raise ValueError("set `bearer_token` or `bearer_token_file`, not both")
        others = (self.password, self.password_file, self.token, self.token_file)
        if (self.bearer_token or self.bearer_token_file) and any(others):
            raise ValueError("`bearer_token` is a login of its own. Remove it, or `password` and `token`")
        if any(url.startswith("ws://") and url.endswith(":6030") for url in self.urls):
            raise ValueError("6030 is the native port. Use taos://host:6030, or ws://host:6041")
        return self

    @property
    def urls(self) -> list[str]:
        return re.split(r",(?=\w+://)", self.url)

    @property
    def native(self) -> bool:
        return self.url.startswith("taos://")

    def secret(self) -> str:
        secret = super().secret()
        return "taosdata" if secret is None else secret

    def cloud_token(self) -> str | None:
        return reveal(self.token, self.token_file)

    def login_token(self) -> str | None:
        token = reveal(self.bearer_token, self.bearer_token_file)
        return token and token.strip()
