"""TDengine's error codes, sorted by remedy."""

from bridge.errors import BridgeError, RefusedError, ResubscribeError, RetryError, StopError, UnreachableError
from bridge.tdengine.dialect import OLDEST

NO_COMMITTED_OFFSET = 0x4011
VGROUP_MOVED = {0x4001, 0x4008}
# A vgroup has moved, or a scan has run out of time before it found a row.
EMPTY_POLL = VGROUP_MOVED | {0x401A}
# The vgroup has moved, the offset is outside the WAL, or the WAL's range is not known yet.
NOT_NOW = {0x4001, 0x4007, 0x4008, 0x4009, 0x4010}


class MissingError(RetryError):
    """A database, table or column that a statement names is not there, or no longer."""


class MissingColumnError(MissingError):
    """The table is there, and the column is not."""


class LostTagError(StopError):
    """A filter names a tag that its supertable no longer has."""


class NotInCatalogError(StopError):
    """A system table lacks a column: this version has none, or the user may not see it."""


class DisconnectedError(RetryError):
    """The connection has ended, and a new one may work at once."""


class LoginError(StopError):
    """TDengine does not accept the credentials, or no longer those of an open connection."""


class WrongPasswordError(LoginError):
    """The only refusal that counts towards locking the account."""


MORE_TOPICS = (
    "Drop topics that are not in use, or raise tmqMaxTopicNum: stop each taosd, change that number in "
    "dnode/config/global.json under its dataDir, and start it again."
)
_LOGIN = "Correct `tdengine.user` and `tdengine.password`."
_TOKEN = "Correct `tdengine.bearer_token`, or make a new one with CREATE TOKEN."
_ONE_TIME_CODE = "The bridge cannot give a one-time code. Log in with `tdengine.bearer_token`."
_GRANT = (
    "Grant the user SUBSCRIBE on the topic, READ on its database, and SYSINFO 1: "
    "`tmq-bridge check --requirements` prints the statements."
)
_UNREACHABLE = "Check that each node is up, and reachable by its FQDN."
_LICENCE = "Renew or extend TDengine's licence."

# Any other code is tried again: among them, those for too many sessions, calls or queries at once.
_MEANINGS: dict[int, tuple[type[BridgeError], str]] = {
    **dict.fromkeys((0x0362, 0x0388, 0x0618, 0x061A, 0x2603, 0x2662), (MissingError, "")),
    0x2602: (MissingColumnError, ""),
    **dict.fromkeys((0x03E6, 0x03E8), (ResubscribeError, "")),
    # No connection, no such host, a time-out, no replica answers, and a vnode that has left its node.
    **dict.fromkeys((0x000B, 0x0015, 0x0019, 0x0020, 0x0503), (UnreachableError, _UNREACHABLE)),
    # The session is too old, or was idle for too long.
    **dict.fromkeys((0x023A, 0x023B), (DisconnectedError, "")),
    0x0357: (WrongPasswordError, _LOGIN),
    0x0351: (LoginError, _LOGIN),
    0x0315: (LoginError, "Enable the user. Failed logins may have locked it."),
    0x0319: (LoginError, "Give the user a new password with ALTER USER, and put it in `tdengine.password`."),
    **dict.fromkeys((0x023E, 0x0349, 0x034D, 0x034E), (LoginError, _TOKEN)),
    **dict.fromkeys((0x0238, 0x035B), (LoginError, _ONE_TIME_CODE)),
    **dict.fromkeys((0x0303, 0x2644), (RefusedError, _GRANT)),
    0x4004: (RefusedError, MORE_TOPICS),
    0x4005: (
        StopError,
        "Drop unused groups, which SHOW SUBSCRIPTIONS lists: DROP CONSUMER GROUP `g` ON `topic`.",
    ),
    0x011E: (StopError, "Install the client library of the server's version, or use a ws:// URL."),
    0x0140: (StopError, "Install the client library of the server's edition, or use a ws:// URL."),
    0x0143: (StopError, "Raise the user's SECURITY_LEVEL to that of the database."),
    0x023D: (StopError, "Raise the user's VNODE_PER_CALL to the database's number of vgroups."),
    0x038C: (
        StopError,
        "Give the database a WAL for TMQ to read, with ALTER DATABASE ... WAL_RETENTION_PERIOD 86400.",
    ),
    0x03E1: (StopError, "Create the topic, or correct `tmq_topic`."),
    **dict.fromkeys((0x0800, 0x0824, 0x0826), (StopError, _LICENCE)),
    0x2600: (StopError, f"If TDengine is older than {OLDEST}, upgrade it. If not, report this."),
    0xFFFD: (StopError, "Allow the bridge's statements in taosAdapter's rejectQuerySqlRegex."),
}


def translate(code: int, text: str) -> BridgeError:
    code &= 0xFFFF
    kind, remedy = _MEANINGS.get(code, (RetryError, ""))
    return kind(f"TDengine: {text} (0x{code:04X})" + (remedy and f". {remedy}"))


def of_poll(error: BridgeError) -> BridgeError:
    """A password or token may have been rotated since the subscription, which only a new login can tell."""
    return ResubscribeError(str(error)) if isinstance(error, LoginError) else error
