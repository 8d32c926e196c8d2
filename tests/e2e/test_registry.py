"""Subjects, and schemas that the registry lacks or refuses."""

import json

from confluent_kafka.schema_registry import Schema


def test_subjects_and_refusals(site, kafka, registry):
    site.use_registry(registry, kafka)
    client = registry.client()
    record = f"{site.name}.Reading"
    by_topic = site.feed("topic")
    by_record = by_topic.also("record", subject_strategy="record_name", record_name=record)
    by_both = by_topic.also("both", subject_strategy="topic_record_name")
    as_json = by_topic.also("json", format="json")
    manual = by_topic.also("manual", auto_register=False)
    refused = by_topic.also("refused")
    foreign = {"type": "record", "name": "Invoice", "fields": [{"name": "total", "type": "long"}]}
    client.register_schema(f"{refused.topic}-value", Schema(json.dumps(foreign), "AVRO"))
    by_topic.write()
    bridge = site.start()

    for feed in (by_topic, by_record, by_both):
        feed.is_mirrored()
    assert {record.schema for record in site.records(20, as_json.topic)} == {None}
    refusal = bridge.reaches("stopped", "refused", "409")["reason"]
    assert "ncompatible" in refusal and "`subject_strategy`" in refusal
    lack = bridge.reaches("stopped", "manual", "`auto_register` is off")["reason"]
    assert site.read(manual.topic, refused.topic) == []
    assert {subject for subject in client.get_subjects() if site.name in subject} == {
        f"{by_topic.topic}-value",
        record,
        f"{by_both.topic}-tdengine.meters",
        f"{refused.topic}-value",
    }

    # As its owners would: from the message, and with their own layout of the text.
    wanted = json.loads(lack[lack.index("{") : lack.rindex("}") + 1])
    client.register_schema(f"{manual.topic}-value", Schema(json.dumps(wanted, indent=2), "AVRO"))
    site.command("resume", "manual")
    manual.flows()
    assert len(client.get_versions(f"{manual.topic}-value")) == 1
