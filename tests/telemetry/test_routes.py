"""The routes and their limits, through sockets on loopback."""

import errno
import json
import logging
import os
import select
import socket
import struct
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import pytest

from bridge.config.services import HttpSettings
from bridge.errors import StopError
from bridge.telemetry.http_server import HttpLimits, HttpServer
from bridge.telemetry.routes import Routes
from tests.support.waiting import eventually

HOST = "127.0.0.1"
UNFINISHED = b"GET /healthz HTTP/1.1\r\nHost: bridge\r\n"
# So that a connection which is closed cannot have run into the deadline.
NO_DEADLINE_S = 3600


@pytest.fixture
def stack(caplog):
    with ExitStack() as stack:
        yield stack
    # No client may be able to fill the log.
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.WARNING] == []


@pytest.fixture
def status():
    return {"state": "running"}


@pytest.fixture
def routes(stack, status):
    return stack.enter_context(closing(Routes(HttpSettings(host=HOST, port=0), lambda: status, list)))


@pytest.fixture
def serve(stack):
    def serve(body=b"ok\n", **limits):
        listener = socket.create_server((HOST, 0))
        limits = HttpLimits(**{"request_s": NO_DEADLINE_S} | limits)
        stack.enter_context(closing(HttpServer(listener, lambda _: (200, "text/plain", body), limits)))
        return listener.getsockname()[1]

    return serve


@pytest.fixture
def connect(stack):
    def connect(port, request=b""):
        client = stack.enter_context(socket.create_connection((HOST, port), timeout=60))
        with suppress(ConnectionError):
            client.sendall(request)
        return client

    return connect


def fetch(port, path="/healthz", method="GET", host=HOST, headers=()):
    with closing(HTTPConnection(host, port, timeout=60)) as connection:
        connection.request(method, path, headers=dict(headers))
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type"), response.read()


def until_closed(client):
    chunks = []
    with suppress(ConnectionError):
        while chunk := client.recv(1 << 16):
            chunks.append(chunk)
    return b"".join(chunks)


def test_each_route_answers(routes, status):
    text = "text/plain; charset=utf-8"
    assert fetch(routes.port, "/healthz?verbose=1") == (200, text, b"ok\n")
    assert fetch(routes.port, "/readyz") == (200, text, b"running\n")
    assert fetch(routes.port, "/status") == (200, "application/json", json.dumps(status).encode())
    code, content_type, body = fetch(routes.port, "/metrics")
    assert (code, content_type) == (200, "text/plain; version=0.0.4; charset=utf-8") and b"# TYPE" in body
    listed = b"The routes are /, /healthz, /readyz, /metrics and /status.\n"
    assert fetch(routes.port, "/other")[::2] == (404, listed)
    assert fetch(routes.port, method="POST")[0] == 501
    status["state"] = "stopped"
    assert fetch(routes.port, "/readyz") == (503, text, b"stopped\n")


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize(("path", "code"), [("/healthz", 200), ("/status", 200), ("/other", 404)])
def test_head_is_get_without_the_body(routes, connect, path, code, version):
    request = f" {path} HTTP/{version}\r\nHost: bridge\r\n\r\n".encode()
    headers, end, body = until_closed(connect(routes.port, b"GET" + request)).partition(b"\r\n\r\n")

    assert until_closed(connect(routes.port, b"HEAD" + request)) == headers + end
    assert headers.startswith(b"HTTP/1.1 %d " % code)
    assert body and b"Content-Length: %d" % len(body) in headers


def test_a_route_that_fails_leaves_the_others_answering(routes, status, caplog):
    caplog.set_level(logging.DEBUG, "bridge")
    status.clear()

    assert fetch(routes.port, "/readyz")[0] == 500
    assert "KeyError: 'state'" in caplog.text
    assert fetch(routes.port)[0] == 200


def test_clients_that_leave_before_their_answer_do_no_harm(routes, connect):
    for _ in range(50):
        with connect(routes.port, UNFINISHED + b"\r\n") as client:
            # Closing then resets the connection.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    assert fetch(routes.port)[0] == 200


def test_headers_are_limited_in_total(routes, connect):
    lines = {f"X-{n}": "a" * 1000 for n in range(40)}
    assert fetch(routes.port, headers=list(lines.items())[:30])[0] == 200
    with pytest.raises(ConnectionError):
        fetch(routes.port, headers=lines)
    assert fetch(routes.port)[0] == 200


