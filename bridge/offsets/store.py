"""One mapping's offsets and checkpoints in Redis."""

from functools import lru_cache

from bridge.errors import StopError
from bridge.mirror.checkpoint import FORMAT, Checkpoint, Committed
from bridge.mirror.ports import RedisState
from bridge.offsets.connection import Connection

# A script, so that the comparison and the writes are one step.
_SAVE = """
local held = redis.call('HGET', KEYS[2], ARGV[1])
if held then
  local readable, old = pcall(cjson.decode, held)
  if not readable or type(old) ~= 'table' then return 0 end
  if (tonumber(old.format) or 0) > tonumber(ARGV[6]) then return 0 end
  if (tonumber(old.sequence) or 0) > tonumber(ARGV[5]) then return 0 end
end
redis.call('HSET', KEYS[2], ARGV[1], ARGV[3], ARGV[1] .. ':location', ARGV[4])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
return 1
"""

# Each is read once a second, and an idle vgroup's does not change.
_parsed = lru_cache(maxsize=1024)(Checkpoint.loads)


def offsets_key(topic: str, group: str) -> str:
    return f"tmq-bridge:offset:{topic}:{group}"


class RedisOffsets:
    def __init__(self, connection: Connection, topic: str, group: str) -> None:
        self._connection = connection
        self._keys = offsets_key(topic, group), f"tmq-bridge:checkpoint:{topic}:{group}"

    def load(self) -> RedisState:
        with self._connection.client() as client:
            offsets, entries = client.pipeline().hgetall(self._keys[0]).hgetall(self._keys[1]).execute()
        try:
            return RedisState(
                {
                    int(field): Committed(
                        _parsed(value, f"the Redis hash {self._keys[1]}"),
                        int(entries.get(field + b":location", 0)),
                    )
                    for field, value in entries.items()
                    if field.isdigit()
                },
                {int(vgroup): int(offset) for vgroup, offset in offsets.items()},
            )
        except ValueError:
            raise StopError(
                f"The Redis hash {self._keys[0]} holds something other than vgroups and offsets. Remove that."
            ) from None

    def save(self, vgroup: int, stored: Committed) -> None:
        # While Redis is down, only `load` waits for it, so commits are not slowed.
        if failure := self._connection.failure:
            raise type(failure)(str(failure))
        checkpoint = stored.checkpoint
        values = vgroup, checkpoint.offset, checkpoint.dumps(), stored.location, checkpoint.sequence, FORMAT
        with self._connection.client() as client:
            client.eval(_SAVE, 2, *self._keys, *values)

    def forget(self, vgroup: int) -> None:
        with self._connection.client() as client:
            transaction = client.pipeline().hdel(self._keys[0], vgroup)
            transaction.hdel(self._keys[1], vgroup, f"{vgroup}:location").execute()
