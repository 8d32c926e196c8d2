"""Redis's modes, and the logins with a token."""

import pytest

from tests.config.samples import LEAST

OAUTH = "token_url: 'https://idp.example/token/', client_id: a, client_secret: hush"
SENTINEL = "mode: Sentinel, sentinel: {master_name: m}"


@pytest.mark.parametrize(
    "url",
    ["[rediss://a, 'b:26380/3']", "'rediss://a, b:26380/3,'", "[rediss://a:26379/3, rediss://b:26380/3]"],
)
def test_sentinels_are_a_list_or_have_commas(load, url):
    redis = load(f"{LEAST}redis: {{url: {url}, {SENTINEL}}}").redis
    assert (redis.addresses, redis.database) == ([("a", 26379), ("b", 26380)], 3)
    assert redis.url.count("rediss://") == 2


def test_a_comma_in_a_password_splits_nothing(load):
    redis = load(f"{LEAST}redis: {{url: 'redis://u:1,hush@[::1],redis://b', mode: cluster}}").redis
    assert (redis.url, redis.secret()) == ("redis://[::1]:6379,redis://b:6379", "1,hush")
    assert redis.addresses == [("::1", 6379), ("b", 6379)]


def test_a_token_url_stays_as_it_is(load):
    assert load(f"{LEAST}kafka: {{oauth: {{{OAUTH}}}}}").kafka.oauth.token_url == "https://idp.example/token/"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("redis: {url: [a, b]}", "Set `mode`"),
        ("redis: {url: [], mode: cluster}", "one URL, or a list"),
        ("redis: {url: [a, 'rediss://b'], mode: cluster}", "same scheme"),
        ("redis: {url: a/1, mode: cluster}", "only database 0"),
        ("redis: {mode: sentinel}", "`sentinel.master_name`"),
        ("redis: {sentinel: {master_name: m}}", "`mode: sentinel`"),
        (f"redis: {{{SENTINEL}}}", "Sentinels in `url`"),
        ("kafka: {sasl: {mechanism: OAUTHBEARER}}", "`kafka.oauth`"),
        (f"kafka: {{oauth: {{{OAUTH}}}, sasl: {{user: u, password: hush}}}}", "only one of"),
        ("kafka: {oauth: {token_url: 'https://a:hush@idp/', client_id: a, client_secret: b}}", "no login"),
        ("kafka: {oauth: {token_url: 'idp/token', client_id: a, client_secret: hush}}", "https://host/path"),
        ("kafka: {oauth: {token_url: 'https://idp/', client_id: a}}", "`client_secret_file`"),
        ("kafka: {msk_iam: {region: eu-west-1}}", "`tls: true`"),
        ("kafka: {msk_iam: {region: Europe (Ireland)}, tls: true}", "region's code"),
        (f"schema_registry: {{url: a, user: u, oauth: {{{OAUTH}}}}}", "`user` or `oauth`"),
    ],
)
def test_a_contradiction_is_named(refusal, text, said):
    message = refusal(LEAST + text)
    assert said in message and "hush" not in message
