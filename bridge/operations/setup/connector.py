"""Reads the configuration of TDengine's Kafka source connector, and gives the mapping that replaces it."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import javaproperties
from pydantic import ValidationError

from bridge.blocks.columns import PRECISIONS
from bridge.config.base import ConfigError
from bridge.config.mapping import MappingSettings
from bridge.mirror.ports import Topic
from bridge.operations.setup.discovery import Proposal, legal_name

_MAX_BYTES = 1 << 20
_URL = re.compile(r"jdbc:TAOS(-RS|-WS)?://([^/?@]+)(?:/[^?]*)?(?:\?(.*))?", re.IGNORECASE)
_FORMATS = {"line": "tdengine-line", "json": "tdengine-json"}


class Connector:
    """A connector's configuration: a `.properties` file, or the JSON of Connect's REST API."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._keys = _read(path)
        if not self._required("connector.class").endswith(("TDengineSourceConnector", "TDengineSource")):
            raise self._refusal("connector.class", "The bridge replaces only TDengine's source connector")
        self.database = self._required("connection.database")
        self.user = self._get("connection.user")
        self.group = self._required("subscription.group.id") if self._subscribes else None
        self.notes: list[str] = []
        self._format = self._choice("out.format", "line", "json")
        self._check_plain_values()

    @property
    def url(self) -> str:
        """The server's address, in the form of `tdengine.url`."""
        if not (found := _URL.fullmatch(self._required("connection.url"))):
            raise ConfigError(
                f"{self._path}: `connection.url` is not a JDBC URL of TDengine. Give --tdengine."
            )
        is_secure = "usessl=true" in (found[3] or "").lower()
        return f"{'taos' if not found[1] else 'wss' if is_secure else 'ws'}://{found[2]}"

    @property
    def password(self) -> str | None:
        """None for TDengine's default, and for a placeholder that only Connect can resolve."""
        password = self._get("connection.password")
        return None if password in (None, "taosdata") or str(password).startswith("${") else password

    def proposal(self, topic: Topic) -> Proposal:
        """Gives the mapping that writes what the connector does. `topic` describes its database."""
        name = legal_name(self.database)
        keys: dict[str, Any] = {"database": self.database, "name": name, "format": _FORMATS[self._format]}
        keys |= {"kafka_topic": self._kafka_topic(), "start": "none" if self.group else "earliest"}
        unit = self._timestamp_unit()
        if unit != PRECISIONS[topic.precision]:
            keys["timestamp_unit"] = unit
        if PRECISIONS.index(unit) < topic.precision:
            keys["truncate_timestamps"] = True
            self.notes.append(
                f"Like the connector, it cuts timestamps to {unit}, so `verify` cannot judge it. To keep all "
                "digits, remove `timestamp_unit` and `truncate_timestamps`, and adapt the consumers."
            )
        try:
            return Proposal(MappingSettings(**keys), topic)
        except ValidationError:
            raise self._refusal("topic.prefix", "With `topic.delimiter`, it gives no legal topic") from None

    def handover(self, options: str) -> str:
        """Says how to take the connector's place. `options` are added to a command that it names."""
        if self.group:
            return (
                "Stop the connector. Then take its position over, before the first run: "
                f"tmq-bridge offsets import --from-group {shlex.quote(self.group)}{options}"
            )
        return (
            "With `read.method=query` the connector has no position to take over. Start the bridge, then "
            "stop the connector. Rows that the WAL still has will come again."
        )

    @property
    def _subscribes(self) -> bool:
        return self._choice("read.method", "subscription", "query") == "subscription"

    def _kafka_topic(self) -> str:
        parts = [self._required("topic.prefix"), "{database}", "{stable}"]
        if self._choice("topic.per.stable", "true", "false") == "false":
            del parts[2]
        elif self._choice("topic.ignore.db", "false", "true") == "true":
            del parts[1]
        return self._keys.get("topic.delimiter", "-").strip().join(parts)

    def _timestamp_unit(self) -> str:
        if self._subscribes:
            return self._choice("data.precision", *PRECISIONS)
        return "ns" if self._format == "line" else "ms"

    def _check_plain_values(self) -> None:
        """The bridge's formats are those that the connector gives when Connect adds nothing to them."""
        if self._get("transforms"):
            raise self._refusal("transforms", "The bridge applies none. Write the mapping by hand")
        if self._format == "json" and self._choice("out.format.json.no.array", "true", "false") == "false":
            raise self._refusal("out.format.json.no.array", "The bridge writes no arrays of rows")
        converter = (self._get("value.converter") or "").rpartition(".")[2]
        is_bare_json = converter == "JsonConverter" and self._format == "json"
        if not converter:
            self.notes.append("It sets no `value.converter`. Compare `tmq-bridge preview` with its records.")
        elif converter == "StringConverter" and self._format == "json":
            self.notes.append("Its JSON leaves a NULL out, and the bridge writes null. Check the consumers.")
        elif converter != "StringConverter" and not (
            is_bare_json and self._choice("value.converter.schemas.enable", "true", "false") == "false"
        ):
            raise self._refusal(
                "value.converter", "It wraps the values in a way that the bridge does not. Choose a `format`"
            )

    def _get(self, key: str) -> str | None:
        return self._keys.get(key, "").strip() or None

    def _required(self, key: str) -> str:
        if (value := self._get(key)) is None:
            raise ConfigError(f"{self._path} lacks `{key}`. Give the source connector's whole configuration.")
        return value

    def _choice(self, key: str, default: str, *others: str) -> str:
        if (value := (self._get(key) or default).lower()) not in (default, *others):
            raise self._refusal(key, f"The connector knows {', '.join((default, *others))}")
        return value

    def _refusal(self, key: str, reason: str) -> ConfigError:
        return ConfigError(f"{self._path}: `{key}` is {self._get(key)!r}. {reason}.")


def _read(path: Path) -> dict[str, str]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ConfigError(f"{path} is over 1 MB. Give the connector's configuration file.")
        if path.suffix.lower() != ".json":
            return javaproperties.loads(data.decode("utf-8-sig"))
        document = json.loads(data)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Correct --from-connector.") from None
    except ValueError as error:
        raise ConfigError(f"{path} cannot be read: {error}. Save it as UTF-8 properties or JSON.") from None
    keys = document.get("config", document) if isinstance(document, dict) else None
    if not isinstance(keys, dict):
        raise ConfigError(f"{path} is not one connector's configuration. Give a JSON object.")
    return {key: str(value) for key, value in keys.items() if value is not None}
