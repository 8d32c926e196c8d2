import pytest

from bridge.config.load import load_settings
from bridge.tdengine.sql import identifier
from tests.cli.site import nowhere
from tests.support.waiting import eventually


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


def test_a_database_with_no_topic_gets_one_only_when_asked(init, tdengine, tmp_path):
    database, path = tdengine.database(), tmp_path / "bridge.yaml"
    statement = f"CREATE TOPIC `{database}` AS DATABASE `{database}`;"
    assert statement in init("--database", database, code=1).out
    assert not path.exists()

    init("--database", database, "--create-tmq-topics")
    assert [mapping.tmq_topic for mapping in load_settings(path).mappings] == [database]
    assert f"Its rows go to {database}.<supertable>," in path.read_text()
    assert "--force" in init("--database", database, code=2).err
    assert "CREATE" not in init("--database", database, "--force").out


def test_supertables_get_their_own_topics_and_what_is_left_out_is_told(init, tdengine):
    database = tdengine.database()
    tdengine.execute(
        "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)", "CREATE TABLE n (ts TIMESTAMP, v INT)"
    )
    said = init("--database", database, "--create-tmq-topics").out
    assert f"which mirrors {database}_m." in said
    assert "such as 'n'" in said


def test_odd_names_stay_text(init, tdengine, tmp_path):
    database = tdengine.database()
    topic, stable = f"{database} #温: 'x'", "a b;--"
    tdengine.execute(
        "CREATE STABLE covered (ts TIMESTAMP, v INT) TAGS (g INT)",
        f"CREATE STABLE {identifier(stable)} (ts TIMESTAMP, v INT) TAGS (g INT)",
        f"CREATE TOPIC {identifier(topic)} AS SELECT tbname, ts\nFROM covered",
    )
    assert f"AS STABLE `{database}`.`a b;--`;" in init("--database", database).out

    init("--database", database, "--create-tmq-topics", "--force")
    mappings = load_settings(tmp_path / "bridge.yaml").mappings
    assert [mapping.tmq_topic for mapping in mappings] == [topic, f"{database}_a_b_--"]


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
