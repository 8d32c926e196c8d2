"""taosAdapter's `/rest/tmq`, for one topic a socket."""

import struct
from collections.abc import Callable, Mapping

from bridge.devstack.admin import StatementError
from bridge.devstack.simulator.account import Account
from bridge.devstack.simulator.codes import Code, adapter_error
from bridge.devstack.simulator.consumer import Consumer, Options
from bridge.devstack.simulator.endpoint import Answer, Args, Endpoint
from bridge.devstack.simulator.events import VIRTUAL_TABLE
from bridge.devstack.simulator.model import Model
from bridge.devstack.simulator.topics import DATA, META, Reply

_NOTHING_COMMITTED = -2147467247
_RAW_TYPES = {DATA: 2, META: 579, DATA + META: 4}
_CREATE_TABLE = 515
_NAMED_KEYS = {
    "group_id": "group.id",
    "offset_reset": "auto.offset.reset",
    "auto_commit": "enable.auto.commit",
    "session_timeout_ms": "session.timeout.ms",
    "max_poll_interval_ms": "max.poll.interval.ms",
}
_DEFAULTS = {
    "group.id": "",
    "auto.offset.reset": "latest",
    "enable.auto.commit": "false",
    "session.timeout.ms": "12000",
    "max.poll.interval.ms": "300000",
    "min.poll.rows": "4096",
}
_IGNORED_KEYS = {
    "client.id",
    "fetch.max.wait.ms",
    "heartbeat.interval.ms",
    "msg.enable.batchmeta",
    "msg.with.table.name",
}


class TmqEndpoint(Endpoint):
    def __init__(self, model: Model, account: Account) -> None:
        super().__init__(model, account)
        self._subscribed: Consumer | None = None
        self._message: Reply | None = None
        self._message_id = 0

    def close(self) -> None:
        if self._subscribed:
            self._subscribed.close()
        self._subscribed = self._message = None

    def _actions(self) -> Mapping[str, Callable[[Args], Answer]]:
        return {
            "subscribe": self._subscribe,
            "unsubscribe": self._unsubscribe,
            "poll": self._poll,
            "fetch_raw": self._fetch_raw,
            "fetch_json_meta": self._fetch_json_meta,
            "assignment": self._assignment,
            "seek": self._seek,
            "position": self._position,
            "committed": self._committed,
            "commit_offset": self._commit_offset,
        }

    def _consumer(self, about: Args | None = None) -> Consumer:
        if self._subscribed is None:
            raise adapter_error("tmq not init")
        if about is not None and about.get("topic") != self._subscribed.topic.name:
            raise Code.NOT_SUBSCRIBED()
        return self._subscribed

    def _subscribe(self, args: Args) -> Answer:
        if self._subscribed:
            raise adapter_error("tmq should have unsubscribed first")
        config = _DEFAULTS | {key: args[name] for name, key in _NAMED_KEYS.items() if args.get(name)}
        config |= args.get("config") or {}
        token = config.pop("td.connect.token", None) if self._model.dialect.guards_logins else None
        options = _options(config)
        if len(args.get("topics") or ()) != 1:
            raise adapter_error("the simulator takes one topic")
        try:
            self._log_in(args, token)
        except StatementError:
            raise adapter_error("init tscObj failed") from None
        self._subscribed = Consumer(self._model, args["topics"][0], config["group.id"], options)
        self._subscribed.instant = False
        return {"version": self._model.dialect.version}

    def _unsubscribe(self, args: Args) -> Answer:
        self._consumer()
        self.close()
        return {}

    def _poll(self, args: Args) -> Answer:
        consumer, message = self._consumer(), self._message
        self._check_session()
        if message is None or args.get("message_id", self._message_id) == self._message_id:
            message = consumer.poll(args.get("blocking_time", 0) / 1000)
            if message is None:
                nothing = dict.fromkeys(("vgroup_id", "message_type", "message_id", "offset"), 0)
                return {"have_message": False, "topic": "", "database": "", **nothing}
            self._message = message
            self._message_id += 1
        return {
            "have_message": True,
            "topic": consumer.topic.name,
            "database": consumer.topic.database.name,
            "vgroup_id": message.vgroup,
            "message_type": message.kind,
            "message_id": self._message_id,
            "offset": message.end if message.kind == META else message.start,
        }

    def _held(self, args: Args) -> Reply:
        self._consumer()
        if self._message is None:
            raise adapter_error("message has been freed")
        if args.get("message_id") != self._message_id:
            raise adapter_error("message ID is not equal")
        return self._message

    def _fetch_raw(self, args: Args) -> Answer:
        message = self._held(args)
        raw = message.payload or message.raw_delete
        is_virtual = message.event is VIRTUAL_TABLE
        if not (raw or is_virtual):
            raise adapter_error("the simulator has DDL only as JSON")
        raw_type = _CREATE_TABLE if is_virtual else _RAW_TYPES[message.kind]
        return struct.pack("<QQQQIH", 0, args.get("req_id", 0), self._message_id, 3, len(raw), raw_type) + raw

    def _fetch_json_meta(self, args: Args) -> Answer:
        message = self._held(args)
        if message.kind == DATA:
            raise adapter_error(f"message type can not get meta, type: {DATA}")
        event = None if message.event is VIRTUAL_TABLE else message.event
        return {"message_id": self._message_id, "data": event}

    def _assignment(self, args: Args) -> Answer:
        return {
            "assignment": [
                {"vgroup_id": vgroup, "offset": offset, "begin": begin, "end": end}
                for vgroup, (offset, begin, end) in self._consumer(args).assignment().items()
            ]
        }

    def _seek(self, args: Args) -> Answer:
        self._consumer(args).seek(args.get("vgroup_id", 0), args.get("offset", 0))
        return {}

    def _commit_offset(self, args: Args) -> Answer:
        self._consumer(args).commit(args.get("vgroup_id", 0), args.get("offset", 0))
        return {key: args.get(key) for key in ("topic", "vgroup_id", "offset")}

    def _position(self, args: Args) -> Answer:
        asked = args.get("topic_vgroup_ids", ())
        return {"position": [self._consumer(entry).position(entry["vgroup_id"]) for entry in asked]}

    def _committed(self, args: Args) -> Answer:
        asked = args.get("topic_vgroup_ids", ())
        offsets = [self._consumer(entry).committed(entry["vgroup_id"]) for entry in asked]
        return {"committed": [_NOTHING_COMMITTED if offset is None else offset for offset in offsets]}


def _options(config: dict[str, str]) -> Options:
    if unknown := config.keys() - _DEFAULTS.keys() - _IGNORED_KEYS:
        raise adapter_error(f"the simulator does not know {', '.join(sorted(unknown))}")
    if config["enable.auto.commit"] != "false":
        raise adapter_error("the simulator has no automatic commits")
    group, reset = config["group.id"], config["auto.offset.reset"]
    session_ms, interval_ms = config["session.timeout.ms"], config["max.poll.interval.ms"]
    if not (
        group
        and ":" not in group
        and reset in ("earliest", "latest", "none")
        and (session_ms + interval_ms).isdigit()
        and 6000 <= int(session_ms) <= 1_800_000
        and int(interval_ms) >= 1000
    ):
        raise adapter_error("invalid consumer configuration")
    return Options(
        reset,
        int(session_ms) / 1000,
        int(interval_ms) / 1000,
        entry_by_entry=config["min.poll.rows"] == "1",
    )
