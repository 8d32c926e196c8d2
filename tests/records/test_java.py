"""Apache Avro's Java library, on which Flink and Connect stand, reads what fastavro reads."""

import json
import struct
import subprocess
from decimal import Decimal
from pathlib import Path

from bridge.devstack.maven import jars
from bridge.devstack.process import program
from testbed.maven import JAVA_AVRO
from tests.records.recordings import NAMES, Recording
from tests.records.support import FRAME_BYTES

NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}


def spelled(field, value):
    """As Decode.java prints it."""
    match value:
        case None | bool():
            return json.dumps(value)
        case Decimal():
            return f"decimal:{value:f}"
        case float():
            return f"bits:{struct.unpack('<q', struct.pack('<d', value))[0]}"
        case bytes():
            return f"bytes:{value.hex()}"
        case str():
            return f"text:{value.encode().hex()}"
    if unit := field.get("tdengine.precision"):
        return "time:{},{}".format(*divmod(value * NANOSECONDS[unit], 10**9))
    return str(value)


def test_every_type_and_every_older_schema_is_read():
    given, wanted, types = [], [], set()
    for name in NAMES:
        records = Recording(name).records(charset="bytes" if name == "varchar-not-utf8" else "utf-8")[:20]
        latest = {record.topic: record.schema for record in records}
        for record in records:
            reader = latest[record.topic]
            given.append(
                "\t".join([json.dumps(record.schema), json.dumps(reader), record.raw[FRAME_BYTES:].hex()])
            )
            fields = [(field, record.value.get(field["name"])) for field in reader["fields"]]
            wanted.append(" ".join(f"{field['name']}={spelled(field, value)}" for field, value in fields))
            types |= {field.get("tdengine.type") for field, value in fields if value is not None}

    run = subprocess.run(
        [program("java"), "-cp", f"{jars(JAVA_AVRO)}/*", Path(__file__).with_name("Decode.java")],
        input="\n".join(given),
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stderr
    assert [line.split() for line in run.stdout.splitlines()] == [line.split() for line in wanted]
    assert len(types - {None}) == 20
