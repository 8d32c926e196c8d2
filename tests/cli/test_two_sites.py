"""Two sites that write to one Kafka topic."""

import pytest

from tests.cli.site import found
from tests.support.waiting import eventually


def start_site(site, name, type_):
    site.database = site.tdengine.database()
    site.tdengine.execute(
        f"CREATE STABLE turbines (ts TIMESTAMP, power {type_}) TAGS (g INT)",
        "INSERT INTO t1 USING turbines TAGS (1) VALUES (NOW, 3)",
    )
    site.map_database()
    site.configure({"fields": {"site": name}, "key": ["site", "tbname"]}, name=f"{site.name}-{name}")


@pytest.mark.parametrize("has_registry", [True, False])
def test_check_and_the_log_name_a_column_of_two_types(site, registry, has_registry):
    def count():
        return sum(1 for _ in site.reader.messages(site.name, settled=False))

    if has_registry:
        site.configure(schema_registry={"url": registry.url})
    start_site(site, "a", "DOUBLE")
    first = site.run()
    eventually(lambda: count() == 1)
    first.terminate()
    start_site(site, "b", "INT")

    outcome = site("check", "--json")

    warnings = found(outcome, "warning")
    text = warnings["mapping m", "schemas"]
    assert "tdengine.turbines has 'power' as" in text and "DOUBLE in the field `power`" in text
    assert f"INT in the field `{'power_int' if has_registry else 'power'}`" in text
    assert "No conflict" not in outcome.out
    assert ("mapping m", "other sites") not in warnings
    # Only through a registry do the sites share a schema, and so move a value to another field.
    if has_registry:
        second = site.run()
        eventually(lambda: text in second.log.read_text())
