"""Chooses the transport by the URL."""

from collections.abc import Mapping
from contextlib import closing

from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError
from bridge.mirror.ports import Source
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.cuts import QUERY_CONFIG, QuerySource
from bridge.tdengine.failover import Session, connect
from bridge.tdengine.native_source import NativeSource
from bridge.tdengine.tmq import KnownChanges, consumer_config
from bridge.tdengine.ws_source import WebSocketSource
from bridge.tdengine.zones import adopt_server_zone


def open_source(
    settings: TDengineSettings,
    topic: str,
    group: str,
    query: bool = False,
    tuning: Mapping[str, str] = {},
    misleading: frozenset[str] = frozenset(),
    known: KnownChanges | None = None,
) -> Source:
    """With `query`, messages tell where they may be cut. `tuning` has further consumer settings."""
    # A subscription reports a wrong password and a server that is down alike, and may wait for minutes. So
    # a login comes first, and finds an address that works.
    with closing(connect(settings)) as session:
        url, login = session.url, session.credentials
        is_merged = query and Catalog(lambda: session).dialect().merges_blocks
    config = consumer_config(settings, group) | (QUERY_CONFIG if query else {}) | dict(tuning)
    if login.token:
        config["td.connect.token"] = login.token
    source: Source
    if settings.native:
        source = NativeSource(url, login, topic, config)
    else:
        source = WebSocketSource(settings, url, login, topic, config, known or KnownChanges())
    return QuerySource(source, misleading=misleading, is_merged=is_merged) if query else source


def open_catalog(settings: TDengineSettings) -> Catalog:
    return Catalog(lambda: open_session(settings))


def open_session(settings: TDengineSettings) -> Session:
    """A connection for SQL, which reads a topic's filter in the same time zone as TMQ does."""
    session = connect(settings)
    try:
        adopt_server_zone(session)
    except BridgeError:
        session.close()
        raise
    return session
