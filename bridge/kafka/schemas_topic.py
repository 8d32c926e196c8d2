"""Schemas in a compacted topic, for values in Avro's single-object encoding."""

import json
from contextlib import suppress

from fastavro.schema import fingerprint, to_parsing_canonical_form

from bridge.kafka.state_topic import Entry, StateTopic
from bridge.output.schemas import Schema, Version, full_name
from bridge.output.sharing import SharedAnswers

_MARKER = b"\xc3\x01"


def framed(schema: Schema) -> Version:
    return Version(
        schema, _MARKER + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))
    )


class SchemasTopic:
    """A `SchemaStore` that is safe to share between threads.

    With `read_only`, asking for the history changes nothing.
    """

    def __init__(self, topic: StateTopic, read_only: bool = False) -> None:
        self._topic = topic
        self._read_only = read_only
        self._readings: SharedAnswers[dict[bytes, Entry]] = SharedAnswers(1)

    def history(self, topic: str, record: str) -> list[Version]:
        versions = []
        for key, entry in self._readings.get(self._topic.name, self._readings.now(), self._read).items():
            if key.rpartition(b":")[0] != topic.encode():
                continue
            # A fingerprint ignores logical types, so racing schemas can share a key. The first one counts.
            if entry.value != entry.first_value and not self._read_only:
                self._topic.write({key: entry.first_value})
            with suppress(ValueError):
                if full_name(schema := json.loads(entry.first_value)) == record:
                    versions.append(framed(schema))
        return versions

    def publish(self, topic: str, record: str, schema: Schema) -> Version:
        version = framed(schema)
        if all(known.frame != version.frame for known in self.history(topic, record)):
            key = f"{topic}:{version.frame.removeprefix(_MARKER).hex()}"
            text = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
            self._topic.write({key.encode(): text.encode()})
        return version

    def _read(self) -> dict[bytes, Entry]:
        if not self._read_only:
            self._topic.ensure()
        elif not self._topic.exists():
            return {}
        return self._topic.view(self._topic.settled_end())
