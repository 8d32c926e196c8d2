"""Tests Redis: the login, and the right to each command on the bridge's keys."""

from contextlib import closing
from typing import Any

from redis import RedisCluster

from bridge.config.settings import Settings
from bridge.mirror.troubles import REMEDIES
from bridge.offsets.connection import Connection
from bridge.offsets.store import mapping_keys
from bridge.operations.checks.findings import Findings

REMEDY = REMEDIES["redis"]

Command = tuple[str | int, ...]


def check_redis(findings: Findings, connection: Connection, settings: Settings) -> bool:
    site = settings.name
    keys = mapping_keys("check", f"{site}.check", connection.is_sharded)
    with findings.testing("connection", REMEDY), connection.client() as client:
        # Fails on a sharded server unless the keys share a slot.
        client.eval("return 0", 2, *keys)
        for command in _commands(site, *keys):
            is_cluster = isinstance(client, RedisCluster)
            _queue(client.get_node_from_key(command[1]).redis_connection if is_cluster else client, command)
        findings.add("connection", "ok", f"{settings.redis.url} accepts the bridge's commands.")
        return True
    return False


def _queue(server: Any, command: Command) -> None:
    """Redis checks a command's rights as it queues it, and forgets the queue with the connection."""
    with closing(server.client()) as single:
        link = single.connection
        try:
            for each in (("MULTI",), command):
                link.send_command(*each)
                link.read_response()
        finally:
            link.disconnect()


def _commands(site: str, offsets: str, checkpoints: str) -> list[Command]:
    """Gives one use of each command that the bridge needs, with its key first."""
    members, status = f"tmq-bridge:members:{site}", f"tmq-bridge:status:{site}:check"
    return [
        ("HGETALL", offsets),
        ("HGET", checkpoints, 0),
        ("HSET", checkpoints, 0, 0),
        ("HDEL", offsets, 0),
        ("SET", status, "", "EX", 1),
        ("GET", status),
        ("DEL", status),
        ("SMEMBERS", members),
        ("SADD", members, "check"),
        ("SREM", members, "check"),
        ("EXPIRE", members, 1),
    ]
