"""What a pattern under `columns` matches, and which misses are refused."""

import re

import pytest

from bridge.columns import misses
from bridge.columns.patterns import TablePatterns
from bridge.config.mapping import Columns, Patterns
from bridge.errors import StopError

TABLES = {
    "turbines": ["ts", "power", "operator", "phase1", "land_owner"],
    "meters": ["ts", "power", "operator", "T", "t", "a.b"],
}


def left_out(**settings):
    columns = Columns(**settings)
    return {
        f"{table}:{name}"
        for table, names in TABLES.items()
        for name in names
        if not TablePatterns.of(columns, table, names).allows(name)
    }


def refuse(**settings):
    columns = Columns(**settings)
    missed = misses.unmatched(misses.entries(columns), TABLES)
    misses.refuse_near_columns(missed, columns, TABLES, {"wind", "t1"}.__contains__)
    return [entry.text for entry in missed]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("Operator", {"turbines:operator", "meters:operator"}),
        ("OPER*", {"turbines:operator", "meters:operator"}),
        ("turbines.operator", {"turbines:operator"}),
        ("`Turbines`.`OPERATOR`", {"turbines:operator"}),
        ("m*.power", {"meters:power"}),
        ("*bine*", set()),
        ("T", {"meters:T"}),
        ("[A-Z]*", {"meters:T"}),
        ("a.b", {"meters:a.b"}),
        ("meters.a.b", {"meters:a.b"}),
    ],
)
def test_what_an_exclusion_matches(pattern, names):
    assert left_out(exclude=pattern) == names


def test_an_inclusion_for_one_supertable_admits_nothing_of_another():
    assert left_out(include=["ts", "turbines.*", "meters.Power"]) == {
        f"meters:{name}" for name in ("operator", "T", "t", "a.b")
    }


def test_a_table_of_unknown_supertable_loses_what_any_supertable_would():
    assert not TablePatterns.of(Columns(exclude="turbines.operator"), "t7", []).allows("operator")


def test_a_new_name_for_one_supertable_overrides_that_for_all():
    columns = Columns(rename={"Power": "kw", "meters.power": "w", "turbines.phase1": "w"})

    labels = [TablePatterns.of(columns, table, names).label("power") for table, names in TABLES.items()]

    assert labels == ["kw", "w"]


@pytest.mark.parametrize("setting", ["include", "exclude", "rename"])
@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("opertor", "operator"),
        ("operators", "operator"),
        (" operator", "operator"),
        ("landowner", "land_owner"),
        ("operator, phase1", "operator"),
        ("oper%", "operator"),
        ("^oper.*", "operator"),
        ("turbine.operator", "operator"),
        ("turbines.opertor", "operator"),
        ("wind.turbines.operator", "operator"),
        ("wind.operator", "operator"),
        ("t1.operator", "operator"),
    ],
)
def test_a_near_miss_is_refused_with_the_name(setting, text, meant):
    with pytest.raises(StopError, match=f"`columns.{setting}` has .* Did you mean '{meant}' of 'turbines'"):
        refuse(**{setting: {text: "x"} if setting == "rename" else [text]})


def test_a_field_s_new_name_is_refused_in_place_of_its_column_s():
    with pytest.raises(StopError, match="Did you mean 'operator'"):
        refuse(exclude="who", rename={"operator": "who"})


@pytest.mark.parametrize("text", ["phase2", "salary", "pumps.operator", "turbines2.operator", "tmp_*"])
def test_a_name_that_may_come_later_is_not_refused(text):
    assert refuse(exclude=text) == [text]


def test_the_spelling_that_a_refusal_offers_is_accepted_and_matches_the_later_name():
    with pytest.raises(StopError) as refusal:
        refuse(exclude="operators")
    (offered,) = re.findall(r"not exist yet, write '(.*)'", str(refusal.value))

    assert refuse(exclude=offered) == [offered]
    assert not TablePatterns.of(Columns(exclude=offered), "later", ["operators"]).allows("operators")


@pytest.mark.parametrize("text", ["Turbines", "TURB*", "wind.turbines", "`turbines`", "turbine"])
def test_a_near_miss_of_a_supertable_is_refused(text):
    with pytest.raises(StopError, match=r"`stables\.exclude` has .* Did you mean 'turbines'"):
        misses.refuse_near_tables("stables", Patterns(exclude=text), TABLES)
