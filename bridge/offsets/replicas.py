"""Where each running process posts its status, for the other replicas' pages and for `tmq-bridge status`."""

import json
from contextlib import suppress
from typing import Any

from bridge.offsets.connection import Connection

# Short, so that a frozen replica's vgroups show as unowned within ten seconds.
_LIFE_S = 6


class ReplicaStatuses:
    """A status expires unless it is posted again, so that of a dead process disappears. For any thread."""

    def __init__(self, connection: Connection, site: str) -> None:
        self._connection = connection
        self._members = f"tmq-bridge:members:{site}"
        self._prefix = f"tmq-bridge:status:{site}:"

    def post(self, owner: str, status: dict[str, Any]) -> None:
        with self._connection.client() as client:
            # No transaction, since the keys may lie on different shards. The status goes first, because
            # `read` removes a member that has none.
            client.set(self._prefix + owner, json.dumps(status), ex=_LIFE_S)
            client.sadd(self._members, owner)
            client.expire(self._members, _LIFE_S)

    def withdraw(self, owner: str) -> None:
        with self._connection.client() as client:
            client.delete(self._prefix + owner)
            client.srem(self._members, owner)

    def read(self) -> list[dict[str, Any]]:
        """Also removes the members whose status has expired."""
        statuses = []
        with self._connection.client() as client:
            for owner in sorted(client.smembers(self._members)):
                text = client.get(self._prefix.encode() + owner)
                if text is None:
                    client.srem(self._members, owner)
                else:
                    with suppress(ValueError):
                        statuses.append(json.loads(text))
        return statuses
