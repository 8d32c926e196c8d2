"""A TMQ consumer over taosAdapter's `/rest/tmq`."""

import json
from collections.abc import Sequence
from contextlib import suppress

from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError
from bridge.mirror.ports import Message, WalRange
from bridge.tdengine.errors import EMPTY_POLL, NOT_NOW, VGROUP_MOVED, of_poll, translate
from bridge.tdengine.logins import Credentials
from bridge.tdengine.socket import Socket, checked
from bridge.tdengine.tmq import DATA, META, KnownChanges, Raw, data_message, meta_message, wal_range

_REBALANCE_TIMEOUT_S = 130


class WebSocketSource:
    def __init__(
        self,
        settings: TDengineSettings,
        url: str,
        login: Credentials,
        topic: str,
        config: dict[str, str],
        known: KnownChanges,
    ) -> None:
        self._topic = topic
        self._known = known
        self._socket = Socket(settings, url, "/rest/tmq")
        try:
            reply = self._socket.ask(
                "subscribe",
                _REBALANCE_TIMEOUT_S,
                user=login.user,
                password=login.password,
                topics=[topic],
                group_id=config["group.id"],
                offset_reset="earliest",
                auto_commit="false",
                config=config,
            )
            if reply["code"]:
                raise translate(reply["code"], login.hide(reply.get("message", "")))
        except BridgeError:
            self._socket.close()
            raise

    def poll(self, timeout_s: float) -> Message | None:
        reply = self._socket.ask("poll", blocking_time=round(timeout_s * 1000))
        if reply["code"] and reply["code"] not in EMPTY_POLL:
            raise of_poll(translate(reply["code"], reply.get("message", "")))
        if reply["code"] or not reply["have_message"]:
            return None
        vgroup, offset, kind = reply["vgroup_id"], reply["offset"], reply["message_type"]
        id_ = reply["message_id"]
        if kind == META:
            return self._known.message(
                vgroup, offset, lambda: meta_message(vgroup, offset, self._json(id_), lambda: self._raw(id_))
            )
        meta = b"" if kind == DATA else self._json(id_)
        return data_message(vgroup, offset, self._raw(id_).data, meta)

    def _json(self, message_id: int) -> bytes:
        events = self._socket.call("fetch_json_meta", message_id=message_id)["data"]
        return json.dumps(events).encode() if events else b""

    def _raw(self, message_id: int) -> Raw:
        frame = self._socket.fetch("fetch_raw", message_id=message_id)
        length, raw_type = self._socket.unpack("<IH", frame, 32)
        return Raw(raw_type, frame[38 : 38 + length])

    def assignment(self) -> dict[int, WalRange | None] | None:
        reply = self._socket.ask("assignment", topic=self._topic)
        if reply["code"] in VGROUP_MOVED:
            return None
        entries = checked(reply)["assignment"] or []
        return {entry["vgroup_id"]: wal_range(entry["begin"], entry["end"]) for entry in entries}

    def positions(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._offsets("position", vgroups)

    def committed(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._offsets("committed", vgroups)

    def _offsets(self, action: str, vgroups: Sequence[int]) -> dict[int, int]:
        if not vgroups:
            return {}
        reply = self._socket.ask(
            action, topic_vgroup_ids=[{"topic": self._topic, "vgroup_id": v} for v in vgroups]
        )
        if reply["code"] not in NOT_NOW:
            return {
                v: offset for v, offset in zip(vgroups, checked(reply)[action], strict=True) if offset >= 0
            }
        if len(vgroups) == 1:
            return {}
        # One vgroup fails the whole call.
        return {v: offset for vgroup in vgroups for v, offset in self._offsets(action, [vgroup]).items()}

    def seek(self, vgroup: int, offset: int) -> bool:
        reply = self._socket.ask("seek", topic=self._topic, vgroup_id=vgroup, offset=offset)
        if reply["code"] in NOT_NOW:
            return False
        checked(reply)
        return True

    def close(self) -> None:
        # The adapter also unsubscribes when the socket closes, but then we would not know when it has.
        with suppress(BridgeError):
            self._socket.ask("unsubscribe", 5)
        self._socket.close()
