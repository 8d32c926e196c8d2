"""Tests the schema registry's address and login."""

from confluent_kafka.schema_registry.error import SchemaRegistryError

from bridge.config.settings import Settings
from bridge.errors import StopError
from bridge.kafka.registry import Registry, registry_client
from bridge.mirror.troubles import REMEDIES
from bridge.operations.checks.findings import Findings

REMEDY = REMEDIES["schema_registry"]


def check_registry(findings: Findings, settings: Settings) -> bool:
    """Tells whether the registry answers. True if none is configured."""
    if (registry := settings.schema_registry) is None:
        return True
    # The bridge's user is likely to have rights to this subject.
    subject = f"tmq-bridge.{settings.name}.check"
    with findings.testing("connection", REMEDY):
        Registry(registry, "record_name", auto_register=False).history("", subject)
        # A wrong path looks like a missing subject, but the list of subjects is never missing.
        try:
            with registry_client(registry) as client:
                client.get_subjects()
        except SchemaRegistryError as error:
            if error.http_status_code == 404:
                raise StopError(
                    f"{registry.url} is not a Confluent-compatible API. Correct the path in "
                    "`schema_registry.url`: Apicurio's ends in /apis/ccompat/v6 or v7."
                ) from None
        findings.add("connection", "ok", f"{registry.url} answers.")
        return True
    return False
