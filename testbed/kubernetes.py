"""A Kubernetes API server with its etcd. It validates, admits and stores objects; nothing runs them."""

import json
import secrets
import ssl
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from bridge.devstack.process import LOOPBACK, Process, free_port, is_listening
from bridge.devstack.service import Service
from testbed.certificates import Certificates
from testbed.programs import find


class Kubernetes(Service):
    def __init__(self, certificates: Certificates) -> None:
        self._certificates = certificates
        self._port = free_port()
        self._token = secrets.token_hex(16)
        self._processes: list[Process] = []

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    def request(self, method: str, path: str, body: Any = None) -> tuple[int, Any]:
        """The status code and the reply, as an administrator. An unknown field in `body` is an error."""
        context = ssl.create_default_context(cafile=self._certificates.ca)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        with closing(HTTPSConnection(LOOPBACK, self._port, timeout=60, context=context)) as connection:
            text = None if body is None else json.dumps(body)
            connection.request(method, f"{path}?fieldValidation=Strict", text, headers)
            response = connection.getresponse()
            reply = response.read().decode()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(reply) if is_json else reply

    def _open(self) -> None:
        client, peer = free_port(), free_port()
        client_url, peer_url = f"http://{LOOPBACK}:{client}", f"http://{LOOPBACK}:{peer}"
        self._start(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=client_url,
            advertise_client_urls=client_url,
            listen_peer_urls=peer_url,
            initial_advertise_peer_urls=peer_url,
            initial_cluster=f"default={peer_url}",
        ).wait_until(lambda: is_listening(client))
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        identity = self._certificates.server
        self._start(
            "kube-apiserver",
            etcd_servers=client_url,
            bind_address=LOOPBACK,
            advertise_address=LOOPBACK,
            # The usual reconciler refuses a loopback address.
            endpoint_reconciler_type="none",
            secure_port=self._port,
            tls_cert_file=identity.certificate,
            tls_private_key_file=identity.key,
            token_auth_file=self.folder / "tokens.csv",
            anonymous_auth="false",
            service_account_issuer=f"https://{LOOPBACK}",
            service_account_key_file=identity.key,
            service_account_signing_key_file=identity.key,
            # No controller makes a namespace's default account.
            disable_admission_plugins="ServiceAccount",
        ).wait_until(lambda: is_listening(self._port) and self.request("GET", "/readyz")[0] == 200)
        self._write_kubeconfig()

    def _close(self) -> None:
        for process in reversed(self._processes):
            process.kill()

    def _start(self, name: str, **options: object) -> Process:
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        self._processes.append(Process([find(name), *flags], self.folder / f"{name}.log"))
        return self._processes[-1]

    def _write_kubeconfig(self) -> None:
        cluster = {
            "server": f"https://{LOOPBACK}:{self._port}",
            "certificate-authority": str(self._certificates.ca),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))
