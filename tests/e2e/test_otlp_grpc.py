"""Metrics and spans over gRPC."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.e2e.http_servers import Collector, attributes
from tests.support.waiting import eventually

OFTEN = {"OTEL_METRIC_EXPORT_INTERVAL": "200", "OTEL_BSP_SCHEDULE_DELAY": "100"}


@contextmanager
def serving_grpc(collector, identity):
    def servicer(path, response):
        def export(request, context):
            headers = dict(context.invocation_metadata())
            collector.answer(SimpleNamespace(path=path, headers=headers), request.SerializeToString())
            return response()

        return SimpleNamespace(Export=export)

    server = grpc.server(ThreadPoolExecutor(2))
    metrics = servicer("/v1/metrics", metrics_service_pb2.ExportMetricsServiceResponse)
    metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(metrics, server)
    traces = servicer("/v1/traces", trace_service_pb2.ExportTraceServiceResponse)
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(traces, server)
    credentials = grpc.ssl_server_credentials(
        [(identity.key.read_bytes(), identity.certificate.read_bytes())]
    )
    port = server.add_secure_port("127.0.0.1:0", credentials)
    server.start()
    try:
        yield f"https://127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


def test_both_signals_arrive_over_tls_with_their_headers(site, certificates):
    feed, collector = site.feed(), Collector()
    with serving_grpc(collector, certificates.server) as url:
        env = {
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_CERTIFICATE": str(certificates.ca),
            "OTEL_EXPORTER_OTLP_HEADERS": "api-key=k1",
        }
        bridge = site.start(env=env | OFTEN)
        feed.flows()

        def exported_rows():
            rows = collector.metrics.get("tmq_bridge.rows")
            return rows and sum(point.as_int for point in rows.sum.data_points)

        eventually(lambda: exported_rows() == 20)
        eventually(lambda: sum(attributes(span)["rows"] for span in collector.spans) == 20)
        assert bridge.terminate() == 0
    assert collector.api_keys == {"k1"}


def test_a_silent_or_distrusted_collector_harms_neither_rows_nor_the_exit_nor_the_log(site, certificates):
    site.config["log"] = {"format": "json"}
    feed, collector = site.feed(), Collector()
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        serving_grpc(collector, certificates.server) as url,
    ):
        env = {
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
        }
        bridge = site.start(env=env | OFTEN)
        feed.flows()
        bridge.logs("UNAVAILABLE")
        assert bridge.terminate() == 0
    assert collector.metrics == {}
    assert all(json.loads(line)["message"] for line in bridge.output.splitlines())
