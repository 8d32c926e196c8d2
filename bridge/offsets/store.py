"""One mapping's offsets and checkpoints in Redis."""

from functools import lru_cache
from itertools import count

from redis.crc import key_slot

from bridge.errors import StopError
from bridge.mirror.checkpoint import FORMAT, Checkpoint, Committed
from bridge.mirror.ports import RedisState
from bridge.offsets.connection import Connection

# A script, so that no other replica can write between the comparison and the writes.
# KEYS: the offsets' hash, the checkpoints' hash.
# ARGV: vgroup, offset, checkpoint, its location in Kafka, its sequence, the format of this release.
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
# Scripts too, since a cluster's client routes those more simply than a transaction.
_LOAD = "return {redis.call('HGETALL', KEYS[1]), redis.call('HGETALL', KEYS[2])}"
_FORGET = """
redis.call('HDEL', KEYS[1], ARGV[1])
redis.call('HDEL', KEYS[2], ARGV[1], ARGV[1] .. ':location')
"""

# Checkpoints are loaded once a second, and an idle vgroup's does not change. So it is parsed only once.
_parsed = lru_cache(maxsize=1024)(Checkpoint.loads)


def mapping_keys(topic: str, group: str, is_sharded: bool) -> tuple[str, str]:
    """The offsets' hash and the checkpoints' hash.

    The first is read by other programs, so it has one name everywhere. A script can reach both only if they
    share a hash slot. On a sharded server, the second therefore has a hash tag: the lowest number that
    hashes to the slot of the first.
    """
    offsets, tag = f"tmq-bridge:offset:{topic}:{group}", ""
    if is_sharded:
        slot = key_slot(offsets.encode())
        tag = next(f"{{{number}}}:" for number in count() if key_slot(b"%d" % number) == slot)
    return offsets, f"tmq-bridge:checkpoint:{tag}{topic}:{group}"


class RedisOffsets:
    """Redis's copy of a mapping's checkpoints, and of each position as a plain number.

    Kafka holds the checkpoints that count. This copy is written after each commit, so it may lag behind. It
    never goes back: `save` silently keeps a checkpoint that has a higher sequence or a later format, or that
    it cannot read. Each call raises RetryError if Redis fails.

    Threads: any. It has no state of its own, and the connection is safe to share.
    """

    def __init__(self, connection: Connection, topic: str, group: str) -> None:
        self._connection = connection
        self.keys = mapping_keys(topic, group, connection.is_sharded)

    def load(self) -> RedisState:
        with self._connection.client() as client:
            hashes = client.eval(_LOAD, 2, *self.keys)
        offsets, entries = (dict(zip(items[::2], items[1::2], strict=True)) for items in hashes)
        try:
            return RedisState(
                {
                    int(field): Committed(
                        _parsed(value, f"the Redis hash {self.keys[1]}"),
                        int(entries.get(field + b":location", 0)),
                    )
                    for field, value in entries.items()
                    if field.isdigit()
                },
                {int(vgroup): int(offset) for vgroup, offset in offsets.items()},
            )
        except ValueError:
            raise StopError(
                f"The Redis hash {self.keys[0]} holds something other than vgroups and offsets. Remove that."
            ) from None

    def save(self, vgroup: int, stored: Committed) -> None:
        # If the last call failed, fail at once, so that a commit does not wait for a time-out while Redis is
        # down. `load` keeps trying, and clears the failure when Redis is back.
        if failure := self._connection.failure:
            raise type(failure)(str(failure))
        checkpoint = stored.checkpoint
        values = vgroup, checkpoint.offset, checkpoint.dumps(), stored.location, checkpoint.sequence, FORMAT
        with self._connection.client() as client:
            client.eval(_SAVE, 2, *self.keys, *values)

    def forget(self, vgroup: int) -> None:
        with self._connection.client() as client:
            client.eval(_FORGET, 2, *self.keys, vgroup)

    def clear(self) -> None:
        with self._connection.client() as client:
            client.delete(*self.keys)
