"""Plants marked values in what `columns` leaves out, and searches everything that the bridge writes."""

import base64
import json
import os
import random
import re
from collections import Counter
from itertools import count

import pytest

from bridge.devstack.bridge_process import command
from tests.e2e.site import arrives
from tests.support.waiting import eventually

FORMATS = ("avro", "json", "connect-json", "line", "tdengine-json", "tdengine-line")
SEEDS = range(int(os.environ.get("LEAK_SEEDS", "1")))
WORD, NUMBER = "SECRETS", 1_987_654_321
T0 = 1_700_000_000_000
# Each leaves out the same values. No later name of a marked column is among them.
CHOICES = (
    {"exclude": ["Operator", "salary", "turbines.landowner", "late*.LandOwner"]},
    {"include": ["power", "note", "farm", "renamed*"]},
)


def spellings():
    word = WORD.encode()
    yield from (word, word.hex().encode(), word.hex().upper().encode(), WORD.encode("utf-32-le"))
    yield base64.b64encode(word[:6])
    yield from (str(NUMBER).encode(), NUMBER.to_bytes(4, "little"))
    # As Avro writes it.
    yield bytes((2 * NUMBER >> 7 * at) & 0x7F | (0x80 if at < 4 else 0) for at in range(5))


class Plant:
    """Random statements. Every row has a `power` of its own, and every table the farm `north`."""

    def __init__(self, tdengine, seed):
        self.random, self.execute, self.numbers = random.Random(seed), tdengine.execute, count(1)
        self.database = tdengine.database(vgroups=2)
        self.good, self.bad = set(), set()
        self.owner_tag, self.children, self.pump = {}, {}, ["operator", "salary"]
        self.execute(
            "CREATE TABLE pump (ts TIMESTAMP, power INT, note VARCHAR(8), operator NCHAR(8), salary INT)"
        )
        self.create_stable("turbines")

    def create_stable(self, name=None):
        name = name or f"later{next(self.numbers)}"
        self.execute(
            f"CREATE STABLE {name} (ts TIMESTAMP, power INT, note VARCHAR(8), operator VARCHAR(8), "
            "salary INT) TAGS (farm VARCHAR(8), landowner VARCHAR(16))"
        )
        self.owner_tag[name] = "landowner"
        self.create_child(name)

    def create_child(self, stable=None):
        name, stable = f"t{next(self.numbers)}", stable or self.random.choice(list(self.owner_tag))
        tags = self.random.sample([("farm", "'north'"), (self.owner_tag[stable], f"'{WORD}'")], 2)
        using = "USING {} ({}) TAGS ({})".format(stable, *map(", ".join, zip(*tags, strict=True)))
        self.children[name] = stable
        if self.random.random() < 0.5:
            self.execute(f"CREATE TABLE {name} {using}")
            using = ""
        self.insert(name, using)

    def insert(self, table=None, using="", is_bad=False):
        table, power = table or self.random.choice([*self.children, "pump"]), next(self.numbers)
        note = "é" if is_bad else "ok"
        self.execute(
            f"INSERT INTO {table} {using} VALUES ({T0 + power}, {power}, '{note}', '{WORD}', {NUMBER})"
        )
        (self.bad if is_bad else self.good).add(power)

    def insert_bad(self):
        self.insert(is_bad=True)

    def set_tag(self):
        table, stable = self.random.choice(list(self.children.items()))
        self.execute(f"ALTER TABLE {table} SET TAG {self.owner_tag[stable]} = '{WORD}{next(self.numbers)}'")

    def rename_tag(self):
        stable, new = self.random.choice(list(self.owner_tag)), f"renamed{next(self.numbers)}"
        self.execute(f"ALTER STABLE {stable} RENAME TAG {self.owner_tag[stable]} {new}")
        self.owner_tag[stable] = new
        self.create_child(stable)

    def rename_column(self):
        at, new = self.random.randrange(2), f"renamed{next(self.numbers)}"
        self.execute(f"ALTER TABLE pump RENAME COLUMN {self.pump[at]} {new}")
        self.pump[at] = new
        self.insert("pump")

    def delete(self):
        table, power = self.random.choice(list(self.children)), next(self.numbers)
        self.execute(
            f"ALTER TABLE {table} SET TAG {self.owner_tag[self.children[table]]} = '{WORD}'",
            f"INSERT INTO {table} (ts, operator, note) VALUES ({T0 - power}, '{WORD}', 'gone')",
            f"DELETE FROM {self.children[table]} WHERE ts = {T0 - power} "
            f"AND {self.owner_tag[self.children[table]]} = '{WORD}'",
        )

    def change(self):
        steps = [self.create_stable, self.create_child, self.insert, self.insert_bad, self.delete]
        steps += [self.set_tag, self.rename_tag, self.rename_column] * 2
        for step in self.random.sample(steps, len(steps)):
            step()


