"""The refusals of the real server, with its codes."""

from enum import Enum

from bridge.devstack.admin import StatementError


class Code(Enum):
    UNREACHABLE = 0x000B, "Unable to establish connection"
    INVALID_PARAMETERS = 0x0118, "Invalid parameters"
    INVALID_VALUE = 0x0216, "Syntax error in SQL"
    SESSION_TOO_OLD = 0x023A, "reached the maximum connection timeout limit"
    USER_DISABLED = 0x0315, "User is disabled"
    PASSWORD_EXPIRED = 0x0319, "User password expired"
    NO_TOKEN = 0x0349, "Token not exist"
    TOKEN_EXPIRED = 0x034D, "Token expired"
    LOGIN = 0x0357, "Authentication failure"
    STABLE_EXISTS = 0x0360, "STable already exists"
    DATABASE_EXISTS = 0x0381, "Database already exists"
    NO_DATABASE = 0x0388, "Database not exist"
    COLUMN_IN_TOPIC = 0x03C4, "Field used by topic"
    TOPIC_EXISTS = 0x03E0, "Topic already exists"
    NO_TOPIC = 0x03E1, "Topic not exist"
    NO_CONSUMER = 0x03E6, "Consumer not exist"
    NO_GROUP = 0x03E8, "Subscribe not exist"
    NOT_READY = 0x03EA, "Consumer not ready"
    TOPIC_IN_USE = 0x03EB, "Topic subscribed cannot be dropped"
    GROUP_IN_USE = 0x03EC, "Consumer group being used by some consumer"
    HAS_TOPIC = 0x03ED, "Topic must be dropped first"
    TABLE_EXISTS = 0x0603, "Table already exists"
    SYNTAX = 0x2600, "Not in the simulator's grammar"
    NO_COLUMN = 0x2602, "Invalid column name"
    NO_TABLE = 0x2603, "Table does not exist"
    NO_DATABASE_CHOSEN = 0x2616, "Database not specified"
    DUPLICATE_COLUMN = 0x263C, "Duplicated column names"
    INVALID_ALTER = 0x2649, "Invalid alter table statement"
    TOO_LONG = 0x2653, "Value too long for column/tag"
    MISMATCH = 0x4001, "Consumer mismatch"
    TOO_MANY_TOPICS = 0x4004, "Topic num out of range"
    TOO_MANY_GROUPS = 0x4005, "Group num out of range"
    OUT_OF_RANGE = 0x4007, "Offset out of range"
    NOT_ASSIGNED = 0x4008, "VgId does not belong to this consumer"
    NOT_SUBSCRIBED = 0x4009, "Topic does not belong to this consumer"
    RANGE_UNKNOWN = 0x4010, "Assignment or poll interface need to be called first"
    FETCH_TIMEOUT = 0x401A, "Fetch data timeout"

    def __call__(self, detail: str = "") -> StatementError:
        code, text = self.value
        return StatementError(code, f"{text}: {detail}" if detail else text)


def adapter_error(text: str) -> StatementError:
    return StatementError(0xFFFF, text)
