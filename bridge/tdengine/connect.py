"""Chooses the transport by the URL."""

from bridge.config.services import TDengineSettings
from bridge.mirror.ports import Source
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.native_source import NativeSource
from bridge.tdengine.native_sql import NativeSql
from bridge.tdengine.ws_source import WebSocketSource
from bridge.tdengine.ws_sql import WebSocketSql


def open_source(settings: TDengineSettings, topic: str, group: str) -> Source:
    return (NativeSource if settings.native else WebSocketSource)(settings, topic, group)


def open_catalog(settings: TDengineSettings) -> Catalog:
    return Catalog(lambda: NativeSql(settings) if settings.native else WebSocketSql(settings))
