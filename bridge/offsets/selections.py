"""Remembers which rows a mapping was set to mirror, so that a wider choice can be noticed."""

import json
import time
from collections.abc import Iterator
from typing import Any

from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError
from bridge.offsets.connection import Connection

_LIFE_S = 7 * 86_400


class Selections:
    """A hash from each choice of `start`, `stables` and `tables` to the last time that a bridge ran with it.

    Only hints depend on it, so it may be lost. Safe to share between threads.
    """

    def __init__(self, connection: Connection, group: str) -> None:
        self._connection = connection
        # A Redis user that was set up for the checkpoints may use this key too. No source's name has a dot.
        self.key = f"tmq-bridge:checkpoint:.selections:{group}"

    def note(self, mapping: MappingSettings) -> None:
        with self._connection.client() as client:
            client.hset(self.key, json.dumps(_selection(mapping)), int(time.time()))
            client.expire(self.key, _LIFE_S)

    def exists(self) -> bool:
        with self._connection.client() as client:
            return bool(client.hgetall(self.key))

    def forget(self) -> None:
        with self._connection.client() as client:
            client.delete(self.key)

    def hints(self, mapping: MappingSettings) -> list[str]:
        """On the stored rows that these settings choose, and that those of the last days left out.

        There are none if Redis fails, or if something else has written to the hash.
        """
        try:
            return self._hints(mapping)
        except (BridgeError, ValueError, LookupError, TypeError):
            return []

    def _hints(self, mapping: MappingSettings) -> list[str]:
        with self._connection.client() as client:
            noted = client.hgetall(self.key)
        earlier = [json.loads(text) for text, at in noted.items() if time.time() - int(at) < _LIFE_S]
        now, name = _selection(mapping), mapping.name
        hints = []
        if now["start"] == "history" and any(other["start"] != "history" for other in earlier):
            hints.append(
                "`start` has become `history`, but it applies only to a mapping's first start. "
                f"To copy the stored rows, run `tmq-bridge backfill {name}`."
            )
        if added := dict.fromkeys(pattern for other in earlier for pattern in _added(other, now)):
            hints.append(
                f"The mapping now also takes {', '.join(map(repr, added))}, but only the rows that it reads "
                f"from here on. For the older ones, run `tmq-bridge backfill {name} --table PATTERN`."
            )
        return hints


def _selection(mapping: MappingSettings) -> dict[str, Any]:
    return mapping.model_dump(mode="json", include={"start", "stables", "tables"})


def _added(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for key in ("stables", "tables"):
        old, new = before[key], now[key]
        if "*" not in old["include"]:
            yield from (pattern for pattern in new["include"] if pattern not in old["include"])
        yield from (pattern for pattern in old["exclude"] if pattern not in new["exclude"])
