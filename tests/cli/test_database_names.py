"""Every name that TDengine allows for a database is mirrored, and every command works on it."""

from bridge.tdengine.own_topics import changes_topic, rows_topic
from bridge.tdengine.sql import identifier
from tests.cli.site import found, own_topics
from tests.support.tdengine import unique
from tests.support.waiting import eventually

# Each has the 64 bytes that TDengine allows, once its random part is in front.
ODD_NAMES = {
    "plain": "a" * 54,
    "hyphen and capitals": "-Wind-Farm" * 5 + "Nord",
    "Chinese": "风电场" * 6,
    "punctuation": """ a`b'c"d\\e:f/g{h}%*;,?#$ [x] """.ljust(54, "_"),
}


def test_the_topics_of_names_that_fit_are_those_of_every_release():
    assert changes_topic("a" * 45).name == "tmq_bridge_changes_" + "a" * 45
    assert rows_topic("a" * 48).name == "tmq_bridge_rows_" + "a" * 48
    assert changes_topic("Wind-Farm").name == "tmq_bridge_changes__ind__arm_8ddbb2c7"
    assert changes_topic("A" * 36).name == "tmq_bridge_changes_" + "_" * 36 + "_a3b99d59"


def test_long_names_that_differ_at_their_end_get_topics_of_their_own():
    names = {changes_topic("a" * 63 + last).name for last in "abA-"}
    assert list(map(len, names)) == [64] * 4


def test_databases_with_odd_names_are_mirrored_verified_and_removed(site):
    databases = []
    for ending in ODD_NAMES.values():
        databases.append(site.tdengine.database(name=unique("") + ending))
        site.tdengine.execute(
            "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)",
            "INSERT INTO d USING m TAGS (1) VALUES (now, 7)",
        )
    site.configure(mappings=[{"database": database, "start": "history"} for database in databases])
    site("check")
    requirements = site("check", "--requirements", "--json").json
    topics = [topic["name"] for topic in requirements["topics"] if topic["holds"] == "rows"]
    names = [mapping["name"] for mapping in site("status", "--json", code=None).json["mappings"]]

    with site.run() as bridge:
        eventually(lambda: len(site.reader.read(*topics, settled=False)) == len(databases))
        for database in databases:
            site.tdengine.execute(f"INSERT INTO {identifier(database, 'd')} VALUES (now + 1s, 8)")
        eventually(lambda: len(site.reader.read(*topics, settled=False)) == 2 * len(databases))
        eventually(lambda: {mapping["state"] for mapping in bridge.mappings().values()} == {"running"})
        done = site.command("verify", names[-1])
        assert done.returncode == 0, done.stdout + done.stderr

    assert [[record.value["v"] for record in site.reader.read(topic)] for topic in topics] == [[7, 8]] * 4
    site("preview", names[-1])
    eventually(lambda: site("remove", names[-1], "--yes", code=None).code == 0)
    assert own_topics(site.tdengine, databases[-1]) == []


def test_a_topic_with_a_long_name_is_refused_only_if_it_must_be_read_itself(site):
    stable, query = (unique(kind).ljust(65, "x") for kind in ("stable", "query"))
    site.tdengine.execute(
        f"CREATE TOPIC {stable} AS STABLE meters", f"CREATE TOPIC {query} AS SELECT * FROM meters"
    )
    site.configure({"tmq_topic": stable})
    site("check")
    site.write(1)
    assert site("preview", "m", "--json").json["records"]

    site.configure({"tmq_topic": query})
    assert (
        "longer than 64 bytes" in found(site("check", "--json", code=1), "failed")["mapping m", "TMQ topic"]
    )
