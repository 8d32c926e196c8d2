"""The simulator's one user."""

import threading
from dataclasses import dataclass, field

from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.dialects import Dialect

_FAILED_LOGIN_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Login:
    user: str | None
    password: str | None
    token: str | None


@dataclass(eq=False)
class Account:
    user: str
    password: str
    token: str | None = None
    """From CREATE TOKEN."""
    refusal: Code | None = None
    """What ends each session and refuses each correct login, such as an expired password or token."""
    failed_logins: int = 0
    """In a row."""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def log_in(self, login: Login, dialect: Dialect) -> None:
        with self._lock:
            if dialect.guards_logins and self.failed_logins >= _FAILED_LOGIN_ATTEMPTS:
                raise Code.USER_DISABLED()
            if not (login.token and dialect.guards_logins):
                is_right = (login.user, login.password) == (self.user, self.password)
                self.failed_logins = 0 if is_right else self.failed_logins + 1
                if not is_right:
                    raise Code.LOGIN()
            self.check_session(login, dialect)

    def check_session(self, login: Login, dialect: Dialect) -> None:
        if not dialect.guards_logins:
            return
        if login.token and login.token != self.token:
            raise Code.NO_TOKEN()
        if not login.token and login.password != self.password:
            raise Code.LOGIN()
        if self.refusal:
            raise self.refusal()
