"""A writer has cut a table's name inside a character. Each remedy is applied as the message spells it."""

import json
import re
import struct
from contextlib import closing

import pytest
from ruamel.yaml import YAML

from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import command
from bridge.tdengine.failover import connect
from bridge.tdengine.libtaos import library

T0 = 1_700_000_000_000
CUT = "[1]泵站".encode()[:-1]
# A pattern with a wildcard for the cut character would leave this table out too.
WHOLE = "[1]泵站"


def execute_bytes(tdengine, sql):
    """JSON could not carry the statement."""
    with closing(connect(tdengine.settings())) as session:
        if tdengine.settings().native:
            result = library().taos_query(session._connection, sql)
            code = library().taos_errno(result)
            library().taos_free_result(result)
        else:
            frame = struct.pack("<QQQHI", 1, 0, 6, 1, len(sql)) + sql
            code = json.loads(session._socket._exchange(frame, None))["code"]
    assert code == 0


def write(site, database, time):
    for name in (CUT, WHOLE.encode()):
        sql = b"INSERT INTO %b.`%b` USING %b.m TAGS (1) VALUES (%d, 1)"
        execute_bytes(site.tdengine, sql % (database.encode(), name, database.encode(), time))


def mapped(site, definition=None, **settings):
    database = site.tdengine.database()
    site.tdengine.execute("CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)")
    source = {"tmq_topic": site.tdengine.topic(definition)} if definition else {"database": database}
    site.config["mappings"] = [{"name": "m", "kafka_topic": f"{site.name}.rows"} | source | settings]
    return database, site.config["mappings"][0]


def pattern_in(message):
    return YAML(typ="safe").load(re.search(r'adding (".*?"), with the double quotes', message)[1])


def verify(site):
    done = command(site.save(), "verify", "m", "--json", "--append-only")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("start", ["earliest", "history"])
def test_the_remedy_of_the_stop_lets_the_other_tables_flow(site, start):
    database, mapping = mapped(site, start=start, on_bad_row="stop")
    write(site, database, T0)
    bridge = site.start()
    reason = bridge.reaches("stopped", saying="is not UTF-8")["reason"]

    mapping["tables"] = {"exclude": [pattern_in(reason)]}
    site.reload(bridge)
    write(site, database, T0 + 1)
    site.records(2, mapping["kafka_topic"])

    report = verify(site)
    assert (report["result"], report["verified"]) == ("match", 2)
    assert {record.value["tbname"] for record in site.read(mapping["kafka_topic"])} == {WHOLE}


@pytest.mark.parametrize("definition", [None, "SELECT tbname, ts, v FROM m"])
def test_by_default_the_other_tables_are_copied_and_it_is_a_hole(site, definition):
    database, mapping = mapped(site, definition, start="history")
    write(site, database, T0)
    bridge = site.start()

    reason = bridge.reaches("degraded", saying="is not UTF-8")["reason"]
    assert [record.value["tbname"] for record in site.records(1, mapping["kafka_topic"])] == [WHOLE]

    site.command(*re.search(r"`tmq-bridge (holes .*?)`", reason)[1].split())
    bridge.reaches("running")


def test_verify_judges_the_other_tables_and_names_the_cause(site):
    database, mapping = mapped(site, start="earliest", on_bad_row="dead_letter")
    write(site, database, T0)
    site.start()
    site.records(1, site.dead_letter_topic)

    report = verify(site)
    assert (report["verified"], report["missing"], report["not_judged"]) == (1, 0, {"dead_letter": 1})

    mapping["tables"] = {"exclude": [pattern_in(" ".join(report["notes"]))]}
    assert verify(site)["result"] == "match"


@pytest.mark.real_tdengine
def test_a_query_topic_leaves_the_table_out_by_its_filter(site):
    query = "SELECT tbname, ts, v FROM m"
    database, mapping = mapped(site, query, start="earliest", on_bad_row="stop")
    write(site, database, T0)
    bridge = site.start()
    condition = re.search(r"`(CAST.*?)`", bridge.reaches("stopped", saying="is not UTF-8")["reason"])[1]
    bridge.terminate()

    with Admin(site.tdengine.url) as admin:
        admin.drop_topic(mapping["tmq_topic"])
    site.tdengine.execute(f"CREATE TOPIC {mapping['tmq_topic']} AS {query} WHERE {condition}")
    site.start()

    assert [record.value["tbname"] for record in site.records(1, mapping["kafka_topic"])] == [WHOLE]
    assert verify(site)["result"] == "match"
