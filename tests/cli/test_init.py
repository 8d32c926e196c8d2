import pytest

from bridge.config.load import load_settings
from bridge.tdengine import topic_room
from bridge.tdengine.sql import identifier
from tests.cli.site import nowhere, own_topics
from tests.support.waiting import eventually

COLUMNS = "(ts TIMESTAMP, v INT)"


def mappings_in(folder):
    """Each with only the keys that the file sets."""
    mappings = load_settings(folder / "bridge.yaml").mappings
    return [mapping.model_dump(mode="json", exclude_unset=True) for mapping in mappings]


@pytest.fixture
def init(terminal, tdengine, tmp_path):
    def run(*arguments, **options):
        services = "--tdengine", tdengine.url, "--kafka", nowhere(), "--redis", nowhere()
        return terminal("init", "-c", tmp_path / "bridge.yaml", *services, *arguments, **options)

    return run


def test_what_it_writes_mirrors_rows(site, redis):
    site.write(1)
    site.path.unlink()
    services = "--tdengine", site.tdengine.url, "--kafka", site.kafka.bootstrap_servers, "--redis", redis.url
    site("init", "--name", site.name, "--database", site.database, *services)
    assert f"Its rows go to {site.topic}," in site.path.read_text()

    site("check")
    site.run()
    eventually(lambda: site.meters.judge(site.reader.read(site.topic, settled=False)).exact)


def test_a_database_gets_one_mapping_and_its_topics_only_when_asked(init, tdengine, tmp_path):
    database = tdengine.database()
    tdengine.execute(*(f"CREATE STABLE s{n} {COLUMNS} TAGS (g INT)" for n in range(31)))
    expected = [{"database": database, "name": database}]

    assert init("--database", database).out.count("CREATE TOPIC") == 2
    assert (mappings_in(tmp_path), own_topics(tdengine, database)) == (expected, [])
    assert f"Its rows go to {database}.<supertable>," in (tmp_path / "bridge.yaml").read_text()
    assert "--force" in init("--database", database, code=2).err

    init("--database", database, "--create-tmq-topics", "--force")
    assert len(own_topics(tdengine, database)) == 2
    said = init("--database", database, "--force").out
    assert "CREATE" not in said
    assert "Left out" not in said
    assert mappings_in(tmp_path) == expected


def test_the_user_s_topics_keep_their_mappings_and_the_database_takes_the_rest(init, tdengine, tmp_path):
    database = tdengine.database()
    tdengine.execute(
        *(f"CREATE STABLE {name} {COLUMNS} TAGS (g INT)" for name in ("covered", "rest")),
        "CREATE TABLE r1 USING rest TAGS (1)",
        f"CREATE TOPIC {database} AS STABLE covered WHERE g = 1",
        f"CREATE TOPIC {database}_q AS SELECT ts, v FROM r1",
    )
    said = init("--database", database, "--history").out
    assert "cannot be copied" in said
    assert "Of 'covered', only the rows that pass" in said
    assert mappings_in(tmp_path) == [
        {"tmq_topic": database, "name": database, "start": "history"},
        {"tmq_topic": f"{database}_q", "name": f"{database}_q"},
        {
            "database": database,
            "name": f"{database}_2",
            "start": "history",
            "stables": {"exclude": ["covered"]},
            "tables": {"exclude": ["r1"]},
        },
    ]

    tdengine.execute(f"CREATE TOPIC {database}_all AS DATABASE {database}")
    assert "both have rows of 'covered'" in init("--database", database, "--force").out
    assert not any("database" in mapping for mapping in mappings_in(tmp_path))


def test_what_has_no_rows_is_named_as_left_out(init, tdengine, tmp_path):
    database = tdengine.database()
    tdengine.execute(
        f"CREATE STABLE mirage {COLUMNS} TAGS (g INT) VIRTUAL 1",
        f"CREATE TOPIC {database}_v AS STABLE mirage",
        f"CREATE TOPIC {database}_m ONLY META AS DATABASE {database}",
    )
    said = init("--database", database).out
    assert f"'{database}_m' is ONLY META" in said
    assert f"'{database}_v' reads the virtual supertable" in said
    assert "left out, since they store no rows: 'mirage'" in said
    assert mappings_in(tmp_path) == [{"database": database, "name": database}]


@pytest.mark.parametrize("limit_is_known", [True, False])
def test_nothing_is_made_that_cannot_be_finished(terminal, simulator, tmp_path, monkeypatch, limit_is_known):
    if not limit_is_known:
        monkeypatch.setattr(topic_room, "_topic_limit", lambda _: None)
    simulator.database()
    without_wal = simulator.sim.databases[simulator.database(wal_retention_period=0)]
    simulator.sim.max_topics = 3
    command = "init", "-c", tmp_path / "bridge.yaml", "--tdengine", simulator.url, "--create-tmq-topics"

    assert "tmqMaxTopicNum" in terminal(*command, code=1).err
    assert any("CREATE TOPIC" in sql for sql in simulator.sim.statements) == (not limit_is_known)
    assert (simulator.sim.topics, without_wal.wal_retention_s, list(tmp_path.iterdir())) == ({}, 0, [])

    simulator.sim.max_topics = 4
    terminal(*command)
    assert (len(simulator.sim.topics), without_wal.wal_retention_s) == (4, 86400)


def test_odd_names_stay_text(init, tdengine, tmp_path):
    database = tdengine.database()
    topic, stable = f"{database} #温: 'x'", "a [b]*;--"
    tdengine.execute(
        f"CREATE STABLE {identifier(stable)} {COLUMNS} TAGS (g INT)",
        f"CREATE STABLE `a bc;--` {COLUMNS} TAGS (g INT)",
        f"CREATE TOPIC {identifier(topic)} AS SELECT tbname, ts\nFROM {identifier(stable)}",
    )
    init("--database", database)
    query, rest = load_settings(tmp_path / "bridge.yaml").mappings
    assert query.tmq_topic == topic
    assert (rest.stables.allows(stable), rest.stables.allows("a bc;--")) == (False, True)


def test_it_writes_no_secret(init, tdengine, tmp_path, monkeypatch):
    database = tdengine.database()
    monkeypatch.setenv("TMQ_BRIDGE_TDENGINE__PASSWORD", "taosdata")
    said = init("--database", database, "--create-tmq-topics", "--redis", f"redis://:hush@{nowhere()}").out
    text = (tmp_path / "bridge.yaml").read_text()
    assert "TMQ_BRIDGE_REDIS__PASSWORD" in said
    assert "hush" not in text + said
    assert "taosdata" not in text + said


def test_wrong_options_are_named(init):
    assert "no dots" in init("--name", "a.b", code=2).err
    assert "There is no database 'nothing'" in init("--database", "nothing", code=1).err
