"""A chunk of the journal comes back from its packed form, and a damaged one is refused."""

import random
import zlib
from contextlib import suppress

import pytest

from bridge.kafka.packing import pack, unpack
from bridge.records.digest import EARLIEST, LATEST, Kind
from bridge.records.journal import Writer


def random_chunk(chance):
    writer = Writer()
    for _ in range(chance.randrange(60)):
        time = chance.choice([EARLIEST, LATEST, -1, 0, 1_700_000_000_000 + chance.randrange(99)])
        name, key = chance.choice([b"", b"d1", b"x" * 192]), chance.choice([0, chance.getrandbits(64)])
        writer.entry(
            chance.choice(list(Kind)), name, time, key, chance.getrandbits(32), chance.choice([1, -3])
        )
    return b"".join(writer.chunks())


def test_any_chunk_comes_back():
    chance = random.Random(1)
    for _ in range(300):
        chunk = random_chunk(chance)
        assert unpack(pack(chunk)) == chunk


def test_the_stored_form():
    writer = Writer()
    for time in (5, 4):
        writer.entry(Kind.LIVE, b"d", time, checksum=0xA0 + time)
    assert pack(writer.chunks()[0]).hex() == "".join(
        ["07000000", "10000000", "00016400000200", "0a01" + "00" * 14, "a5000000a4000000"]
    )


def test_regular_timestamps_take_almost_no_room():
    chance, writer = random.Random(2), Writer()
    for row in range(2000):
        writer.entry(Kind.LIVE, b"d1", 1_700_000_000_000 + 1000 * row, checksum=chance.getrandbits(32))
    chunk = b"".join(writer.chunks())
    assert len(zlib.compress(pack(chunk))) < 4.3 * 2000 < 6 * 2000 < len(zlib.compress(chunk))


def test_damage_is_refused_or_keeps_the_length():
    chance = random.Random(3)
    for _ in range(2000):
        if not (chunk := random_chunk(chance)):
            continue
        with pytest.raises(ValueError, match="journal"):
            unpack((packed := pack(chunk))[: chance.randrange(len(packed))])
        for convert, data, growth in ((pack, bytearray(chunk), 8), (unpack, bytearray(packed), -8)):
            data[chance.randrange(min(len(data), 30))] = chance.randrange(256)
            with suppress(ValueError):
                assert len(convert(bytes(data))) == len(data) + growth