def values(site, topic):
    return [message.value() for message in site.reader.messages(topic, settled=False)]


def powers(site):
    """How often each format's topic has each row."""
    found = Counter(("avro", record.value["power"]) for record in site.read(f"{site.name}.avro"))
    for message in site.reader.messages(*(f"{site.name}.{text}" for text in FORMATS[1:]), settled=False):
        if match := re.search(rb'power(?:=|":|":\{[^}]*"value":)(\d+)', message.value()):
            found[message.topic().rpartition(".")[2], int(match[1])] += 1
    return found


def everything(site, said):
    """Each place's name and bytes."""
    yield from said
    topics = [topic for topic in site.reader.topics() if site.name in topic]
    for message in site.reader.messages(*topics, settled=False):
        topic = message.topic()
        yield topic, repr(message.headers()).encode() + topic.encode()
        yield topic, (message.key() or b"") + b" " + (message.value() or b"")
    redis = site.redis.client()
    for key in redis.keys(f"*{site.name}*"):
        read = {"hash": redis.hgetall, "string": redis.get}.get(redis.type(key), str)
        yield "redis", repr((key, read(key))).encode()
    for bridge in site.bridges:
        yield "log", bridge.output.encode()
        for route in ("/", "/status", "/metrics", "/readyz", "/healthz"):
            yield route, bridge.get(route)[1].encode()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", SEEDS)
def test_no_marked_value_leaves_tdengine(site, seed):
    plant = Plant(site.tdengine, seed)
    site.tdengine.expire_wal(plant.database)
    for number, format_ in enumerate(FORMATS):
        site.map(
            format_,
            None,
            database=plant.database,
            format=format_,
            columns=CHOICES[(number + seed) % 2],
            meta_topic=f"{site.name}.events.{format_}",
            charset="ascii",
            on_bad_row="dead_letter",
            max_dead_letter_share=1,
            on_partial=plant.random.choice(["keep", "fill"]),
            audit={"interval_s": 2},
        )

    def all_come(formats=FORMATS, times=1):
        def have_come():
            found = powers(site)
            return all(found[format_, power] >= times for format_ in formats for power in plant.good)

        arrives(have_come)

    first = site.start(env={"TMQ_BRIDGE_LOG__LEVEL": "debug"})
    all_come()
    plant.change()
    all_come()
    # The next changes meet no bridge, and another replica reads them.
    first.terminate()
    plant.change()
    said = []

    def say(*arguments):
        done = command(site.path, *arguments)
        said.append((arguments[0], (done.stdout + done.stderr).encode()))
        return done

    second = site.start(env={"TMQ_BRIDGE_LOG__LEVEL": "debug"})
    all_come()
    mapping = FORMATS[seed % 2]
    backfill = say("backfill", mapping)
    assert backfill.returncode == 1 and "only as dead letters" in backfill.stdout + backfill.stderr
    all_come([mapping], times=2)
    eventually(lambda: all(vgroup["audit"]["audited_until"] for vgroup in second.vgroups()))
    assert "north" in say("preview", mapping, "-n", "100", "--json").stdout
    assert "was renamed from 'landowner'" in " ".join(say("check").stdout.split())
    say("status", "--json")
    verified = say("verify", mapping, "--json")

    assert verified.returncode == 0, verified.stdout + verified.stderr
    places = list(everything(site, said))
    assert [(place, text) for place, text in places if any(mark in text for mark in spellings())] == []
    # The search has seen the places where the unmarked values are.
    assert {place for place, text in places if b"north" in text} >= {
        f"{site.name}.{part}{format_}" for format_ in FORMATS for part in ("", "events.")
    }
    letters = [json.loads(value) for value in values(site, site.dead_letter_topic)]
    assert {letter["columns"][1]["value"] for letter in letters if letter["kind"] == "row"} == plant.bad
    assert not any("tmq.repair" in record.headers for record in site.read(f"{site.name}.avro"))
