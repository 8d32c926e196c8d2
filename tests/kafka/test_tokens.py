"""When a token is asked for, and what is said when none comes."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from bridge.config.services import KafkaSettings, RegistrySettings
from bridge.config.tokens import MskIam, OAuth
from bridge.devstack.process import free_port
from bridge.errors import RetryError, StopError
from bridge.kafka import tokens
from bridge.kafka.cluster import Cluster
from bridge.kafka.registry import Registry
from testbed.token_server import TokenServer
from tests.e2e.http_servers import serving


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(tokens, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def provider(certificates, name):
    with TokenServer(certificates) as provider:
        provider.clients[name] = "hush"
        yield provider


@pytest.fixture
def login(provider, certificates, name):
    tls = {"ca_file": certificates.ca}
    return {"token_url": provider.url, "client_id": name, "client_secret": "hush", "tls": tls}


def source(login):
    return tokens.tokens_of(OAuth(**login), "kafka.oauth")


def test_all_clients_share_a_token_for_half_of_its_life(provider, login, clock):
    first = source(login).get()
    clock.now += 1799
    assert (source(login).get(), first.expires, len(provider.requests)) == (first, 4600, 1)
    clock.now += 1
    assert source(login).get().text != first.text


def test_an_old_token_serves_through_an_outage_until_it_expires(provider, login, clock, caplog):
    first = source(login).get()
    provider.answer = 503, b""
    clock.now += 3599
    assert [source(login).get() for _ in range(5)] == [first] * 5
    assert len(provider.requests) == 2 and "cannot be renewed" in caplog.text
    clock.now += 1
    with pytest.raises(RetryError, match="HTTP 503"):
        source(login).get()
    provider.answer = None
    clock.now += 1
    assert source(login).get().text != first.text


@pytest.mark.parametrize(
    ("status", "body", "kind", "said"),
    [
        (
            400,
            {"error": "invalid_scope"},
            StopError,
            "refuses the login (invalid_scope). Correct `kafka.oauth`",
        ),
        (401, "<html>", StopError, "(HTTP 401). Correct `kafka.oauth`."),
        (404, {"message": "no"}, StopError, "(HTTP 404). Correct `kafka.oauth.token_url`."),
        (302, "", StopError, "(HTTP 302). Correct `kafka.oauth.token_url`."),
        (429, {"error": "too_many_requests"}, RetryError, "HTTP 429"),
        (400, {"error": "temporarily_unavailable"}, RetryError, "HTTP 400"),
        (200, "<html>", RetryError, "gave no token"),
        (200, {"access_token": "hush", "expires_in": "soon"}, RetryError, "gave no token"),
    ],
)
def test_a_refusal_is_told_from_an_outage(provider, login, status, body, kind, said):
    provider.answer = status, (body if isinstance(body, str) else json.dumps(body)).encode()
    with pytest.raises(kind) as caught:
        source(login).get()
    assert said in str(caught.value) and "hush" not in str(caught.value)


@pytest.mark.parametrize(("said", "life_s"), [({}, 300), ({"expires_in": "3599"}, 3599)])
def test_a_tokens_life_may_be_text_or_missing(provider, login, clock, said, life_s):
    provider.answer = 200, json.dumps({"access_token": "opaque"} | said).encode()
    assert source(login).get() == tokens.Token("opaque", clock.now + life_s)


def test_kafkas_client_gives_the_providers_reason(login):
    def fails(kind, said, **changes):
        kafka = KafkaSettings(bootstrap_servers=f"127.0.0.1:{free_port()}", oauth=login | changes)
        with pytest.raises(kind, match=said) as caught:
            Cluster(kafka).id()
        assert "hush" not in str(caught.value)

    fails(StopError, r"invalid_client.*`kafka\.oauth`", client_secret="hush2")
    fails(StopError, r"`kafka\.oauth\.tls`", tls=None)
    fails(RetryError, "token endpoint .* is unreachable", token_url=f"https://127.0.0.1:{free_port()}/")


@pytest.mark.parametrize(
    ("status", "code", "kind", "said", "requests"),
    [
        (401, 401, RetryError, "check `schema_registry.oauth`", 2),
        (403, 40301, StopError, "`schema_registry.oauth`, or its privileges", 1),
        (422, 42205, StopError, "mode set to READWRITE", 1),
        (422, 42201, StopError, "which of its rules", 1),
    ],
)
def test_a_registrys_refusal_has_its_own_remedy(provider, login, clock, status, code, kind, said, requests):
    with serving(lambda *_: (status, json.dumps({"error_code": code, "message": "No"}).encode())) as url:
        registry = Registry(RegistrySettings(url=url, oauth=login), "topic_name", True)
        for _ in range(2):
            with pytest.raises(kind, match=said):
                registry.publish("t", "r", {"type": "record", "name": "r", "fields": []})
            clock.now += 1
    assert len(provider.requests) == requests


def test_msk_iam_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(StopError, match=r"\[msk\]"):
        tokens.tokens_of(MskIam(region="eu-west-9"), "kafka.msk_iam").get()


def test_kerberos_names_what_the_wheel_lacks():
    properties = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "GSSAPI"}
    with pytest.raises(StopError, match="built with GSSAPI"):
        Cluster(KafkaSettings(bootstrap_servers=f"127.0.0.1:{free_port()}", properties=properties)).id()


def test_a_request_that_waits_for_a_thread_which_wants_the_token_still_ends(monkeypatch):
    """As when it frees a Kafka client, whose own thread is asking for a token."""
    monkeypatch.setattr(tokens, "_LONGEST_WAIT_S", 0.01)

    def fetch():
        with ThreadPoolExecutor() as pool, pytest.raises(RetryError, match="no answer yet"):
            pool.submit(shared.get).result()
        return tokens.Token("fresh", 2**40)

    shared = tokens.Tokens(fetch)

    assert shared.get().text == "fresh"
