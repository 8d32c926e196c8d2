"""Runs Helm, and reads what it renders."""

import json
import os
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from testbed.programs import find

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm/tmq-kafka-bridge"
EXAMPLES = {file.stem: file for file in (ROOT / "helm/examples").iterdir()}
MINIMAL = EXAMPLES["minimal"]
ALERTS = CHART / "files/alerts.yaml"
DASHBOARD = CHART / "files/dashboard.json"
SIDECAR = ROOT / "deploy/sidecar.yaml"


class HelmError(Exception):
    pass


def helm(*arguments, values=None, kubeconfig=os.devnull):
    # Never the developer's own cluster.
    env = {key: value for key, value in os.environ.items() if not key.startswith(("HELM_", "KUBERNETES_"))}
    done = subprocess.run(
        [find("helm"), *arguments, *(["--values", "-"] if values else [])],
        input=json.dumps(values, ensure_ascii=False),
        env=env | {"KUBECONFIG": str(kubeconfig)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def documents(source):
    return [document for document in YAML(typ="safe").load_all(source) if document]


def render(file=None, values=None, chart=CHART, kubernetes="1.34.0"):
    options = ["--namespace", "plant", "--kube-version", kubernetes, *(["--values", file] if file else [])]
    return documents(helm("template", "site", chart, *options, values=values))


def one(objects, kind):
    (found,) = (item for item in objects if item["kind"] == kind)
    return found


def pod_template(objects):
    (workload,) = (item for item in objects if item["kind"] in ("Deployment", "StatefulSet"))
    return workload["spec"]["template"]


def bridge_container(objects):
    spec = pod_template(objects)["spec"]
    (container,) = (
        c for c in spec["containers"] + spec.get("initContainers", []) if c["name"] == "tmq-bridge"
    )
    return container
