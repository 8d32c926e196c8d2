"""SQL through TDengine's official connectors: taos-ws-py for WebSocket URLs, taospy for native ones."""

import re
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError, StopError
from bridge.verify.tunnel import tunnel

_LOGIN = "Correct `tdengine.user` and `tdengine.password`."
_GRANT = "Grant the user READ on the database, and SYSINFO 1."
_REMEDIES = {
    0x0351: _LOGIN,
    0x0357: _LOGIN,
    0x0319: "Give the user a new password with ALTER USER, and put it in `tdengine.password`.",
    **dict.fromkeys((0x023E, 0x0349, 0x034D, 0x034E), "Correct `tdengine.bearer_token`."),
    0x0303: _GRANT,
    0x2644: _GRANT,
    0xE006: "Correct `tdengine.token`.",
}
_OTHERWISE = "Check `tdengine.url` and the server, then verify again."
# Counting years of rows takes longer than any request of the bridge's own.
_READ_TIMEOUT_S = 600


class NoColumnError(StopError):
    """A statement names a column that is not there."""


class Connector:
    def __init__(self, settings: TDengineSettings) -> None:
        for url in settings.urls:
            self._settings = settings.model_copy(update={"url": url})
            try:
                with self._translated(), ExitStack() as stack:
                    one = self._settings
                    self._connection = _connect_native(one) if one.native else _connect_socket(one, stack)
                    stack.callback(self._connection.close)
                    self._stack = stack.pop_all()
                return
            except StopError as error:
                # Any other address would refuse the login too, and each try counts towards a locked account.
                if url == settings.urls[-1] or not str(error).endswith(_OTHERWISE):
                    raise

    def rows(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """The whole result, or an error."""
        with self._translated():
            result = self._connection.query(sql)
            yield from result
            if self._settings.native:
                # taospy's iterator takes a failed fetch for the last one.
                result.check_error()

    def close(self) -> None:
        self._stack.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (BridgeError, GeneratorExit, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in taos-ws-py is no `Exception`.
            text = str(error)
            for secret in filter(
                None, (self._settings.cloud_token(), self._settings.login_token(), self._settings.secret())
            ):
                escaped = quote(secret, safe="")
                for form in (quote(escaped), escaped, secret):
                    text = text.replace(form, "***")
            code = re.search(r"\[0x([0-9A-Fa-f]+)\]", text)
            number = int(code[1], 16) & 0xFFFF if code else 0
            remedy = self._settings.naming_its_file(_REMEDIES.get(number, _OTHERWISE))
            if re.search("alert.*(certificate|unknown.?ca)", text, re.IGNORECASE):
                remedy = "Set `tdengine.tls.cert_file` and `key_file` to a certificate that it accepts."
            elif "HTTP 401" in text:
                remedy = _REMEDIES[0xE006]
            elif "certificate" in text:
                remedy = "Set `tdengine.tls.ca_file`, and use the host name that the certificate has."
            kind = NoColumnError if number == 0x2602 else StopError
            raise kind(f"TDengine at {self._settings.url}: {text.rstrip('.')}. {remedy}") from None


def _connect_socket(settings: TDengineSettings, stack: ExitStack) -> Any:
    import taosws

    # The connector must not reconnect by itself: a new connection would not know the result being read.
    options = {"conn_retries": "0", "read_timeout": str(_READ_TIMEOUT_S)}
    address, token = settings.url, settings.cloud_token()
    if settings.tls and settings.tls.cert_file:
        address, token = stack.enter_context(tunnel(settings))
    if token:
        options["token"] = quote(token, safe="")
    url = urlsplit(address)
    if url.scheme == "wss":
        # Without these it accepts any certificate.
        options |= {"tls_mode": "verify_identity", "tls_ca": _trusted_file(settings)}
    password = settings.secret()
    if (token := settings.login_token()) is not None:
        # An adapter that knows no tokens must not fall back on the default password.
        options["bearer_token"], password = token, "unused"
    login = ":".join(quote(part, safe="") for part in (settings.user, password))
    # All in the URL: with keyword arguments it adds an empty address, and picks one of the two at random.
    query = urlencode(options, quote_via=quote)
    return taosws.connect(url._replace(netloc=f"{login}@{url.netloc}", query=query).geturl())


def _trusted_file(settings: TDengineSettings) -> str:
    path = (settings.tls and settings.tls.ca_file) or ssl.get_default_verify_paths().cafile
    if not path:
        raise StopError("This system has no file of trusted certificates. Set `tdengine.tls.ca_file`.")
    return str(path)


def _connect_native(settings: TDengineSettings) -> Any:
    if settings.login_token() is not None:
        raise StopError("`verify` can log in with `tdengine.bearer_token` only at a ws:// or wss:// URL.")
    try:
        import taos
    except Exception as error:  # Loading fails with a class of taospy's, which cannot be imported then.
        raise StopError(
            f"A taos:// URL needs TDengine's client library ({error}). Install it, or use a ws:// URL."
        ) from None
    url = urlsplit(settings.url)
    return taos.connect(
        host=url.hostname, port=url.port, user=settings.user, password=settings.secret(), charset="UTF-8"
    )
