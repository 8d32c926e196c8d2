"""Tests Redis: the login, and the right to each command on the bridge's keys."""

from contextlib import closing

from bridge.config.settings import Settings
from bridge.offsets.connection import Connection
from bridge.operations.checks.findings import Findings

REMEDY = "Start Redis, or correct the `redis` settings."


def check_redis(findings: Findings, connection: Connection, settings: Settings) -> bool:
    with findings.testing("connection", REMEDY), connection.client() as client:
        client.pipeline().execute_command("SMEMBERS", f"tmq-bridge:members:{settings.name}").execute()
        with closing(client.client()) as single:
            link = single.connection
            # Redis checks a command's rights as it queues it, and forgets the queue with the connection.
            try:
                for command in [("MULTI",), *_commands(settings.name)]:
                    link.send_command(*command)
                    link.read_response()
            finally:
                link.disconnect()
        findings.add("connection", "ok", f"{settings.redis.url} accepts the bridge's commands.")
        return True
    return False


def _commands(site: str) -> list[tuple[str | int, ...]]:
    offsets, checkpoints = (f"tmq-bridge:{kind}:check:{site}.check" for kind in ("offset", "checkpoint"))
    members, status = f"tmq-bridge:members:{site}", f"tmq-bridge:status:{site}:check"
    return [
        ("HGETALL", offsets),
        ("HGET", checkpoints, 0),
        ("HSET", checkpoints, 0, 0),
        ("HDEL", offsets, 0),
        ("EVAL", "return 0", 2, offsets, checkpoints),
        ("SET", status, "", "EX", 1),
        ("GET", status),
        ("DEL", status),
        ("SADD", members, "check"),
        ("SREM", members, "check"),
        ("EXPIRE", members, 1),
    ]
