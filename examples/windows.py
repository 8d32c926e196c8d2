"""Counts a supertable's records by window of time, and prints each window once it is complete.

    python -m examples.windows localhost:9092 power-heartbeats power.meters meters

The mapping needs `format: json` and a `heartbeat_topic`. The timestamp's column is `ts`.
"""

import argparse
import json
import uuid
from collections import Counter
from datetime import datetime

from confluent_kafka import Consumer, KafkaError, KafkaException

from examples.watermark import Watermark


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bootstrap_servers", "heartbeat_topic", "rows_topic", "stable"):
        parser.add_argument(name)
    parser.add_argument("--window-ms", type=int, default=60_000)
    parser.add_argument("--delay-ms", type=int, default=5000, help="how long after its time a row is written")
    options = parser.parse_args()

    consumer = Consumer(
        {
            "bootstrap.servers": options.bootstrap_servers,
            "group.id": f"windows-{uuid.uuid4()}",
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            # A partition ends in a transaction's marker, which takes an offset and is never delivered.
            "enable.partition.eof": True,
        }
    )
    consumer.subscribe([options.heartbeat_topic, options.rows_topic])
    watermark = Watermark(lambda topic: topic == options.rows_topic, options.stable)
    counts: Counter[int] = Counter()
    closed_until: int | None = None

    while True:
        for message in consumer.consume(1000, timeout=0.2):
            topic, partition, offset = message.topic() or "", message.partition() or 0, message.offset() or 0
            if error := message.error():
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                watermark.read_to(topic, partition, offset)
            elif topic == options.heartbeat_topic:
                watermark.heartbeat(json.loads(message.value() or b""))
            else:
                row = json.loads(message.value() or b"")
                time = round(datetime.fromisoformat(row["ts"]).timestamp() * 1000)
                end = time - time % options.window_ms + options.window_ms
                if closed_until is not None and end <= closed_until:
                    print(json.dumps({"late": row}), flush=True)
                else:
                    counts[end] += 1
                watermark.read_to(topic, partition, offset + 1)

        if (until := watermark.until()) is not None:
            closed_until = until - options.delay_ms
            for end in sorted(end for end in counts if end <= closed_until):
                print(json.dumps({"until": end, "records": counts.pop(end)}), flush=True)


if __name__ == "__main__":
    main()
