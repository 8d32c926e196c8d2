"""pyproject.toml declares all that the bridge imports, and constraints.txt pins all that gets installed."""

import ast
import re
import sys
import tomllib
from importlib.metadata import distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
LINES = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]


def needed():
    """Each requirement of pyproject.toml, and those that they have in turn."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = declared["project"]["optional-dependencies"].values()
    texts = (declared["build-system"]["requires"], declared["project"]["dependencies"], *extras)
    found, waiting = set(), [Requirement(text) for group in texts for text in group]
    while waiting:
        if (parent := waiting.pop()) not in found:
            found.add(parent)
            for child in map(Requirement, requires(parent.name) or ()):
                # What only some Pythons or platforms need is pinned only if `make pins` ran on one of them.
                if not child.marker or str(child.marker) in [f'extra == "{e}"' for e in parent.extras]:
                    waiting.append(child)
    return found


def test_a_pin_is_a_name_and_a_version():
    assert [line for line in LINES if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []


def test_each_requirement_has_a_pin_that_meets_it():
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in LINES)}

    def is_met(requirement):
        pin = pins.get(canonicalize_name(requirement.name))
        return pin and requirement.specifier.contains(pin, prereleases=True)

    assert sorted(str(each) for each in needed() if not is_met(each)) == [], "Run `make pins`."


def imported_modules():
    for path in ROOT.glob("bridge/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_each_package_that_the_bridge_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    texts = project["dependencies"] + project["optional-dependencies"]["msk"]
    declared = {canonicalize_name(Requirement(text).name) for text in texts}
    # By file, since several packages share the folder `opentelemetry`.
    owners = {
        re.sub(r"(/__init__)?\.py$", "", str(file)).replace("/", "."): name
        for package in distributions()
        for name in [canonicalize_name(package.name)]
        for file in package.files or ()
    }
    own = {"bridge", *sys.stdlib_module_names}
    imported = {owners.get(name, name) for name in imported_modules() if name.split(".")[0] not in own}

    assert {"prometheus-client", "opentelemetry-sdk", "taospy"} <= imported
    assert imported - declared == set()


def test_packages_whose_undocumented_parts_are_used_have_an_upper_bound():
    declared = map(
        Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    bounded = {each.name for each in declared if any(bound.operator == "<" for bound in each.specifier)}

    assert bounded >= {"confluent-kafka", "redis", "taospy", "tornado"}
