import json
import re
import subprocess

from bridge.mirror.troubles import LATE_AUDIT_S, LOW_WAL_S
from testbed.programs import find
from tests.deploy.chart import ALERTS, EXAMPLES, ROOT, documents, one, render

CASES = ROOT / "tests/deploy/alerts_test.yaml"
RULES = documents(ALERTS)[0]["groups"][0]["rules"]


def promtool(*arguments):
    done = subprocess.run([find("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_when_it_should_and_only_then():
    promtool("test", "rules", CASES)

    assert set(re.findall(r'alertname="(\w+)"', CASES.read_text())) == {rule["alert"] for rule in RULES}


def test_each_alert_links_to_its_runbook_entry():
    headings = re.findall(r"^## (TmqBridge\w+)$", (ROOT / "docs/runbook.md").read_text(), re.M)

    assert {rule["alert"]: rule["annotations"]["runbook_url"] for rule in RULES} == {
        heading: f"docs/runbook.md#{heading.lower()}" for heading in headings
    }


def test_the_charts_rules_watch_their_own_release_alone(tmp_path):
    objects = render(
        EXAMPLES["production"], {"prometheusRule": {"runbookUrl": "https://wiki.example/bridge"}}
    )
    spec, job = one(objects, "PrometheusRule")["spec"], one(objects, "Service")["metadata"]["name"]
    (tmp_path / "rules.yaml").write_text(json.dumps(spec))

    promtool("check", "rules", tmp_path / "rules.yaml")

    for rule, original in zip(spec["groups"][0]["rules"], RULES, strict=True):
        selectors = re.findall(r"\b(?:up|tmq_bridge_\w+)({[^}]*})?", rule["expr"])
        assert {selector.startswith(f'{{namespace="plant", job="{job}"') for selector in selectors} == {True}
        assert rule["annotations"] == {
            "summary": original["annotations"]["summary"],
            "runbook_url": f"https://wiki.example/bridge#{rule['alert'].lower()}",
        }


def test_the_alerts_have_the_bounds_of_the_states():
    expressions = {rule["alert"]: rule["expr"] for rule in RULES}

    assert re.findall(r"< (\d+)", expressions["TmqBridgeWalHeadroomLow"]) == [str(LOW_WAL_S)]
    assert re.findall(r"> (\d+)", expressions["TmqBridgeAuditBehind"]) == [str(LATE_AUDIT_S)]
