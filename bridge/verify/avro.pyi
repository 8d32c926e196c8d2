from typing import Any

class FlatReader:
    """A quick way to what fastavro gives, for records whose fields are primitives, decimals or null.

    It raises `ValueError` for any other schema.
    """

    def __init__(self, frame: bytes, schema: Any) -> None: ...
    def read(self, data: bytes) -> dict[str, Any] | None:
        """None unless `data` is `frame` and then exactly one sound record."""
