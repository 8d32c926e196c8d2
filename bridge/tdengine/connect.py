"""Chooses the transport by the URL."""

from collections.abc import Mapping

from bridge.config.tdengine import TDengineSettings
from bridge.mirror.ports import Source
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.cuts import QUERY_CONFIG, QuerySource
from bridge.tdengine.native_source import NativeSource
from bridge.tdengine.native_sql import NativeSql
from bridge.tdengine.tmq import consumer_config
from bridge.tdengine.ws_source import WebSocketSource
from bridge.tdengine.ws_sql import WebSocketSql


def open_source(
    settings: TDengineSettings,
    topic: str,
    group: str,
    query: bool = False,
    tuning: Mapping[str, str] = {},
    misleading: frozenset[str] = frozenset(),
) -> Source:
    """With `query`, messages tell where they may be cut. `tuning` has further consumer settings."""
    transport = NativeSource if settings.native else WebSocketSource
    config = consumer_config(settings, group) | (QUERY_CONFIG if query else {}) | dict(tuning)
    source = transport(settings, topic, config)
    return QuerySource(source, misleading=misleading) if query else source


def open_catalog(settings: TDengineSettings) -> Catalog:
    return Catalog(lambda: NativeSql(settings) if settings.native else WebSocketSql(settings))
