"""constraints.txt pins all that the build, the bridge and its tests install, by name and version only."""

import re
import tomllib
from importlib.metadata import requires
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
