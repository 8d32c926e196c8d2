"""Short-lived tokens for Kafka and the schema registry: from an OAuth provider, or signed for Amazon MSK."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from bridge.config.tokens import MskIam, OAuth
from bridge.errors import BridgeError, RetryError, StopError

log = logging.getLogger(__name__)

_TIMEOUT_S = 8
# A provider need not say how long its token lasts.
_ASSUMED_LIFE_S = 300
# However many clients ask, the provider gets at most one request in this time.
_PAUSE_S = 1
_RETRY_S = 60
_LONGEST_WAIT_S = _TIMEOUT_S + 2
# The errors of RFC 6749 that blame the server. All others blame the request.
_PASSING = ("server_error", "temporarily_unavailable")


@dataclass(frozen=True, slots=True, repr=False)
class Token:
    text: str
    expires: float
    """In seconds since 1970."""


class Tokens:
    """One login's token, which all its clients share: providers limit requests, or charge for them.

    A token is renewed after half of its life. While that fails, the old one serves until it expires.

    Threads: any, librdkafka's own included. They wait for one another's request.
    """

    def __init__(self, fetch: Callable[[], Token]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._token = Token("", 0)
        self._failure: BridgeError | None = None
        self._renew_at = 0.0
        self._asked_at = 0.0

    def get(self) -> Token:
        """Raises StopError if the provider refuses the login, and RetryError if it cannot answer."""
        # The thread that holds the lock may collect a Kafka client as garbage, and then waits for that
        # client's threads to end. If one of them waited here for ever, neither would go on.
        if not self._lock.acquire(timeout=_LONGEST_WAIT_S):
            raise RetryError("The request for a token has had no answer yet")
        try:
            if time.time() >= self._renew_at and not 0 <= time.time() - self._asked_at < _PAUSE_S:
                self._renew()
            if self._failure and time.time() >= self._token.expires:
                raise type(self._failure)(str(self._failure))
            return self._token
        finally:
            self._lock.release()

    def refused(self) -> None:
        """A service has refused a token, so the next `get` asks for another."""
        self._renew_at = 0

    def _renew(self) -> None:
        try:
            self._token, self._failure = self._fetch(), None
            self._renew_at = (time.time() + self._token.expires) / 2
        except BridgeError as error:
            if self._failure is None and time.time() < self._token.expires:
                log.warning("A token cannot be renewed, and is used until it expires. %s", error)
            # A provider that hangs holds up each new client, so it is asked seldom while there is time.
            self._failure, now = error, time.time()
            self._renew_at = min(now + _RETRY_S, (now + self._token.expires) / 2)
        self._asked_at = time.time()


@lru_cache(maxsize=16)
def tokens_of(login: OAuth | MskIam, section: str) -> Tokens:
    """`section` is the login's place in the configuration, for errors."""
    return Tokens(partial(_sign, login) if isinstance(login, MskIam) else partial(_request, login, section))


def _request(oauth: OAuth, section: str) -> Token:
    # These are slow to import, and most sites need no token.
    import httpx2
    from authlib.integrations.base_client import OAuthError
    from authlib.integrations.httpx_client import OAuth2Client

    where, secret, asked_at = f"The token endpoint {oauth.token_url}", oauth.secret(), time.time()
    trust = oauth.tls.context() if oauth.tls else True
    options: dict[str, Any] = {"audience": oauth.audience} if oauth.audience else {}
    statuses: list[int] = []
    try:
        with OAuth2Client(
            oauth.client_id, secret, scope=oauth.scope, verify=trust, timeout=_TIMEOUT_S
        ) as client:
            client.event_hooks["response"] = [lambda response: statuses.append(response.status_code)]
            answer = client.fetch_token(oauth.token_url, grant_type="client_credentials", **options)
        life_s = float(answer.get("expires_in") or _ASSUMED_LIFE_S)
        if isinstance(text := answer.get("access_token"), str) and text:
            return Token(text, asked_at + life_s)
    except OAuthError as error:
        # The error's description is left out. It can quote the request, and differs each time.
        if error.error in _PASSING:
            raise RetryError(f"{where} gave no token (HTTP {statuses[-1]}, {error.error})") from None
        if not _is_busy(statuses[-1]):
            raise StopError(f"{where} refuses the login ({error.error}). Correct `{section}`.") from None
    except httpx2.TransportError as error:
        if "CERTIFICATE" in str(error):
            raise StopError(f"{where} fails TLS: {error}. Correct `{section}.tls`.") from None
        raise RetryError(f"{where} is unreachable: {type(error).__name__}") from None
    except (httpx2.HTTPError, ValueError, TypeError):
        pass
    if not statuses or statuses[-1] == 200 or _is_busy(statuses[-1]):
        raise RetryError(f"{where} gave no token (HTTP {statuses[-1] if statuses else 'request not sent'})")
    remedy = section if statuses[-1] in (400, 401, 403) else f"{section}.token_url"
    raise StopError(f"{where} gave no token (HTTP {statuses[-1]}). Correct `{remedy}`.")


def _is_busy(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _sign(iam: MskIam) -> Token:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError:
        raise StopError(
            "`kafka.msk_iam` needs AWS's signer. Install the bridge with its extra: pip install '.[msk]'."
        ) from None
    try:
        text, expires_ms = MSKAuthTokenProvider.generate_auth_token(iam.region)
    except Exception as error:
        # The signer trips over missing credentials with an AttributeError. They can also be missing for a
        # moment, when the service that hands them out does not answer.
        cause = "none were found" if isinstance(error, AttributeError) else type(error).__name__
        raise RetryError(
            f"`kafka.msk_iam` has no AWS credentials: {cause}. Give the bridge a role, or set AWS_PROFILE"
        ) from None
    return Token(text, expires_ms / 1000)
