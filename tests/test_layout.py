"""What import-linter cannot see: the imports of compiled modules, and which packages the wheel has."""

import re
import tomllib
from pathlib import Path

import pytest
from setuptools import find_namespace_packages

ROOT = Path(__file__).parents[1]
TOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]
(LAYERS,) = (c["layers"] for c in TOOLS["importlinter"]["contracts"] if c["type"] == "layers")
HEIGHT = {name.strip(): -line for line, layer in enumerate(LAYERS) for name in layer.split("|")}
NOT_SHIPPED = {"bench", "chaos", "readers", "testbed", "tests"}
COMPILED = sorted(path for kind in ("pyx", "pxd", "pxi", "pyi") for path in ROOT.glob(f"bridge/**/*.{kind}"))


def forbidden_imports(package, source):
    found = []
    for module in re.findall(r"^\s*(?:from|c?import)\s+([\w.]+)", source, re.MULTILINE):
        root, below, *_ = *module.split("."), None
        if root == "bridge":
            allowed = below == package or (below in HEIGHT and HEIGHT[below] < HEIGHT[package])
        else:
            # A relative import has no root, and could lead anywhere.
            allowed = root and root not in NOT_SHIPPED
        if not allowed:
            found.append(module)
    return found


def test_compiled_modules_keep_the_order_of_layers():
    found = {p.name: forbidden_imports(p.relative_to(ROOT).parts[1], p.read_text()) for p in COMPILED}

    assert {"feed.pyx", "feed.pyi", "scan.pxd", "send_order.pxi"} <= set(found)
    assert {name: modules for name, modules in found.items() if modules} == {}


@pytest.mark.parametrize(
    "line",
    [
        "from bridge.records.encode cimport Plan",
        "    import bridge.service.wiring",
        "cimport bridge.records.encode",
        "from bridge import records",
        "from ..records.encode cimport Plan",
        "from testbed.proxy import Proxy",
    ],
)
def test_an_adapter_that_imports_beside_or_above_itself_is_noticed(line):
    assert len(forbidden_imports("kafka", f"from bridge.output.records cimport Records\n{line}\n")) == 1


def test_the_wheel_has_the_product_and_the_demo_and_nothing_beside_them():
    packages = find_namespace_packages(str(ROOT), **TOOLS["setuptools"]["packages"]["find"])

    assert {package.partition(".")[0] for package in packages} == {"bridge"}
    assert {"bridge.cli", "bridge.output", "bridge.devstack.simulator.sql"} <= set(packages)
