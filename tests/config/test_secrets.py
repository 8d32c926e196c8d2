import json

import pytest

from bridge.config.base import ConfigError
from tests.config.samples import LEAST

MARKS = ["", *"@:/#%&*!?{[|>,-'\""]
PAIRS = sorted({one + other for one in MARKS for other in MARKS})
PASSWORDS = [f"{pair}hush" for pair in PAIRS] + [f"hush{pair}" for pair in PAIRS]


@pytest.mark.parametrize(
    "password", ["0755", "1e3", "1_000", "0x1F", "true", "12:30", "2026-01-31", "a@:/#%"]
)
def test_a_password_stays_as_typed(load, password):
    assert load(f"{LEAST}tdengine:\n  password: {password}\n").tdengine.secret() == password


@pytest.mark.parametrize(
    "password", ["#hush", "hush #1", "&hush", "@hush", "%hush", "*hush", "!hush", "[hush]"]
)
def test_a_password_that_yaml_would_change_needs_quotes(load, refusal, password):
    said = refusal(f"{LEAST}tdengine:\n  password: {password}\n")
    assert "quote" in said
    assert "hush" not in said
    assert load(f"{LEAST}tdengine:\n  password: '{password}'\n").tdengine.secret() == password


def test_an_unquoted_password_is_exact_or_refused_and_never_shown(load):
    for password in PASSWORDS:
        try:
            secret = load(f"{LEAST}tdengine:\n  password: {password}\n").tdengine.secret()
        except ConfigError as error:
            assert "hush" not in str(error)
        else:
            assert secret == password


def test_a_password_in_a_url_is_exact_or_refused_and_never_shown(load):
    for password in PASSWORDS:
        try:
            redis = load(f"{LEAST}redis:\n  url: {json.dumps(f'redis://:{password}@127.0.0.1')}\n").redis
        except ConfigError as error:
            assert "hush" not in str(error)
        else:
            assert (redis.url, redis.secret()) == ("redis://127.0.0.1:6379", password)


@pytest.mark.parametrize(
    "section",
    [
        "redis: {password:hush}",
        "redis: {pasword: hush}",
        "redis: {password: [hush]}",
        "redis: password=hush",
        "kafka: {properties: {linger.ms: hush}}",
        "kafka: {bootstrap_servers: 'u:hush@127.0.0.1'}",
        "tdengine: {url: 'ws://127.0.0.1?password=hush'}",
        "tdengine: {url: 'ws://root:hush'}",
    ],
)
def test_a_misplaced_secret_is_not_repeated(refusal, section):
    assert "hush" not in refusal(LEAST + section)


def test_settings_print_no_secret(load):
    loaded = load(
        LEAST + "tdengine: {url: 'wss://127.0.0.1?token=hush'}\nkafka: {properties: {sasl.password: hush}}"
    )
    assert loaded.tdengine.cloud_token() == "hush"
    assert "hush" not in repr(loaded) + loaded.model_dump_json()


def test_a_secret_file_is_read_at_each_use(load, refusal, tmp_path):
    (file := tmp_path / "secret").write_bytes(b"\xef\xbb\xbf one \r\n")
    redis = load(f"{LEAST}redis: {{password_file: {file}}}").redis
    assert redis.secret() == " one "
    file.write_text("two")
    assert redis.secret() == "two"
    assert "not both" in refusal(f"{LEAST}redis: {{password_file: {file}, password: x}}")
