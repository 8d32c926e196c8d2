"""Logs in so that a wrong password cannot lock the account.

From 3.4 on, TDengine may lock a user for a day after three failed logins in a row, however far apart they
are. The bridge has many connections, and tries each again and again. So a process sends such a server a
wrong password only once.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from bridge.config.tdengine import TDengineSettings
from bridge.errors import StopError
from bridge.tdengine.dialect import Dialect
from bridge.tdengine.errors import LoginError, WrongPasswordError


@dataclass(frozen=True, slots=True)
class Credentials:
    """As read for one connection. With a token, the password is empty."""

    user: str
    password: str = field(repr=False)
    token: str | None = field(repr=False)

    def hide(self, text: str) -> str:
        """taosAdapter quotes a consumer setting that it refuses, and the token is one."""
        return text.replace(self.token, "***") if self.token else text


# One login at a time, or each thread would send the wrong password before the first had its answer.
_lock = threading.Lock()
_refusals: dict[tuple[str, Credentials], str] = {}


def log_in(settings: TDengineSettings, client: Dialect, send: Callable[[Credentials], None]) -> Credentials:
    """Calls `send`, unless that would be a second try with a wrong password. Any thread may call it.

    `client` is the version of taosAdapter or of the client library: the server tells its own only afterwards.
    """
    token = settings.login_token()
    # An older taosAdapter would ignore the token, and log in with TDengine's default password.
    if token is not None and not client.has_login_tokens:
        raise StopError(
            f"`tdengine.bearer_token` needs TDengine 3.4, and the client or taosAdapter is {client.version}. "
            "Use `tdengine.password`."
        )
    if token == "":
        raise StopError("TDengine's login token is empty. Correct `tdengine.bearer_token` or its file.")
    credentials = Credentials(settings.user, "" if token else settings.secret(), token)
    try:
        _send_once(settings, client, send, credentials)
    except LoginError as error:
        raise type(error)(settings.naming_its_file(str(error))) from None
    return credentials


def _send_once(
    settings: TDengineSettings, client: Dialect, send: Callable[[Credentials], None], credentials: Credentials
) -> None:
    if not client.may_lock_accounts:
        send(credentials)
        return
    key = settings.url, credentials
    with _lock:
        if key not in _refusals:
            try:
                send(credentials)
                return
            except WrongPasswordError as error:
                _refusals[key] = (
                    f"{error} The bridge will not send this password again, since that could lock the "
                    "account. If you change it in TDengine instead, restart the bridge."
                )
        raise LoginError(_refusals[key])
