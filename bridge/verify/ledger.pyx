"""Sets rows aside in chunks, and sums their hashes by bucket. `ledger.pyi` has the contracts."""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

cdef extern from "marshal.h":
    bytes PyMarshal_WriteObjectToString(object value, int version)
    object PyMarshal_ReadObjectFromString(const char* data, Py_ssize_t size)

cdef extern from *:
    void __builtin_prefetch(const void* address) noexcept

cdef enum:
    BUCKET_BITS = 22
    CHUNK_BYTES = 1 << 20
    STORED = 0
    RECORD = 1
    # Later versions of marshal's format refer back to objects that occur twice, so equal rows could differ.
    MARSHAL_VERSION = 2

cdef enum State:
    BALANCED, JUST_OPENED, OPEN

# In a chunk, the row, its faults and its origin follow. An origin of no bytes is that of the entry before.
cdef packed struct Head:
    uint8_t side
    int32_t table_id
    int32_t shape
    int64_t ticks
    int64_t offset
    uint32_t row_size
    uint32_t faults_size
    uint32_t origin_size


cdef inline uint64_t mixed(uint64_t bits) noexcept:
    """SplitMix64's last step: no two inputs have one result, and each bit changes about half of it."""
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef inline uint64_t place_of(int32_t table_id, int64_t ticks) noexcept:
    return mixed(mixed(<uint64_t>table_id + 1) + <uint64_t>ticks)


cdef class Ledger:
    def __cinit__(self, write):
        self.write = write
        self.sums.resize(1 << BUCKET_BITS)
        self.states.resize(1 << BUCKET_BITS)

    cpdef add(
        self, int side, int32_t table_id, int64_t ticks, list row,
        int32_t shape=0, list faults=None, int64_t offset=0, bytes origin=None,
    ):
        cdef uint64_t place = place_of(table_id, ticks)
        # The sums do not fit the processor's cache.
        __builtin_prefetch(&self.sums[place >> (64 - BUCKET_BITS)])
        cdef bytes packed = PyMarshal_WriteObjectToString(row, MARSHAL_VERSION)
        cdef bytes flaws = PyMarshal_WriteObjectToString(faults, MARSHAL_VERSION) if faults else b""
        cdef bytes news = b"" if origin is None or origin is self.origin else origin
        cdef Head head = Head(side, table_id, shape, ticks, offset, len(packed), len(flaws), len(news))
        # Python hashes bytes with SipHash.
        cdef uint64_t digest = mixed(<uint64_t>hash(packed) + place)
        if side == STORED:
            self.stored += 1
        elif side == RECORD and not flaws:
            digest = -digest
        else:
            digest = mixed(digest + 1)  # No stored row cancels this.
        self.sums[place >> (64 - BUCKET_BITS)] += digest
        self.chunk.append(<const char*>&head, sizeof(Head))
        self.chunk.append(<const char*>packed, len(packed))
        self.chunk.append(<const char*>flaws, len(flaws))
        self.chunk.append(<const char*>news, len(news))
        if news:
            self.origin = origin
        if self.chunk.size() >= CHUNK_BYTES:
            self.flush()

    cpdef flush(self):
        if self.chunk.size():
            self.write(<bytes>self.chunk)
        self.chunk.clear()
        self.origin = None

    def open_buckets(self):
        cdef size_t at, opened = 0, before = 0
        for at in range(self.sums.size()):
            if self.states[at] != BALANCED:
                self.states[at] = OPEN
                before += 1
            elif self.sums[at]:
                self.states[at] = JUST_OPENED
                opened += 1
        return before, opened

    def open_records(self, bytes chunk not None, table_ids, is_wanted):
        cdef const char* at = chunk
        cdef const char* end = at + len(chunk)
        cdef size_t bucket, opened = 0
        cdef Head head
        while end - at >= <Py_ssize_t>sizeof(Head):
            memcpy(&head, at, sizeof(Head))
            at += min(<int64_t>sizeof(Head) + head.row_size + head.faults_size + head.origin_size, end - at)
            bucket = place_of(head.table_id, head.ticks) >> (64 - BUCKET_BITS)
            if head.side == RECORD and self.states[bucket] == BALANCED and head.table_id in table_ids:
                if is_wanted(head.table_id, head.ticks, head.offset):
                    self.states[bucket] = JUST_OPENED
                    opened += 1
        return opened

    def open_entries(self, bytes chunk not None, bint is_new):
        cdef const char* at = chunk
        cdef const char* end = at + len(chunk)
        cdef const char* origin = at
        cdef size_t origin_size = 0
        cdef Head head
        cdef uint8_t state
        entries = []
        while at < end:
            if end - at < <Py_ssize_t>sizeof(Head):
                raise OSError("a file of rows is damaged")
            memcpy(&head, at, sizeof(Head))
            at += sizeof(Head)
            if end - at < <int64_t>head.row_size + head.faults_size + head.origin_size:
                raise OSError("a file of rows is damaged")
            if head.origin_size:
                origin, origin_size = at + head.row_size + head.faults_size, head.origin_size
            state = self.states[place_of(head.table_id, head.ticks) >> (64 - BUCKET_BITS)]
            if state == JUST_OPENED or (is_new and state == OPEN):
                row = PyMarshal_ReadObjectFromString(at, head.row_size)
                faults = PyMarshal_ReadObjectFromString(at + head.row_size, head.faults_size) if head.faults_size else []
                entries.append(
                    (head.side, head.table_id, head.ticks, row, head.shape, faults, head.offset, origin[:origin_size])
                )
            at += head.row_size + head.faults_size + head.origin_size
        return entries
