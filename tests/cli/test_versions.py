import pytest

from bridge.devstack.simulator.sql import select
from bridge.operations.checks.findings import Findings
from bridge.operations.checks.tdengine import check_server


@pytest.mark.parametrize(
    ("version", "result"),
    [
        ("3.3.5.8", "failed"),
        ("3.3.6.0", "warning"),
        ("3.3.7.4", "warning"),
        ("3.3.7.5", "ok"),
        ("3.3.10.0", "ok"),
        ("3.4.0.1.community", "ok"),
    ],
)
def test_an_untried_tdengine_is_a_warning_and_an_older_one_fails(simulator, monkeypatch, version, result):
    monkeypatch.setattr(select, "VERSION", version)
    findings = Findings("tdengine")

    assert check_server(findings, simulator.catalog(), simulator.settings()) == (result != "failed")
    (finding,) = [finding for finding in findings.all if finding.test == "version"]
    assert finding.result == result
    assert ("Upgrade TDengine to 3.3.7.5" in finding.text) == (result != "ok")
