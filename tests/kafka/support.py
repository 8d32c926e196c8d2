"""Encoded records to produce."""

from tests.records.support import insert, meters


def encoded(simulator, *statements, **settings):
    mirror = meters(simulator, **settings)
    simulator.execute(*statements)
    message = mirror.next_rows()
    (batch,) = mirror.converters[message.vgroup].convert(message).batches
    return batch.records


def rows(count, tables=12):
    inserts = (insert(f"d{t}", *((n, f"{n}, 'a'") for n in range(count))) for t in range(tables))
    return "INSERT INTO " + " ".join(sql.removeprefix("INSERT INTO ") for sql in inserts)
