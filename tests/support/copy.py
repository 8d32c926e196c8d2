"""A consumer's copy of a changelog, and the stored rows in the same form."""

from collections import defaultdict

_OWN = {"tbname", "ts", "_op", "_until", "_unset"}


class Copy:
    """Knows only the rules of docs/changelog.md. Rows leave out their NULLs, so a new column changes none."""

    def __init__(self, composite_key="k"):
        self._tables = defaultdict(dict)
        self._composite_key = composite_key

    def apply(self, topic, record):
        rows, first = self._tables[topic, record["tbname"]], record["ts"]
        skipped = _OWN | set((record["_unset"] or "").split(","))
        written = {name: value for name, value in record.items() if name not in skipped}
        if record["_op"] == "write":
            rows.setdefault((first, record.get(self._composite_key)), {}).update(written)
            return self
        assert record["_op"] == "delete"
        for key in [key for key in rows if first <= key[0] <= record["_until"]]:
            del rows[key]
        if first > record["_until"]:
            for row in rows.values():
                row.update(written)
        return self

    @classmethod
    def of(cls, records):
        copy = cls()
        for record in records:
            copy.apply(record.topic, record.value)
        return copy

    def rows(self):
        """By table, timestamp and composite key. A row that two topics hold is an error."""
        found = {}
        for (_, table), rows in self._tables.items():
            for key, row in rows.items():
                assert (table, *key) not in found
                found[table, *key] = {name: value for name, value in row.items() if value is not None}
        return found


def stored_rows(catalog, database, families=None):
    """Gives what `Copy.rows` must. Each table's first column is `ts`, and its composite key is `k`."""
    if families is None:
        listed = catalog.system("ins_tables", ["stable_name", "table_name"], db_name=database)
        families = {stable or table for stable, table in listed}
    found = {}
    for family in sorted(families):
        description = catalog.describe(database, family)
        names = [column.name for column in (*description.columns[1:], *description.tags)]
        select = ", ".join(f"`{name}`" for name in names)
        for table, time, *cells in catalog.rows(f"SELECT tbname, ts, {select} FROM `{database}`.`{family}`"):
            row = {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}
            found[table, time, row.get("k")] = row
    return found
