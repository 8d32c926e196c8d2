"""TDengine's error codes, sorted by remedy."""

from bridge.errors import BridgeError, RefusedError, ResubscribeError, RetryError, StopError, UnreachableError

NO_COMMITTED_OFFSET = 0x4011
VGROUP_MOVED = {0x4001, 0x4008}
# The vgroup has moved, the offset is outside the WAL, or the WAL's range is not known yet.
NOT_NOW = {0x4001, 0x4007, 0x4008, 0x4009, 0x4010}

_NO_SUCH_OBJECT = {0x0362, 0x0388, 0x0618, 0x061A, 0x2602, 0x2603, 0x2662}
_CONSUMER_LOST = {0x03E6, 0x03E8}
# No connection, no such host, a time-out, no replica answers, and a vnode that has left its node.
_UNREACHABLE = {0x000B, 0x0015, 0x0019, 0x0020, 0x0503}
# A lack of room for a consumer group passes, so it is no reason to give up the safe reading.
_REFUSED = {0x0303, 0x2644, 0x4004}
_LOGIN = "Correct `tdengine.user` and `tdengine.password`."
_GRANT = "Grant the user SUBSCRIBE on the topic, READ on its database, and SYSINFO 1."
_REMEDIES = {
    0x0303: _GRANT,
    0x0351: _LOGIN,
    0x0357: _LOGIN,
    0x0315: "Enable the user.",
    0x011E: "Install the client library of the server's version, or use a ws:// URL.",
    0x03E1: "Create the topic, or correct `tmq_topic`.",
    0x2600: "If TDengine is older than 3.3.7.5, upgrade it. If not, report this.",
    0x2644: _GRANT,
    0x038C: "Give the database a WAL for TMQ to read, with ALTER DATABASE ... WAL_RETENTION_PERIOD 86400.",
    0x4004: "Drop a topic that is not in use, or raise the server's tmqMaxTopicNum.",
    0x4005: "Drop the topic's unused groups with DROP CONSUMER GROUP.",
}


class MissingError(RetryError):
    """A database, table or column that a statement names is not there, or no longer."""


def translate(code: int, text: str) -> BridgeError:
    code &= 0xFFFF
    said = f"TDengine: {text} (0x{code:04X})"
    if code in _REMEDIES:
        return (RefusedError if code in _REFUSED else StopError)(f"{said}. {_REMEDIES[code]}")
    if code in _NO_SUCH_OBJECT:
        return MissingError(said)
    if code in _CONSUMER_LOST:
        return ResubscribeError(said)
    if code in _UNREACHABLE:
        return UnreachableError(f"{said}. Check that each node is up, and reachable by its FQDN.")
    return RetryError(said)
