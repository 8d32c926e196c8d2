"""Arguments: the statement that creates the Kafka table `source`, and how many rows to wait for."""

import sys
import time
from pathlib import Path

from chdb.session import Session  # type: ignore[import-not-found]

source, count = sys.argv[1:]
session = Session("data")
session.query("CREATE DATABASE plant")
session.query("USE plant")
session.query(source)
session.query("CREATE MATERIALIZED VIEW stored ENGINE = MergeTree ORDER BY tuple() AS SELECT * FROM source")
deadline = time.monotonic() + 120
while int(session.query("SELECT count() FROM stored").bytes()) < int(count) and time.monotonic() < deadline:
    time.sleep(0.5)
query = "SELECT * REPLACE (hex(frame) AS frame, hex(place) AS place) FROM stored"
Path("rows.json").write_bytes(session.query(query, "JSONEachRow").bytes())
session.close()
