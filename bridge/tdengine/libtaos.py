"""The native client library as taospy loads it, with the calls that taospy lacks or wraps unsafely.

taospy's wrappers hide a poll's error, give no raw payload, and quote a rejected password.
"""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, Structure, c_char_p, c_int, c_int32, c_int64, c_uint16, c_uint32, c_void_p
from functools import cache
from typing import Any

from bridge.errors import BridgeError, StopError
from bridge.tdengine.errors import translate


class RawData(Structure):
    _fields_ = (("data", c_void_p), ("length", c_uint32), ("kind", c_uint16))


class Assignment(Structure):
    _fields_ = (("vgroup", c_int32), ("offset", c_int64), ("begin", c_int64), ("end", c_int64))


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "taos_close": (None, c_void_p),
    "taos_connect": (c_void_p, c_char_p, c_char_p, c_char_p, c_char_p, c_uint16),
    "taos_connect_token": (c_void_p, c_char_p, c_char_p, c_char_p, c_uint16),
    "taos_errno": (c_int, c_void_p),
    "taos_errstr": (c_char_p, c_void_p),
    "taos_fetch_raw_block": (c_int, c_void_p, POINTER(c_int), POINTER(c_void_p)),
    "taos_field_count": (c_int, c_void_p),
    "taos_free_result": (None, c_void_p),
    "taos_get_client_info": (c_char_p,),
    "taos_options_connection": (c_int, c_void_p, c_int, c_char_p),
    "taos_query": (c_void_p, c_void_p, c_char_p),
    "taos_result_precision": (c_int, c_void_p),
    "tmq_committed": (c_int64, c_void_p, c_char_p, c_int32),
    "tmq_conf_destroy": (None, c_void_p),
    "tmq_conf_new": (c_void_p,),
    "tmq_conf_set": (c_int, c_void_p, c_char_p, c_char_p),
    "tmq_consumer_close": (c_int, c_void_p),
    "tmq_consumer_new": (c_void_p, c_void_p, c_char_p, c_int),
    "tmq_consumer_poll": (c_void_p, c_void_p, c_int64),
    "tmq_err2str": (c_char_p, c_int32),
    "tmq_free_assignment": (None, POINTER(Assignment)),
    "tmq_free_json_meta": (None, c_void_p),
    "tmq_free_raw": (None, RawData),
    "tmq_get_json_meta": (c_void_p, c_void_p),
    "tmq_get_raw": (c_int, c_void_p, POINTER(RawData)),
    "tmq_get_res_type": (c_int, c_void_p),
    "tmq_get_topic_assignment": (c_int, c_void_p, c_char_p, POINTER(POINTER(Assignment)), POINTER(c_int32)),
    "tmq_get_vgroup_id": (c_int32, c_void_p),
    "tmq_get_vgroup_offset": (c_int64, c_void_p),
    "tmq_list_append": (c_int, c_void_p, c_char_p),
    "tmq_list_destroy": (None, c_void_p),
    "tmq_list_new": (c_void_p,),
    "tmq_offset_seek": (c_int, c_void_p, c_char_p, c_int32, c_int64),
    "tmq_position": (c_int64, c_void_p, c_char_p, c_int32),
    "tmq_subscribe": (c_int, c_void_p, c_void_p),
}


class Library:
    def __init__(self, loaded: ctypes.CDLL) -> None:
        self._loaded = loaded

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Binds a call at its first use, since older libraries lack some."""
        # A prototype of our own, so that taospy's declarations stay as they are.
        call: Callable[..., Any] = ctypes.CFUNCTYPE(*_SIGNATURES[name])((name, self._loaded))
        self.__dict__[name] = call
        return call

    def error(self, code: int) -> BridgeError:
        return translate(code, self.tmq_err2str(code).decode(errors="replace"))


@cache
def library() -> Library:
    try:
        from taos.cinterface import _libtaos
    except Exception as error:  # Loading fails with a class of taospy's, which cannot be imported then.
        raise StopError(
            f"A taos:// URL needs TDengine's client library ({error}). Install it, or use a ws:// URL."
        ) from None
    return Library(_libtaos)
