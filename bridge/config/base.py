"""What all sections of the configuration share."""

import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    model_validator,
)

from bridge.errors import BridgeError, StopError


class ConfigError(BridgeError):
    """The configuration is wrong. Each line of the text names a file, a key and a remedy."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}
        return data


def _readable(path: Path) -> Path:
    if not (path.is_file() and os.access(path, os.R_OK)):
        raise ValueError(f"{path} is not a readable file. Correct the path or its permissions")
    return path


def is_kafka_topic(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name)) and name not in (".", "..")


def _legal_topic(name: str) -> str:
    if not is_kafka_topic(name):
        raise ValueError("a Kafka topic's name has 1 to 249 letters, digits, '.', '_' or '-'")
    return name


Lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMany = BeforeValidator(
    lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]
)
Text = Annotated[str, Field(min_length=1)]
User = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
File = Annotated[Path, AfterValidator(_readable)]
KafkaTopic = Annotated[str, AfterValidator(_legal_topic)]


def reveal(value: SecretStr | None, file: Path | None) -> str | None:
    """A file is read at each use, so a rotated secret applies from the next connection."""
    if file is None:
        return None if value is None else value.get_secret_value()
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError):
        raise StopError(f"The secret in {file} cannot be read as UTF-8 text. Restore the file.") from None


class Login(Section):
    user: User | None = Field(None, description="User name.")
    password: SecretStr | None = Field(None, description="Password.")
    password_file: File | None = Field(None, description="File that holds the password.")

    @model_validator(mode="after")
    def _one_password(self) -> Self:
        if self.password is not None and self.password_file is not None:
            raise ValueError("set `password` or `password_file`, not both")
        return self

    def secret(self) -> str | None:
        return reveal(self.password, self.password_file)

    def naming_its_file(self, remedy: str) -> str:
        """A remedy that names the key `password`, changed to name the file if the password is in one."""
        if self.password_file is None:
            return remedy
        return remedy.replace(".password`", f".password_file` ({self.password_file})")


class Tls(Section):
    ca_file: File | None = Field(None, description="PEM file of the CA to trust, in place of the system's.")
    cert_file: File | None = Field(None, description="PEM client certificate.")
    key_file: File | None = Field(None, description="PEM key of the client certificate, not encrypted.")

    @model_validator(mode="after")
    def _loadable(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("set `cert_file` and `key_file` together")
        try:
            self.context()
        except StopError as error:
            raise ValueError(str(error)) from None
        return self

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file is not None:
                # Without a password, OpenSSL would ask on the terminal for that of an encrypted key.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise StopError(
                f"The TLS files cannot be loaded ({error.strerror}). "
                "They must be PEM, and the key must be unencrypted and match the certificate"
            ) from None
        return context


def _switch(value: Any) -> Any:
    word = str(value).lower()
    return {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else value


OptionalTls = Annotated[Tls | None, BeforeValidator(_switch, json_schema_input_type=Tls | bool | None)]
