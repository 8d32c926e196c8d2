"""OpenTelemetry's providers: Prometheus always, and OTLP when the standard variables name a collector."""

import logging
import os
import threading
from importlib import import_module
from importlib.metadata import version
from typing import Any

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import NoOpTracer, Tracer

log = logging.getLogger(__name__)

_FLUSH_S = 1
_PACKAGES = {"http/protobuf": "http", "grpc": "grpc"}


class Providers:
    def __init__(self, instance: str) -> None:
        ours = {
            "service.name": "tmq-bridge",
            "service.version": version("tmq-kafka-bridge"),
            "service.instance.id": instance,
        }
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        readers: list[MetricReader] = [PrometheusMetricReader()]
        if exporter := _exporter("METRICS", "metric_exporter", "OTLPMetricExporter"):
            readers.append(PeriodicExportingMetricReader(exporter))
        self._meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        self._tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
        self.meter = self._meters.get_meter("tmq-bridge")
        self.tracer: Tracer = NoOpTracer()
        if exporter := _exporter("TRACES", "trace_exporter", "OTLPSpanExporter"):
            self._tracers.add_span_processor(BatchSpanProcessor(exporter))
            self.tracer = self._tracers.get_tracer("tmq-bridge")

    def close(self) -> None:
        """Sends what is left, and waits only briefly, so that a dead collector does not delay the exit."""
        threads = [threading.Thread(target=p.shutdown, daemon=True) for p in (self._tracers, self._meters)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(_FLUSH_S / len(threads))


def _exporter(signal: str, module: str, kind: str) -> Any:
    """None if the variables ask for none. The exporter reads its endpoint, headers and TLS from them too."""

    def setting(name: str) -> str:
        return os.getenv(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.getenv(f"OTEL_EXPORTER_OTLP_{name}", "")

    exporters = os.getenv(f"OTEL_{signal}_EXPORTER") or ("otlp" if setting("ENDPOINT") else "none")
    if "otlp" not in exporters:
        return None
    package = _PACKAGES.get(setting("PROTOCOL").strip().lower() or "http/protobuf")
    if package is None:
        log.warning("OTLP %s are off. Set the protocol to %s.", signal.lower(), " or ".join(_PACKAGES))
        return None
    # gRPC's core writes lines of its own to standard error, which would corrupt a JSON log.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # The exporters are slow to import, and most runs have no collector.
    return getattr(import_module(f"opentelemetry.exporter.otlp.proto.{package}.{module}"), kind)()
