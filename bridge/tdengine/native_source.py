"""A TMQ consumer through the native client."""

from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_int32, create_string_buffer, string_at
from urllib.parse import urlsplit

from bridge.errors import RetryError, StopError
from bridge.mirror.ports import Message, WalRange
from bridge.tdengine.errors import EMPTY_POLL, NO_COMMITTED_OFFSET, NOT_NOW, VGROUP_MOVED, of_poll
from bridge.tdengine.libtaos import Assignment, RawData, library
from bridge.tdengine.logins import Credentials
from bridge.tdengine.tmq import DATA, META, Raw, data_message, meta_message, wal_range


class NativeSource:
    def __init__(self, url: str, login: Credentials, topic: str, config: dict[str, str]) -> None:
        self._lib = lib = library()
        self._topic = topic.encode()
        self._consumer: int | None = self._new_consumer(url, login, config)
        topics = lib.tmq_list_new()
        code = lib.tmq_list_append(topics, self._topic) or lib.tmq_subscribe(self._consumer, topics)
        lib.tmq_list_destroy(topics)
        if code:
            self.close()
            raise lib.error(code)

    def _new_consumer(self, url: str, login: Credentials, common: dict[str, str]) -> int:
        lib, address = self._lib, urlsplit(url)
        values = common | {
            "td.connect.ip": str(address.hostname),
            "td.connect.port": str(address.port),
            "td.connect.user": login.user,
            "td.connect.pass": login.password,
        }
        config = lib.tmq_conf_new()
        try:
            for key, value in values.items():
                if lib.tmq_conf_set(config, key.encode(), value.encode()):
                    raise StopError(f"TDengine's client library refuses `{key}`. Upgrade it.")
            text = create_string_buffer(256)
            consumer: int | None = lib.tmq_consumer_new(config, text, len(text) - 1)
        finally:
            lib.tmq_conf_destroy(config)
        if not consumer:
            raise RetryError(f"TDengine at {url} gave no consumer: {text.value.decode(errors='replace')}")
        return consumer

    def poll(self, timeout_s: float) -> Message | None:
        lib = self._lib
        result = lib.tmq_consumer_poll(self._consumer, round(timeout_s * 1000))
        if not result:
            code = lib.taos_errno(None)
            if code and code & 0xFFFF not in EMPTY_POLL:
                raise of_poll(lib.error(code))
            return None
        try:
            kind = lib.tmq_get_res_type(result)
            vgroup, offset = lib.tmq_get_vgroup_id(result), lib.tmq_get_vgroup_offset(result)
            meta = b"" if kind == DATA else self._json_meta(result)
            if kind == META:
                return meta_message(vgroup, offset, meta, lambda: self._raw(result))
            return data_message(vgroup, offset, self._raw(result).data, meta)
        finally:
            lib.taos_free_result(result)

    def _json_meta(self, result: int) -> bytes:
        text = self._lib.tmq_get_json_meta(result)
        if not text:
            return b""
        try:
            return string_at(text)
        finally:
            self._lib.tmq_free_json_meta(text)

    def _raw(self, result: int) -> Raw:
        raw = RawData()
        if code := self._lib.tmq_get_raw(result, byref(raw)):
            raise self._lib.error(code)
        try:
            return Raw(raw.kind, string_at(raw.data, raw.length))
        finally:
            self._lib.tmq_free_raw(raw)

    def assignment(self) -> dict[int, WalRange | None] | None:
        entries, count = POINTER(Assignment)(), c_int32()
        code = self._lib.tmq_get_topic_assignment(self._consumer, self._topic, byref(entries), byref(count))
        if code & 0xFFFF in VGROUP_MOVED:
            return None
        if code:
            raise self._lib.error(code)
        try:
            return {
                entries[i].vgroup: wal_range(entries[i].begin, entries[i].end) for i in range(count.value)
            }
        finally:
            self._lib.tmq_free_assignment(entries)

    def positions(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._offsets(self._lib.tmq_position, vgroups)

    def committed(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._offsets(self._lib.tmq_committed, vgroups)

    def _offsets(self, ask: Callable[..., int], vgroups: Sequence[int]) -> dict[int, int]:
        offsets = {}
        for vgroup in vgroups:
            offset = ask(self._consumer, self._topic, vgroup)
            if offset >= 0:
                offsets[vgroup] = offset
            elif offset & 0xFFFF not in NOT_NOW and offset & 0xFFFF != NO_COMMITTED_OFFSET:
                raise self._lib.error(offset)
        return offsets

    def seek(self, vgroup: int, offset: int) -> bool:
        code = self._lib.tmq_offset_seek(self._consumer, self._topic, vgroup, offset)
        if code and code & 0xFFFF not in NOT_NOW:
            raise self._lib.error(code)
        return not code

    def close(self) -> None:
        if self._consumer:
            self._lib.tmq_consumer_close(self._consumer)
            self._consumer = None
