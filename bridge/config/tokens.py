"""Settings of the logins that use a short-lived token."""

from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from bridge.config.base import File, OptionalTls, Section, Text, User, reveal


class OAuth(Section):
    token_url: str = Field(description="The token endpoint of the identity provider.")
    client_id: User = Field(description="The client's id.")
    client_secret: SecretStr | None = Field(None, description="The client's secret.")
    client_secret_file: File | None = Field(None, description="File that holds the secret.")
    scope: Text | None = Field(None, description="Scopes to ask for, as a list or with spaces.")
    audience: Text | None = Field(None, description="Audience to ask for, where the provider wants one.")
    tls: OptionalTls = Field(None, description="Certificates for the token endpoint.")
    logical_cluster: User | None = Field(None, description="Confluent Cloud's `lkc-` or `lsrc-` id.")
    identity_pool: User | None = Field(None, description="Confluent Cloud's `pool-` id.")

    @field_validator("token_url")
    @classmethod
    def _printable(cls, text: str) -> str:
        # Errors name the URL, so it must hold no secret. The path stays as it is: a final '/' can matter.
        try:
            url = urlsplit(text := text.strip())
            is_plain = url.hostname and url.port != 0 and not any(mark in text for mark in "@?# ")
        except ValueError:
            is_plain = False
        if not is_plain or url.scheme not in ("http", "https"):
            raise ValueError("give it as https://host/path, with no login and nothing after '?'")
        return url.geturl()

    @field_validator("scope", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _joined(cls, scope: Any) -> Any:
        is_list = isinstance(scope, list) and all(isinstance(item, str) for item in scope)
        return " ".join(scope) if is_list else scope

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.client_secret is None) == (self.client_secret_file is None):
            raise ValueError("set one of `client_secret` and `client_secret_file`")
        if self.tls is not None and not self.token_url.startswith("https://"):
            raise ValueError("`tls` is set, but `token_url` does not use it. Start the URL with https://")
        return self

    def secret(self) -> str | None:
        return reveal(self.client_secret, self.client_secret_file)


class MskIam(Section):
    region: User = Field(description="The cluster's AWS region, such as `eu-west-1`.")

    @field_validator("region")
    @classmethod
    def _region(cls, region: str) -> str:
        if not (region.isascii() and region.replace("-", "").isalnum() and region[-1].isdigit()):
            raise ValueError("give the region's code, such as eu-west-1")
        return region.lower()
