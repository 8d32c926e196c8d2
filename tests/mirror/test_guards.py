"""Removing every guard takes too long for CI, but a list that no longer fits the code is quick to notice."""

import tomllib
from pathlib import Path

HERE = Path(__file__).parent


def test_each_guard_names_one_place_and_a_test():
    for guard in tomllib.loads((HERE / "guards.toml").read_text())["guard"]:
        source = (HERE.parents[1] / "bridge" / guard["file"]).read_text()
        file, test = guard["test"].split("::")

        assert source.count(guard["remove"]) == 1, guard["name"]
        assert f"def {test.partition('[')[0]}(" in (HERE / file).read_text(), guard["name"]
