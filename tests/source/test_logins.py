"""Passwords and tokens that are wrong, expired or rotated."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bridge.devstack.simulator.codes import Code
from bridge.errors import ResubscribeError, StopError
from bridge.tdengine.connect import open_catalog, open_source
from tests.source.reading import POLL_S, meters, next_message, values, write

guarded = pytest.mark.dialect(guards_logins=True)
unguarded = pytest.mark.dialect(guards_logins=False)


@pytest.fixture
def secret(tmp_path):
    """A file. Its text is new for each test, since a process remembers the passwords that were refused."""
    path = tmp_path / "secret"
    path.write_text(f"S-{uuid.uuid4().hex}")
    return path


def probe(settings):
    with closing(open_catalog(settings)) as catalog:
        catalog.probe()


@guarded
def test_many_connections_send_a_wrong_password_once_and_the_right_one_then_works(simulator, secret):
    _, topic = meters(simulator)
    settings = simulator.settings(password_file=secret)

    def connect(number):
        with pytest.raises(StopError, match=r"0x0357.*will not send this password again") as caught:
            probe(settings) if number % 2 else open_source(settings, topic, "g")
        assert secret.read_text() not in str(caught.value)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(connect, range(16)))
    assert simulator.server.account.failed_logins == 1

    secret.write_text("taosdata")
    probe(settings)


@unguarded
def test_a_server_that_locks_no_account_is_asked_again(simulator, secret):
    settings = simulator.settings(password_file=secret)
    with pytest.raises(StopError, match="0x0357"):
        probe(settings)

    simulator.server.account.password = secret.read_text()

    probe(settings)


@guarded
def test_a_rotated_password_is_read_again_when_the_server_ends_the_old_sessions(simulator, secret):
    _, topic = meters(simulator)
    account, settings = simulator.server.account, simulator.settings(password_file=secret)
    account.password = secret.read_text()
    source = simulator.source(topic, password_file=secret)
    with closing(open_catalog(settings)) as catalog:
        catalog.probe()
        account.password += "new"
        secret.write_text(account.password)

        catalog.probe()

    with pytest.raises(ResubscribeError, match="0x0357"):
        source.poll(POLL_S)
    assert account.failed_logins == 0


@guarded
def test_a_token_logs_in_for_sql_and_tmq_and_stops_once_it_has_expired(simulator, secret):
    _, topic = meters(simulator)
    write(simulator, [1])
    account = simulator.server.account
    account.password, account.token = "another", secret.read_text()
    source = simulator.source(topic, bearer_token_file=secret)
    assert values(next_message(source)) == [1]

    account.refusal = Code.TOKEN_EXPIRED

    with pytest.raises(ResubscribeError):
        source.poll(POLL_S)
    with pytest.raises(StopError, match=r"0x034D.*CREATE TOKEN") as caught:
        simulator.source(topic, bearer_token_file=secret)
    assert account.token not in str(caught.value)


@guarded
@pytest.mark.parametrize(("token", "saying"), [("unknown", "0x0349"), (" \n", "token is empty")])
def test_a_bad_token_stops_and_the_default_password_is_not_tried(simulator, secret, token, saying):
    secret.write_text(token)
    with pytest.raises(StopError, match=saying):
        probe(simulator.settings(bearer_token_file=secret))


@unguarded
def test_a_token_is_refused_where_the_adapter_would_ignore_it(tdengine):
    with pytest.raises(StopError, match=r"needs TDengine 3\.4"):
        probe(tdengine.settings(bearer_token="any"))


@guarded
def test_an_expired_password_stops_until_the_server_takes_it_again(simulator):
    simulator.server.account.refusal = Code.PASSWORD_EXPIRED
    with pytest.raises(StopError, match=r"0x0319.*ALTER USER"):
        probe(simulator.settings())

    simulator.server.account.refusal = None

    probe(simulator.settings())


@guarded
def test_a_session_that_is_too_old_is_replaced_unnoticed(simulator, monkeypatch):
    catalog, account = simulator.catalog(), simulator.server.account
    catalog.probe()
    refusals = [Code.SESSION_TOO_OLD]

    def check_session(*_):
        if refusals:
            raise refusals.pop()()

    monkeypatch.setattr(account, "check_session", check_session)

    assert catalog.dialect().version == simulator.dialect.version
    assert not refusals
