"""Loopback stand-ins for an OTLP collector, and for the login in front of a registry."""

import base64
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@contextmanager
def serving(answer):
    """Gives the URL. `answer` takes a request and its body, and returns a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def login_gate(port, user, password):
    """Apicurio checks passwords only through an identity server."""
    expected = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
    return gate(port, lambda headers: headers["Authorization"] == expected)


def gate(port, admits):
    def answer(request, body):
        if not admits(request.headers):
            return 401, b'{"error_code": 401, "message": "Unauthorized"}'
        headers = {key: request.headers[key] for key in ("Accept", "Content-Type") if key in request.headers}
        with closing(HTTPConnection("127.0.0.1", port)) as registry:
            registry.request(request.command, request.path, body, headers)
            response = registry.getresponse()
            return response.status, response.read()

    return answer


class Collector:
    def __init__(self):
        self.spans = []
        self.metrics = {}
        self.resource = {}
        self.api_keys = set()

    def answer(self, request, body):
        self.api_keys.add(request.headers["api-key"])
        if request.path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        else:
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                self.resource = attributes(resource.resource)
                self.metrics |= {m.name: m for scope in resource.scope_metrics for m in scope.metrics}
        return 200, b""


def attributes(item):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in item.attributes}
