"""Nothing about the sidecar may hold up TDengine's pod."""

import pytest

from tests.deploy.chart import SIDECAR, HelmError, bridge_container, documents, one, pod_template, render
from tests.deploy.container import Container


def test_the_manifest_and_the_template_give_the_same_sidecar(parent):
    written, rendered = (
        pod_template(objects)["spec"] for objects in (documents(SIDECAR), render(chart=parent))
    )

    assert written["initContainers"] == rendered["initContainers"]
    assert written["volumes"] == rendered["volumes"]


def test_the_manifests_configuration_passes_the_offline_check(tmp_path):
    container = Container(tmp_path, documents(SIDECAR), {"tmq-bridge": {"tdengine-password": "taosdata"}})

    done = container.execute("check", "--offline")

    assert done.returncode == 0, done.stdout + done.stderr


def test_it_has_no_probe_and_needs_nothing_to_exist(parent):
    source = {"name": "absent", "key": "k"}
    values = {
        "existingConfigMap": "absent",
        "certificates": {"kafka": {"ca": source}},
        "env": [{"name": kind, "valueFrom": {kind: source}} for kind in ("secretKeyRef", "configMapKeyRef")],
    }
    objects = render(values={"bridge": values}, chart=parent)
    container, volumes = bridge_container(objects), pod_template(objects)["spec"]["volumes"]
    references = [item for volume in volumes for item in volume.get("projected", {}).get("sources", [])]
    references += [variable["valueFrom"] for variable in container["env"] if "valueFrom" in variable]

    assert container["restartPolicy"] == "Always"
    assert [key for key in container if key.endswith("Probe")] == []
    assert [inner["optional"] for item in references for inner in item.values()] == [True] * 6


def test_the_chart_adds_no_workload_and_its_service_finds_tdengines_pod(parent):
    objects = render(chart=parent)

    assert sorted(item["kind"] for item in objects) == ["ConfigMap", "Service", "StatefulSet"]
    assert one(objects, "Service")["spec"]["selector"] == pod_template(objects)["metadata"]["labels"]


def test_a_cluster_without_native_sidecars_is_refused(parent):
    with pytest.raises(HelmError, match=r"needs Kubernetes 1\.29"):
        render(chart=parent, kubernetes="1.28.9")


def test_including_it_beside_the_deployment_is_refused(parent):
    with pytest.raises(HelmError, match=r"Set sidecar\.enabled"):
        render(values={"bridge": {"sidecar": {"enabled": False}}}, chart=parent)
