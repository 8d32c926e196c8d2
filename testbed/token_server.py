"""An OAuth provider on loopback, which gives signed tokens for client credentials."""

import base64
import json
import secrets
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote_plus

from joserfc import jwt
from joserfc.jwk import RSAKey

from bridge.devstack.process import LOOPBACK
from bridge.devstack.service import Service
from testbed.certificates import Certificates

ISSUER = "testbed"
AUDIENCE = "kafka"

_KEY_ID = "1"


def _signing_key(certificates: Certificates) -> RSAKey:
    return RSAKey.import_key(certificates.server.key.read_bytes(), {"kid": _KEY_ID, "use": "sig"})


def public_keys(certificates: Certificates) -> dict[str, Any]:
    """The key set that a service checks the tokens against."""
    return {"keys": [_signing_key(certificates).as_dict(private=False)]}


class TokenServer(Service):
    """Speaks only TLS. A token's subject is the client's id. Its attributes may be changed while it runs."""

    def __init__(self, certificates: Certificates) -> None:
        self.clients: dict[str, str] = {}
        """Each client's secret."""
        self.life_s = 3600
        self.answer: tuple[int, bytes] | None = None
        """A status and a body to give in place of a token."""
        self.requests: list[dict[str, str]] = []
        self.issued: dict[str, int] = {}
        """When each token expires."""
        self._certificates = certificates
        self._key = _signing_key(certificates)

    @property
    def url(self) -> str:
        return f"https://{LOOPBACK}:{self._server.server_port}/token"

    def _grant(self, authorization: str, form: dict[str, str]) -> tuple[int, bytes]:
        self.requests.append(form)
        if answer := self.answer:
            return answer
        login = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, login.split(":"))
        if form.get("grant_type") != "client_credentials" or self.clients.get(client) != secret:
            # Some providers do quote what they were sent.
            return 401, json.dumps({"error": "invalid_client", "error_description": secret}).encode()
        # A token's times are whole seconds. Rounding up keeps it valid for as long as the answer says.
        now, life_s = int(time.time()), self.life_s
        claims = {"iss": ISSUER, "aud": form.get("audience", AUDIENCE), "sub": client, "iat": now}
        claims |= {"exp": now + life_s + 1, "jti": secrets.token_hex(8)}
        token = jwt.encode({"alg": "RS256", "kid": _KEY_ID}, claims, self._key)
        self.issued[token] = now + life_s + 1
        return 200, json.dumps({"access_token": token, "token_type": "Bearer", "expires_in": life_s}).encode()

    def _open(self) -> None:
        grant = self._grant

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                status, body = grant(self.headers["Authorization"], form)
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: Any) -> None:
                pass

        context = self._certificates.server_context()
        context.verify_mode = ssl.CERT_NONE
        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def _close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
