"""The payloads recorded from a real server, with a simulated catalog in the state that they left."""

import json
import re
from base64 import b64decode
from pathlib import Path

from bridge.devstack.simulator import Model
from bridge.mirror.ports import Message
from tests.records.support import Mirror
from tests.support.tdengine import TDengine

FOLDER = Path(__file__).parents[1] / "recordings"
DELETE = 579
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))


class Recording:
    def __init__(self, name):
        self.document = json.loads((FOLDER / f"{name}.json").read_text())
        self.server = TDengine(sim=Model())
        for sql in self.document["sql"]:
            if name == "varchar-not-utf8":
                sql = re.sub(r"\\x(..)", lambda found: chr(0xDC00 + int(found[1], 16)), sql)
            self.server.execute(sql)
        self.messages = [
            Message(
                recorded["vgroup"],
                recorded.get("start", recorded["position_after"] - 1),
                recorded["position_after"],
                b64decode(recorded["payload_base64"]) if "blocks" in recorded else b"",
                json.dumps(recorded["json_meta"]).encode() if recorded.get("json_meta") else b"",
                raw_delete=b64decode(recorded["payload_base64"]) if recorded["raw_type"] == DELETE else b"",
            )
            for recorded in self.document["messages"]
        ]

    def mirror(self, **settings):
        return Mirror(self.server, "t", **settings)

    def records(self, **settings):
        mirror = self.mirror(**settings)
        return [record for message in self.messages for record in mirror.convert(message)]
