"""Settings of the connection to TDengine."""

import re
from typing import Any, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from bridge.config.base import File, Login, OptionalTls, User, reveal
from bridge.config.urls import needs_scheme, split_url


class TDengineSettings(Login):
    url: str = Field(
        "ws://localhost:6041",
        description="taosAdapter as `ws://` or `wss://`, or `taos://` for the native client.",
    )
    user: User = Field("root", description="User name.")
    password: SecretStr | None = Field(None, description="Password; TDengine's default if unset.")
    token: SecretStr | None = Field(None, description="TDengine Cloud token.")
    token_file: File | None = Field(None, description="File that holds the token.")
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
    def _url(cls, data: Any) -> Any:
        schemes = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss", "taos": "taos"}
        return split_url(data, schemes, {"ws": 6041, "taos": 6030})

    @field_validator("url")
    @classmethod
    def _without_route(cls, url: str) -> str:
        # Other clients' URLs end in one of taosAdapter's routes. The bridge adds its own.
        return re.sub(r"(?<!/)/(rest/(sql|tmq|ws)(/\w+)?|ws)$", "", url)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        needs_scheme(self.tls, self.url, "wss://")
        if self.token is not None and self.token_file is not None:
            raise ValueError("set `token` or `token_file`, not both")
        if self.native and (self.token or self.token_file):
            raise ValueError("a token needs a wss:// or ws:// URL")
        if self.url.startswith("ws://") and self.url.endswith(":6030"):
            raise ValueError("6030 is the native port. Use taos://host:6030, or ws://host:6041")
        return self

    @property
    def native(self) -> bool:
        return self.url.startswith("taos://")

    def secret(self) -> str:
        secret = super().secret()
        return "taosdata" if secret is None else secret

    def cloud_token(self) -> str | None:
        return reveal(self.token, self.token_file)
