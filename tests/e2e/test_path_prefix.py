"""taosAdapter is behind a reverse proxy, at /tdengine/."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from bridge.devstack.admin import Admin
from bridge.devstack.process import LOOPBACK
from tests.support.tdengine import REAL_URL, open_tdengine


class StripsThePrefix(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        line = self.rfile.readline()
        if not line.startswith(b"GET /tdengine/"):
            self.wfile.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        with suppress(OSError), socket.create_connection(self.server.adapter) as adapter:
            adapter.sendall(line.replace(b"/tdengine", b"", 1))
            other_end = {adapter: self.request, self.request: adapter}
            while data := (ready := select.select(other_end, [], [])[0][0]).recv(1 << 16):
                other_end[ready].sendall(data)


@pytest.fixture
def tdengine(request):
    """The native client has no path."""
    with open_tdengine("real" if (REAL_URL or "").startswith("ws") else "socket", request) as tdengine:
        yield tdengine


@pytest.fixture
def url(tdengine):
    with ThreadingTCPServer((LOOPBACK, 0), StripsThePrefix) as proxy:
        proxy.daemon_threads = True
        proxy.adapter = urlsplit(tdengine.url).hostname, urlsplit(tdengine.url).port
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"ws://{LOOPBACK}:{proxy.server_address[1]}/tdengine/"
        proxy.shutdown()


def test_each_kind_of_connection_keeps_the_path(site, url):
    site.config["tdengine"]["url"] = url
    feed = site.feed()
    # The demo writes through this client.
    with Admin(url) as admin:
        feed.meters.write(admin.execute, 5)

    site.start()
    feed.is_mirrored()

    assert "20 rows in TDengine" in site.command("verify", "--strict")
