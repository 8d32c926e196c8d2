"""The statements that give a user the rights which the bridge needs. 3.4 has a new grammar for them."""

from collections.abc import Mapping

from bridge.errors import RefusedError
from bridge.tdengine.dialect import Dialect
from bridge.tdengine.sql import identifier


def to_read(dialect: Dialect, user: str, database: str) -> list[str]:
    name, to = identifier(database), f"TO {identifier(user)}"
    if dialect.grants_name_their_object:
        return [f"GRANT USE, SHOW ON DATABASE {name} {to}", f"GRANT SELECT, SHOW ON TABLE {name}.* {to}"]
    return [f"GRANT READ ON {name}.* {to}"]


def to_subscribe(dialect: Dialect, user: str, database: str, topic: str) -> str:
    if dialect.grants_name_their_object:
        rights = f"SUBSCRIBE, SHOW, SHOW SUBSCRIPTIONS ON TOPIC {identifier(database, topic)}"
    else:
        rights = f"SUBSCRIBE ON {identifier(topic)}"
    return f"GRANT {rights} TO {identifier(user)}"


def refusal_advice(dialect: Dialect, user: str, database: str, refusals: Mapping[str, RefusedError]) -> str:
    """Says which TMQ topics the user could not subscribe to, with the statements that allow it."""
    causes = " ".join(f"It cannot subscribe to {topic}. {error}" for topic, error in refusals.items())
    grants = " ".join(f"{to_subscribe(dialect, user, database, topic)};" for topic in refusals)
    return f"{causes} If a right is lacking, run in TDengine: {grants}"
