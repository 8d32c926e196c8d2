from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from bridge.blocks.scan cimport Cell, u16

# A chunk is a sequence of runs. A run is: kind (1 byte), the name's length (1), the name, the layout (2), the
# number of entries (2), and the entries. An entry is: timestamp (8), checksum (4), and then the digest (4), the
# composite key (8) and a count (4) if the kind has the flags for them. Format 1 has no digests.
# These kinds have the same values as `Kind` in digest.py.
cdef enum:
    LIVE, STORED, CORRECTION, DELETED, ALTERED, DROPPED, CREATED
cdef enum:
    HAS_DIGEST = 0x20
    HAS_COUNT = 0x40
    HAS_KEY = 0x80

cdef struct Entry:
    int kind
    Cell name
    uint16_t layout
    int64_t time
    uint32_t checksum
    uint64_t key
    int32_t count
    bint has_digest
    uint32_t digest

cdef struct Reader:
    const uint8_t* at
    const uint8_t* end
    int flags
    int left
    bint is_new_run


cdef inline Reader reader_of(bytes chunk):
    return Reader(chunk, <const uint8_t*>chunk + len(chunk), 0, 0, False)


cdef inline int64_t entry_bytes(int flags) noexcept nogil:
    return 12 + (4 if flags & HAS_DIGEST else 0) + (8 if flags & HAS_KEY else 0) + (4 if flags & HAS_COUNT else 0)


cdef inline int next_entry(Reader* reader, Entry* entry) except -1:
    """Reads a chunk's next entry into `entry`, which must hold the one before. Gives 0 at the end."""
    cdef int64_t left = reader.end - reader.at
    reader.is_new_run = reader.left == 0
    if reader.is_new_run:
        if left == 0:
            return 0
        if left < 2 or left < 6 + reader.at[1]:
            raise ValueError("a chunk of the journal ends too early")
        reader.flags, entry.name = reader.at[0], Cell(reader.at + 2, reader.at[1])
        reader.at += 2 + entry.name.size
        entry.kind, entry.has_digest = reader.flags & (HAS_DIGEST - 1), reader.flags & HAS_DIGEST != 0
        entry.layout, reader.left = u16(reader.at), u16(reader.at + 2)
        entry.key, entry.count, entry.digest = 0, 1, 0
        reader.at += 4
    if reader.left == 0 or reader.end - reader.at < entry_bytes(reader.flags):
        raise ValueError("a chunk of the journal ends too early")
    memcpy(&entry.time, reader.at, 8)
    memcpy(&entry.checksum, reader.at + 8, 4)
    reader.at += 12
    if reader.flags & HAS_DIGEST:
        memcpy(&entry.digest, reader.at, 4)
        reader.at += 4
    if reader.flags & HAS_KEY:
        memcpy(&entry.key, reader.at, 8)
        reader.at += 8
    if reader.flags & HAS_COUNT:
        memcpy(&entry.count, reader.at, 4)
        reader.at += 4
    reader.left -= 1
    return 1


cdef inline uint64_t fnv(const uint8_t* data, int64_t size) noexcept nogil:
    cdef uint64_t hashed = 0xCBF29CE484222325ULL
    cdef int64_t i
    for i in range(size):
        hashed = (hashed ^ data[i]) * 0x100000001B3ULL
    return hashed


cdef inline uint64_t scrambled(uint64_t number) noexcept nogil:
    """Makes each bit of the result depend on each bit of the number. No two numbers give the same result."""
    number = (number ^ (number >> 32)) * 0xD6E8FEB86659FD93ULL
    number = (number ^ (number >> 32)) * 0xD6E8FEB86659FD93ULL
    return number ^ (number >> 32)
