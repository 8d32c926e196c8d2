import codecs
import json

import pytest
from ruamel.yaml import YAML

from bridge.config.base import ConfigError
from bridge.config.load import load_settings
from tests.config.samples import CLEAN, LEAST

AS_DATA = YAML(typ="safe").load(CLEAN)
SAVED_AS = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 unmarked": CLEAN.encode("utf-16-le"),
    "UTF-16 big-endian, unmarked": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "UTF-32 big-endian": codecs.BOM_UTF32_BE + CLEAN.encode("utf-32-be"),
    "UTF-32 unmarked": CLEAN.encode("utf-32-le"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "  \n\n"),
    "document marks": f"---\n{CLEAN}---\n",
    "no last newline": CLEAN.rstrip(),
    "JSON": json.dumps(AS_DATA, separators=(",", ":")),
    "JSON with tabs": json.dumps(AS_DATA, indent="\t", ensure_ascii=False),
}


def test_the_clean_file_is_read_as_written(load):
    settings = load(CLEAN)
    assert settings.tdengine.secret() == "0755"
    assert not settings.kafka.create_topics
    assert settings.mappings[0].fields == {"site": "Zürich 😀"}


@pytest.mark.parametrize("form", SAVED_AS)
def test_how_a_file_was_saved_changes_nothing(load, form):
    assert load(SAVED_AS[form]) == load(CLEAN)


def bomb():
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 9)]
    return "\n".join(lines)


REFUSED = {
    "empty": ("# nothing\n", "bridge.yaml: is empty"),
    "a list": ("- a\n", "must hold keys and values"),
    "repeated key": (LEAST + "name: b\n", "bridge.yaml:4: `name` is repeated"),
    "two documents": (f"{LEAST}---\n{LEAST}", "several YAML documents"),
    "Latin-1": (b"name: Z\xfcrich\n", "Save it as UTF-8"),
    "control character": ("name: a\x01\n", "control characters"),
    "fence": (f"```yaml\n{LEAST}```\n", "bridge.yaml:1: is a Markdown fence"),
    "tab": (LEAST + "redis:\n\turl: x\n", "bridge.yaml:5: is indented with a tab"),
    "no-break space after a key": (LEAST.replace("name: ", "name:\u00a0"), "bridge.yaml:1: has a no-break"),
    "no-break indent": (LEAST + "redis:\n\u00a0\u00a0url: x\n", "bridge.yaml:5: has a no-break"),
    "full-width colon": (LEAST.replace("name: ", "name\uff1a"), "bridge.yaml:1: has a full-width colon"),
    "curly quotes": (LEAST + "redis:\n  password: \u201cx\u201d\n", "bridge.yaml:5: has typographic quotes"),
    "JSON comment": ('{\n  // why\n  "name": "a"\n}', "bridge.yaml:2: is a comment of another"),
    "template": (LEAST + "    kafka_topic: {topic}.{stable}\n", "bridge.yaml:4:"),
    "bare placeholder": (LEAST + "    kafka_topic: {topic}\n", "Put it in quotes"),
    "too large": (LEAST + "#" * 2**20, "larger than 1 MiB"),
    "too deep": ("a: " + "[" * 30 + "]" * 30, "more than 20 levels"),
    "far too deep": ("[" * 1500, "more than 20 levels"),
    "alias of itself": ("a: &a [*a]\n", "holds itself"),
    "alias expansion": (bomb(), "more than 100,000 values"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_that_cannot_be_read_names_the_cause(refusal, case):
    content, cause = REFUSED[case]
    assert cause in refusal(content)


def test_mappings_can_share_keys(load):
    settings = load("name: a\nmappings:\n- &m {tmq_topic: t, on_gap: skip}\n- {<<: *m, tmq_topic: u}\n")
    assert [(m.name, m.on_gap) for m in settings.mappings] == [("t", "skip"), ("u", "skip")]


def test_a_folder_adds_its_files_up(tmp_path):
    (tmp_path / "a.yaml").write_text(LEAST + "redis: {user: u}\n")
    (tmp_path / "b.YML").write_text("mappings: [{tmq_topic: u}]\nredis: {password: p}\n")
    (tmp_path / "c.json").write_text('{"name": "a", "mappings": [{"tmq_topic": "v"}]}')
    (tmp_path / ".a.yaml").write_text("name: [")
    (tmp_path / "a.yaml.bak").write_text("name: [")
    settings = load_settings(tmp_path)
    assert [mapping.name for mapping in settings.mappings] == ["t", "u", "v"]
    assert (settings.redis.user, settings.redis.secret()) == ("u", "p")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("name: b", r"b\.yaml: name: is also set in .*a\.yaml"),
        ("mappings: [{tmq_topic: t}]", "two mappings are named 't'"),
        ("mappings: [{tmq_topic: u, start: soon}]", r"b\.yaml: mappings\[0\]\.start: "),
    ],
)
def test_a_fault_in_a_folder_is_placed(tmp_path, second, message):
    (tmp_path / "a.yaml").write_text(LEAST)
    (tmp_path / "b.yaml").write_text(second)
    with pytest.raises(ConfigError, match=message):
        load_settings(tmp_path)


def test_a_missing_file_and_an_empty_folder_are_told(tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        load_settings(tmp_path / "bridge.yaml")
    with pytest.raises(ConfigError, match=r"holds no \.yaml"):
        load_settings(tmp_path)
