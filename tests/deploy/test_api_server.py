"""Installs on a real API server. It has no nodes or controllers, so the tests submit each pod themselves."""

import pytest

from testbed.kubernetes import Kubernetes
from tests.deploy.chart import CHART, EXAMPLES, MINIMAL, SIDECAR, documents, helm, pod_template, render
from tests.support.waiting import eventually

GROUP = "monitoring.coreos.com"


@pytest.fixture(scope="module")
def cluster(certificates):
    with Kubernetes(certificates) as cluster:
        for kind in ("ServiceMonitor", "PrometheusRule"):
            define(cluster, kind)
        yield cluster


def define(cluster, kind):
    """Stands in for the Prometheus Operator's definition, and accepts any fields."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": f"{plural}.{GROUP}"}, "spec": spec}
    create(cluster, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    eventually(lambda: cluster.request("GET", f"/apis/{GROUP}/v1/{plural}")[0] == 200)


def create(cluster, path, body):
    code, reply = cluster.request("POST", path, body)
    assert code == 201, reply


def create_namespace(cluster, name, level="restricted"):
    labels = {"pod-security.kubernetes.io/enforce": level}
    create(cluster, "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})


def submit_pod(cluster, namespace, template):
    pod = {"metadata": template["metadata"] | {"name": "pod"}, "spec": template["spec"]}
    return cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods", pod)


def install(cluster, namespace, chart, *options, values=None):
    arguments = ("upgrade", "--install", "site", chart, "--namespace", namespace, *options)
    return helm(*arguments, values=values, kubeconfig=cluster.kubeconfig)


def stored(cluster, namespace, plural):
    (item,) = cluster.request("GET", f"/apis/apps/v1/namespaces/{namespace}/{plural}")[1]["items"]
    return item


@pytest.mark.parametrize("example", sorted(EXAMPLES))
def test_an_example_installs_and_its_pod_is_admitted_as_restricted(cluster, name, example):
    create_namespace(cluster, name)

    notes = install(cluster, name, CHART, "--values", EXAMPLES[example])

    code, reply = submit_pod(cluster, name, stored(cluster, name, "deployments")["spec"]["template"])
    assert code == 201, reply
    assert "WARNING" not in notes


def test_the_restricted_level_is_enforced_here(cluster, name):
    create_namespace(cluster, name)
    objects = render(MINIMAL, {"securityContext": {"allowPrivilegeEscalation": True}})

    code, reply = submit_pod(cluster, name, pod_template(objects))

    assert code == 403
    assert "violates PodSecurity" in reply["message"]


def test_an_upgrade_places_the_pods_and_warns_of_risky_values(cluster, name):
    placement = {
        "serviceAccountName": "bridge",
        "imagePullSecrets": [{"name": "pull"}],
        "priorityClassName": "high",
        "nodeSelector": {"zone": "1"},
        "tolerations": [{"key": "data", "operator": "Exists"}],
        "affinity": {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "z"}]}
        },
    }
    volume, mount = {"name": "more", "emptyDir": {}}, {"name": "more", "mountPath": "/more"}
    values = {
        "config": {"redis": {"url": ""}},
        "prometheusRule": {"enabled": True},
        "podAnnotations": {"note": "{{ text }}"},
        "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        "extraVolumes": [volume],
        "extraVolumeMounts": [mount],
    }
    create_namespace(cluster, name)
    install(cluster, name, CHART, "--values", MINIMAL)

    notes = install(cluster, name, CHART, "--values", MINIMAL, values=placement | values)

    deployment = stored(cluster, name, "deployments")["spec"]
    pod = deployment["template"]["spec"]
    assert {key: pod[key] for key in placement} == placement
    assert (pod["volumes"][-1], pod["containers"][0]["volumeMounts"][-1]) == (volume, mount)
    assert deployment["template"]["metadata"]["annotations"] == values["podAnnotations"]
    assert deployment["strategy"]["rollingUpdate"] == values["strategy"]["rollingUpdate"]
    assert "config.redis.url is not set" in notes
    assert "Set serviceMonitor.enabled" in notes


def test_a_parent_charts_sidecar_is_admitted_as_restricted(cluster, name, parent):
    create_namespace(cluster, name)
    install(cluster, name, parent)

    code, reply = submit_pod(cluster, name, stored(cluster, name, "statefulsets")["spec"]["template"])

    assert code == 201, reply
    assert reply["spec"]["initContainers"][0]["restartPolicy"] == "Always"


def test_the_sidecar_manifest_is_admitted(cluster, name):
    # TDengine's own image runs as root.
    create_namespace(cluster, name, "baseline")
    for item in documents(SIDECAR):
        api = "/api/v1" if item["apiVersion"] == "v1" else f"/apis/{item['apiVersion']}"
        create(cluster, f"{api}/namespaces/{name}/{item['kind'].lower()}s", item)
    statefulset = stored(cluster, name, "statefulsets")["spec"]
    for claim in (template["metadata"]["name"] for template in statefulset["volumeClaimTemplates"]):
        statefulset["template"]["spec"]["volumes"].append({"name": claim, "emptyDir": {}})

    code, reply = submit_pod(cluster, name, statefulset["template"])

    assert code == 201, reply
