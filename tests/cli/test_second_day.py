"""What an operator meets after the first run: changed settings, a second site, a topic for each table."""

from tests.cli.site import TABLES, found
from tests.support.waiting import eventually


def test_check_names_another_site_that_writes_to_the_same_topic(site):
    site.write(1)
    site.run()
    site.mirrored()
    assert ("mapping m", "other sites") not in found(site("check", "--json"), "warning")

    site.configure(name=f"{site.name}-b")

    text = found(site("check", "--json"), "warning")["mapping m", "other sites"]
    assert f"The site {site.name!r} also writes to {site.name!r}" in text


def test_the_name_is_needed_only_among_several_mappings(site):
    site("offsets", "set", "latest", "--yes")
    assert "m is paused" in site("pause").out
    assert "m is resumed" in site("resume").out
    assert site("preview", "-n", 0, "--json").json["schemas"]
    assert "not a position" in site("offsets", "set", "m", code=2).err

    (mapping,) = site.config["mappings"]
    site.configure(mappings=[mapping, mapping | {"name": "n"}])

    assert "Name the mapping. The configuration has: m, n." in site("pause", code=2).err


def test_a_refused_login_names_the_file_that_holds_the_password(site, tmp_path):
    (file := tmp_path / "password").write_text("not-the-password\n")
    site.configure(tdengine=site.config["tdengine"] | {"password_file": str(file)})

    for command in ("pause", "verify"):
        said = site.command(command).stderr
        assert f"`tdengine.password_file` ({file})" in said
        assert "not-the-password" not in said


def test_topics_for_tables_are_capped_through_restarts_and_verified(site):
    site.configure({"kafka_topic": "{name}.{table}", "max_table_topics": TABLES - 1, "format": "line"})
    site.write(2)
    assert (
        f"{TABLES} tables each get"
        in found(site("check", "--json", code=1), "failed")["mapping m", "table topics"]
    )

    def topics():
        return [topic for topic in site.reader.topics() if topic.startswith(f"{site.name}.")]

    bridge = site.run()
    for _ in range(2):
        eventually(lambda: any("max_table_topics" in (v["reason"] or "") for v in bridge.vgroups()))
        assert len(topics()) < TABLES
        assert bridge.terminate() == 0
        bridge.restart()

    site.configure({"max_table_topics": TABLES})
    eventually(lambda: len(list(site.reader.messages(*topics(), settled=False))) == site.meters.written)
    assert all(m.topic() == f"{site.name}.{m.key().decode()}" for m in site.reader.messages(*topics()))
    assert site.verify().json["verified"] == site.meters.written


def test_tables_that_one_sink_could_not_key_alike_are_named_until_their_times_have_one_name(site):
    site.configure({"format": "connect-json", "kafka_topic": "{name}.{stable}"})
    site.map_database()
    site.tdengine.execute(
        f"CREATE TABLE {site.database}.pairs (at_time TIMESTAMP, k INT PRIMARY KEY, ts INT)",
        f"INSERT INTO {site.database}.pairs VALUES (1700000000000, 1, 5)",
    )
    before = found(site("check", "--json"), "warning")
    assert "'at_time', 'ts'" in before["mapping m", "timestamp names"]
    assert "Rows of 'pairs'" in before["mapping m", "composite keys"]

    site.configure({"timestamp_name": "ts"})

    assert ("mapping m", "timestamp names") not in found(site("check", "--json"), "warning")
    site.run()
    (record,) = eventually(lambda: site.reader.read(f"{site.name}.pairs"))
    assert (record.value["payload"]["ts"], record.value["payload"]["ts_int"]) == (1700000000000, 5)
    assert site.verify().json["verified"] == 1


def test_preview_shows_lines_as_they_are(site):
    site.configure({"format": "tdengine-line"})
    site.write(1)

    shown = site("preview", "-n", 1).out

    assert f"in {site.name}, as tdengine-line" in shown
    assert any(line.startswith("meters,") and line.endswith(" 1700000000000") for line in shown.splitlines())
