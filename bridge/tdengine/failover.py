"""Chooses among the addresses in `tdengine.url`."""

import logging

from bridge.blocks.cells import rows_of
from bridge.blocks.scan import scan_block
from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError, RetryError, StopError
from bridge.tdengine.native_sql import NativeSql
from bridge.tdengine.ws_sql import WebSocketSql

log = logging.getLogger(__name__)

Session = NativeSql | WebSocketSql

# Both are by the whole of `tdengine.url`, and are shared by the process's threads. A race between two of
# those costs at most a try at an address that is down.
_in_use: dict[str, str] = {}
_first_cluster: dict[str, tuple[str, int]] = {}


def connect(settings: TDengineSettings) -> Session:
    """Logs in at the address that last worked, or else at the next one that does.

    It stays there when an earlier address comes back, since each move interrupts the reading.
    """
    urls = settings.urls
    if len(urls) == 1:
        return _open(settings, urls[0])
    first = urls.index(_in_use.get(settings.url, urls[0]))
    failures: list[str] = []
    for url in urls[first:] + urls[:first]:
        try:
            session = connect_to(settings, url)
        except RetryError as error:
            failures.append(str(error) if url in str(error) else f"{url}: {error}")
            continue
        if failures and _in_use.get(settings.url) != url:
            log.warning("Using TDengine at %s. %s", url, failures[0])
        _in_use[settings.url] = url
        return session
    raise RetryError("; ".join(sorted(failures)))


def connect_to(settings: TDengineSettings, url: str) -> Session:
    """To one of several addresses, which must all be of one cluster.

    Otherwise rows could be read from one cluster, at the positions and with the tags of another.
    """
    session = _open(settings, url)
    try:
        blocks = session.query("SELECT `id` FROM information_schema.ins_cluster")
        found = [row[0] for block in blocks for row in rows_of(scan_block(block.data, block.precision))]
        if not found:
            raise RetryError(f"TDengine at {url} does not list its cluster yet")
        first_url, cluster = _first_cluster.setdefault(settings.url, (url, found[0]))
        if cluster != found[0]:
            raise StopError(
                f"TDengine at {url} is another cluster than the one that was first reached at {first_url}. "
                "List only addresses of one cluster in `tdengine.url`, and restart the bridge."
            )
    except BridgeError:
        session.close()
        raise
    return session


def _open(settings: TDengineSettings, url: str) -> Session:
    return NativeSql(settings, url) if settings.native else WebSocketSql(settings, url)
