"""Two replicas are killed again and again while rows are written, and Redis is flushed once."""

import random
import time
from contextlib import ExitStack
from functools import partial

from chaos.kinds import Kind
from chaos.rig import Rig, say, wait_for
from testbed.kafka import Kafka

_S_A_KILL = 8


def kills(url: str, seed: int, rows: int, count: int, kinds: list[Kind]) -> bool:
    chance = random.Random(seed)
    with ExitStack() as stack:
        rig = Rig(stack, url, Kafka(), vgroups=4, tables=1000, kinds=kinds)
        rig.settings["tdengine"]["session_timeout_s"] = 6
        bridges = [rig.bridge(), rig.bridge()]
        with rig.writing(seed, rows / (count * _S_A_KILL)):
            for kill in range(count):
                victim = chance.choice(bridges)
                wait_for(partial(victim.metric, "tmq_bridge_rows_total"), "the replica to commit rows")
                time.sleep(chance.uniform(0, 2))
                victim.restart()
                say(f"Kill {kill + 1} at row {rig.meters.written:,}")
                if kill == count // 2:
                    rig.redis.client().flushall()
                    say("Redis flushed")
            wait_for(lambda: rig.meters.written >= rows, "the writer", 600)
        rig.wait_until_quiet(bridges)
        say(f"Seed {seed}, {url}, Kafka {rig.kafka.version}, {count} kills")
        return rig.judge()
