from dataclasses import replace

import pytest

from bridge.config.settings import Settings
from bridge.operations.checks.findings import Findings
from bridge.operations.checks.requirements import requirements
from bridge.operations.checks.tdengine import check_server


@pytest.mark.parametrize(
    ("version", "result", "saying"),
    [
        ("3.3.5.8", "failed", "Upgrade TDengine to 3.3.6.13"),
        ("3.3.6.0", "warning", "Upgrade TDengine to 3.3.6.13"),
        ("3.3.6.13", "warning", "tested on this version. Its server can crash"),
        ("3.3.6.50", "warning", "tested on 3.3.6.13"),
        ("3.3.7.4", "warning", "Upgrade TDengine to 3.3.7.5"),
        ("3.3.7.5", "ok", "tested on this version"),
        ("3.3.8.8", "warning", "never run"),
        ("3.3.10.0", "warning", "neither its source nor its docs"),
        ("3.4.0.1.community", "warning", "follows TDengine's source"),
        ("3.4.3.9", "warning", "follows TDengine's source"),
        ("3.4.4.2", "warning", "neither its source nor its docs"),
        ("4.0.0.0", "warning", "neither its source nor its docs"),
    ],
)
def test_check_says_what_the_support_of_a_version_rests_on(simulator, version, result, saying):
    simulator.sim.dialect = replace(simulator.dialect, version=version)
    findings = Findings("tdengine")

    is_usable = check_server(findings, simulator.catalog(), simulator.settings(), "my site.yaml")

    assert is_usable == (result != "failed")
    (finding,) = [finding for finding in findings.all if finding.test == "version"]
    assert finding.result == result
    assert saying in finding.text
    needs_a_trial = is_usable and version not in ("3.3.6.13", "3.3.7.5")
    assert ("`tmq-bridge demo --config 'my site.yaml'`" in finding.text) == needs_a_trial


@pytest.mark.dialect(renames_stable_columns=True)
@pytest.mark.parametrize("is_on", [False, True])
def test_check_warns_of_follower_reads(simulator, is_on):
    simulator.sim.follower_reads = is_on
    findings = Findings("tdengine")

    assert check_server(findings, simulator.catalog(), simulator.settings(), "bridge.yaml")
    assert any("enableFollowerRead 0" in finding.text for finding in findings.all) == is_on


@pytest.mark.dialect(guards_logins=True)
def test_the_grants_are_in_the_servers_grammar(simulator):
    database = simulator.database()
    simulator.server.account.user = "b"
    settings = Settings(name="s", tdengine=simulator.settings(user="b"), mappings=[{"database": database}])
    rows = f"`{database}`.`tmq_bridge_rows_{database}`"

    assert requirements(settings, offline=False).tdengine_grants[1:4] == [
        f"GRANT USE, SHOW ON DATABASE `{database}` TO `b`",
        f"GRANT SELECT, SHOW ON TABLE `{database}`.* TO `b`",
        f"GRANT SUBSCRIBE, SHOW, SHOW SUBSCRIPTIONS ON TOPIC {rows} TO `b`",
    ]
    assert any("those of TDengine 3.3" in note for note in requirements(settings, offline=True).notes)
