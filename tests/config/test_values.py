import pytest

from tests.config.samples import CLEAN, LEAST, mapping

BROKERS = "127.0.0.1:9092,127.0.0.1:9093"


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        (BROKERS, "['127.0.0.1:9092', '127.0.0.1:9093']"),
        (BROKERS, "127.0.0.1:9092, 127.0.0.1:9093,"),
        (BROKERS, "PLAINTEXT://127.0.0.1:9092 PLAINTEXT://127.0.0.1:9093"),
        ("ws://127.0.0.1:6041", "http://127.0.0.1:6041/"),
        ("ws://127.0.0.1:6041", "HTTP://127.0.0.1:6041/rest/sql"),
        ("ws://127.0.0.1:6041", "ws://127.0.0.1:6041/ws"),
        ("ws://127.0.0.1:6041", "127.0.0.1:6041"),
        ("ws://127.0.0.1:6041", "127.0.0.1"),
        ('127.0.0.1:6041\n  user: bridge\n  password: "0755"', "bridge:07%355@127.0.0.1:6041"),
        ("redis://127.0.0.1:6379", "127.0.0.1:6379"),
        ("user: bridge", "user: ' bridge '"),
        ('"0755"', "0755"),
        ('"0755"', "0755  # changed in May"),
        ("latest", "LATEST"),
        ("false", "No"),
        ("false", "'FALSE'"),
        ("mappings:", "schema_registry:\nhttp:\nmappings:"),
    ],
)
def test_another_spelling_gives_the_same_settings(load, clean, typed):
    assert clean in CLEAN
    assert load(CLEAN.replace(clean, typed)) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("mappings: []", "bridge.yaml: name: is required"),
        (LEAST.replace("name: a", "name: plänt"), "ASCII"),
        (LEAST + "kafak: {}", "kafak: unknown key. Did you mean `kafka`?"),
        (LEAST + "_env_file: x", "_env_file: unknown key"),
        (LEAST + "kafka: {bootstrap.servers: x}", "Did you mean `bootstrap_servers`?"),
        (LEAST + "kafka: {tls: {cafile: x}}", "kafka.tls.cafile: unknown key. Did you mean `ca_file`?"),
        (LEAST + "kafka: {tls: {ca_file: no.pem}}", "no.pem is not a readable file"),
        (LEAST + "kafka: {bootstrap_servers: 'a:1;b:2'}", "with commas"),
        (LEAST + "kafka: {bootstrap_servers: 'SASL_SSL://127.0.0.1:1'}", "Set `tls: true`"),
        (LEAST + "kafka: {sasl: {user: u}}", "set `password`"),
        (LEAST + "kafka: {properties: {acks: 1}}", "to keep exactly-once"),
        (LEAST + "kafka: {properties: {topic.acks: 1}}", "to keep exactly-once"),
        (LEAST + "kafka: {properties: {lingr.ms: 1}}", "no such setting"),
        (LEAST + "tdengine: {url: '127.0.0.1:6030'}", "native port"),
        (LEAST + "tdengine: {url: 'jdbc:TAOS-RS://127.0.0.1:6041'}", "ws://host:port"),
        (LEAST + "tdengine: {tls: true}", "Start the URL with wss://"),
        (LEAST + "redis: {url: '127.0.0.1/zero'}", "database number"),
        (LEAST + "http: {port: 70000}", "http.port: should be less than or equal to 65535"),
        (LEAST + "  - tmq_topic: t", "two mappings are named 't'"),
        ("name: a\nmappings: {tmq_topic: t}", "must be a list"),
        ("name: a\nmappings: [{tmq_topic: a, name: a.b}]", "ASCII letters"),
        (mapping("tmq_topics: u"), "mappings[0].tmq_topics: unknown key. Did you mean `tmq_topic`?"),
        (mapping("start: soon"), "'earliest', 'latest', 'history' or 'none'"),
        (mapping("key: tbname"), "a list of fields"),
        (mapping("kafka_topic: '{child}'"), "{stable}"),
        (mapping("meta_topic: '{stable}'"), "may hold {name} and {topic}"),
        (mapping("meta_key: '{0}'"), "only in {table}"),
        (mapping("meta_topic: '{name}.x', heartbeat_topic: a.x"), "a topic of its own"),
        (mapping("kafka_topic: '{name}', heartbeat_topic: a"), "a topic of its own"),
        (mapping(f"heartbeat_topic: '{'x' * 248}{{name}}{{topic}}'"), "1 to 249"),
        (mapping("headers: {tmq.source: x}"), "the bridge's own"),
        (mapping(f"headers: {{a: {'x' * 5000}}}"), "4096 bytes"),
        (mapping("charset: klingon"), "unknown charset"),
        (mapping("gap_window_s: inf"), "finite"),
        (mapping("fields: {tbname: x}"), "the bridge's own fields"),
        (mapping("columns: {rename: {a: c, b: c}}"), "the same name"),
        (mapping("topic: {config: {cleanup.policy: compact}}"), "allow_compaction"),
    ],
)
def test_a_wrong_value_names_its_key_and_remedy(refusal, content, message):
    assert message in refusal(content)


def test_all_faults_are_told_at_once(refusal):
    assert len(refusal(mapping("start: soon, format: xml") + "redis: {port: 1}").splitlines()) == 3


def test_short_forms(load):
    settings = load(mapping("commit_bytes: 2MiB, tables: {exclude: 'test_*'}") + "kafka: {tls: on}")
    assert settings.kafka.tls is not None
    assert settings.mappings[0].commit_bytes == 2 << 20
    assert list(filter(settings.mappings[0].tables.allows, ["test_1", "d1"])) == ["d1"]


def test_variables_override_single_keys(load, monkeypatch):
    monkeypatch.setenv("TMQ_BRIDGE_TDENGINE__PASSWORD", "0123")
    monkeypatch.setenv("TMQ_BRIDGE_REDIS__URL", "")
    monkeypatch.setenv("TMQ_BRIDGE_PORT", "tcp://127.0.0.1:9464")
    settings = load(CLEAN)
    assert (settings.tdengine.user, settings.tdengine.secret()) == ("bridge", "0123")
    assert settings.redis.url == "redis://127.0.0.1:6379"


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ("TMQ_BRIDGE_TDENGINE__PASSWD", "TMQ_BRIDGE_TDENGINE__PASSWD: tdengine.passwd: unknown key"),
        ("TMQ_BRIDGE_TDENGIN__PASSWORD", "Did you mean `tdengine`?"),
        ("TMQ_BRIDGE_HTTP__PORT", "TMQ_BRIDGE_HTTP__PORT: http.port:"),
        ("TMQ_BRIDGE_KAFKA", "names a whole section"),
    ],
)
def test_a_wrong_variable_is_named(refusal, monkeypatch, variable, message):
    monkeypatch.setenv(variable, "hush")
    said = refusal(LEAST)
    assert message in said
    assert "hush" not in said


@pytest.mark.parametrize(
    ("database", "remedy"),
    [("[a, b]", "its own '- database:' line"), ("power.meters", "`stables.include`"), ("'`P`'", "backticks")],
)
def test_a_database_that_is_written_as_in_sql_or_as_a_list_gets_its_remedy(refusal, database, remedy):
    assert remedy in refusal(f"name: a\nmappings:\n  - database: {database}\n")
