def pack(chunk: bytes) -> bytes:
    """Orders a chunk of the journal so that Kafka compresses all of it but the hashes.

    It gives the sizes of the first two parts as u32, and then the runs' heads, the timestamps, and the
    rest of each entry. A timestamp is its step from the one before in zigzag form, with all their first bytes
    before all their second ones, and so on. Raises ValueError if the chunk is damaged.
    """

def unpack(packed: bytes) -> bytes:
    """Gives the chunk again. Raises ValueError if it is damaged."""
