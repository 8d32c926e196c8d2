"""Feeds damaged payloads and SQL blocks to the converter: `python -m tests.records.fuzz ROUNDS`.

A long run finds most with the extensions built under AddressSanitizer.
"""

import logging
import random
import sys
from collections import Counter
from dataclasses import replace

from bridge.errors import BridgeError
from bridge.mirror.holes import Hole
from bridge.records.converter import RowConverter
from bridge.records.publisher import Publisher
from tests.records.recordings import NAMES, Recording
from tests.records.support import Kafka, next_chunk

EDGES = [0, 1, 2, 0x7F, 0x80, 0xFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**32 - 2]
STORED = ["blob", "database", "types-query", "types-stable"]


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        # Lengths and types crowd at both ends of a large payload.
        at = rng.choice([rng.randrange(len(data)), rng.randrange(250), -rng.randrange(100)]) % len(data)
        match rng.randrange(6):
            case 0:
                data[at] ^= 1 << rng.randrange(8)
            case 1:
                data[at] = rng.randrange(24)
            case 2:
                data[at : at + 4] = rng.choice(EDGES).to_bytes(4, "little")
            case 3:
                data[at] = (data[at] + rng.choice([-1, 1])) % 256
            case 4:
                data[at:at] = rng.randbytes(rng.randint(1, 8))
            case 5:
                del data[max(at, 1) : at + rng.choice([1, 4, len(data)])]
    return bytes(data)


def outcome(mirror, produce):
    """Anything but a clear error, or records that fastavro reads to their last byte, raises."""
    try:
        output = produce()
    except BridgeError:
        return "refused"
    mirror.context.destinations.read(output)
    return "converted"


def afresh(mirror):
    """So that one round's odd schema does not refuse the next round's rows."""
    kafka = Kafka()
    mirror.context = replace(
        mirror.context, destinations=kafka, publisher=Publisher(kafka), keeps_journal=True
    )


def variants(recording):
    partial = "keep" if recording.mirror().topic.kind == "query" else "fill"
    lenient = {"on_bad_row": "dead_letter", "max_dead_letter_share": 1}
    others = [
        {"format": "json", "on_partial": partial},
        {"format": "line", "kafka_topic": "{table}"},
        {"format": "tdengine-line", "timestamp_unit": "ms", "truncate_timestamps": True},
        {"format": "tdengine-json"},
        {"format": "connect-json", "timestamp_unit": "us"},
    ]
    return [recording.mirror(**settings | lenient) for settings in [{}, {}, *others]]


def fuzz_payloads(name, rounds, seed=0):
    rng, recording, counts = random.Random(f"{name}{seed}"), Recording(name), Counter()
    mirrors, messages = variants(recording), [m for m in recording.messages if m.payload]
    for _ in range(rounds):
        mirror, message = rng.choice(mirrors), rng.choice(messages)
        afresh(mirror)
        message = replace(message, payload=damaged(rng, message.payload))
        counts[outcome(mirror, lambda: RowConverter(mirror.context, 2).convert(message))] += 1  # noqa: B023
    return counts


def fuzz_stored(name, rounds, seed=0):
    rng, recording, counts = random.Random(f"{name}{seed}"), Recording(name), Counter()
    mirrors, catalog = variants(recording), recording.server.catalog()
    sound = catalog.blocks

    def blocks(sql):
        return [replace(b, data=damaged(rng, b.data)) if "tbname IN" in sql else b for b in sound(sql)]

    catalog.blocks, recording.server.catalog = blocks, lambda: catalog
    for _ in range(rounds):
        mirror = rng.choice(mirrors)
        afresh(mirror)
        hole = Hole("backfill", rows_per_s=rng.choice([None, 1, 4]))
        counts[outcome(mirror, lambda: next_chunk(mirror.repair(hole)).output)] += 1  # noqa: B023
    return counts


if __name__ == "__main__":
    logging.disable()
    rounds = int(sys.argv[1])
    print("payloads", sum((fuzz_payloads(name, rounds, 1) for name in NAMES), Counter()))
    print("SQL blocks", sum((fuzz_stored(name, rounds, 1) for name in STORED), Counter()))