@pytest.mark.parametrize(
    "sent",
    [
        UNFINISHED + b"X: " + b"a" * 6_000_000,
        UNFINISHED + b"Content-Length: 6000000\r\n\r\n",
        UNFINISHED + b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n",
        b"GET /healthz HTTP/1.1\r\nHost: bridge:" + b"9" * 5000 + b"\r\n\r\n",
        b"\x16\x03\x01\x02\x00\xff\r\n\r\n",
    ],
    ids=["endless header", "large body", "large chunk", "endless port", "TLS"],
)
def test_a_request_that_is_too_large_or_not_http_is_refused(serve, connect, sent):
    port = serve()

    assert until_closed(connect(port, sent)) in (b"", b"HTTP/1.1 400 Bad Request\r\n\r\n")
    assert fetch(port)[0] == 200


@pytest.mark.parametrize("start", [UNFINISHED + b"X: ", UNFINISHED + b"Content-Length: 30000\r\n\r\n"])
def test_a_client_that_keeps_sending_slowly_is_hung_up_on(serve, connect, start):
    client = connect(serve(request_s=0.3), start)

    def is_closed():
        with suppress(ConnectionError):
            client.sendall(b"a")
        return select.select([client], [], [], 0)[0]

    eventually(is_closed)
    assert until_closed(client) == b""


def test_a_client_that_does_not_read_its_answer_is_hung_up_on(serve, connect):
    body = bytes(32 << 20)
    port = serve(body, request_s=0.3)
    deaf = connect(port, UNFINISHED + b"\r\n")

    # This one's deadline is the later.
    assert until_closed(connect(port)) == b""
    assert len(until_closed(deaf)) < len(body)


def test_the_oldest_connections_give_way_to_a_probe(serve, connect):
    port = serve(connections=4)
    idle = [connect(port, UNFINISHED) for _ in range(10)]

    assert fetch(port)[0] == 200

    assert [until_closed(client) for client in idle[:7]] == [b""] * 7
    for client in idle[7:]:
        client.sendall(b"\r\n")
        assert until_closed(client).endswith(b"ok\n")


def test_finished_requests_do_not_count_as_connections(serve, connect):
    port = serve(connections=4)
    waiting = connect(port, UNFINISHED)

    assert [fetch(port)[0] for _ in range(20)] == [200] * 20

    waiting.sendall(b"\r\n")
    assert until_closed(waiting).endswith(b"ok\n")


def test_closing_frees_the_port_and_ends_connections(stack, connect, caplog):
    caplog.set_level(logging.INFO, "bridge")
    first = Routes(HttpSettings(host=HOST, port=0), dict, list)
    idle = connect(first.port, UNFINISHED)
    assert fetch(first.port)[0] == 200
    assert f"are at http://{HOST}:{first.port}" in caplog.text

    first.close()
    stack.enter_context(closing(Routes(HttpSettings(host=HOST, port=first.port), dict, lambda: ["x"])))

    assert until_closed(idle) == b""
    assert fetch(first.port)[::2] == (503, b"stuck: x\n")


def test_an_ipv6_socket_takes_ipv4_clients_too(stack):
    # Loopback's IPv4 address as IPv6 spells it. It needs what `::` needs, and opens no port to the network.
    routes = stack.enter_context(closing(Routes(HttpSettings(host=f"::ffff:{HOST}", port=0), dict, list)))

    assert fetch(routes.port)[0] == 200


def test_a_busy_port_names_the_port():
    with socket.create_server((HOST, 0)) as other, pytest.raises(StopError) as raised:
        Routes(HttpSettings(host=HOST, port=(port := other.getsockname()[1])), dict, list)

    assert str(raised.value) == (
        f"Cannot listen on {HOST}:{port}: {os.strerror(errno.EADDRINUSE)}. "
        "Set another `http.port`, or 0 for any free one."
    )


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EADDRNOTAVAIL, os.strerror(errno.EADDRNOTAVAIL)),
        socket.gaierror(socket.EAI_NONAME, "Name or service not known"),
    ],
)
def test_an_address_that_the_machine_lacks_names_the_host(monkeypatch, error):
    def refuse(*_):
        raise error

    monkeypatch.setattr(socket.socket, "bind", refuse)
    with pytest.raises(StopError, match=r"`http\.host`"):
        Routes(HttpSettings(host=HOST, port=0), dict, list)
