"""Writes and reads the audit's journal: the key and a digest of each mirrored row. See `journal.pyi`."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cython.operator cimport dereference
from libc.math cimport fabs
from libc.stdint cimport INT64_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.string cimport string
from libcpp.unordered_map cimport unordered_map
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from bridge.blocks.scan cimport *

from bridge.blocks.columns import DamagedError

# A chunk is a sequence of runs. A run is: kind (1 byte), the name's length (1), the name, the layout (2), the
# number of entries (2), and the entries. An entry is: timestamp (8), value (4), and then the composite key (8)
# and a count (4) if the kind has the flags for them. These kinds have the same values as `Kind` in digest.py.
cdef enum:
    LIVE, STORED, CORRECTION, DELETED, ALTERED, DROPPED, CREATED
cdef enum:
    HAS_COUNT = 0x40
    HAS_KEY = 0x80
    CHUNK_BYTES = 32 << 10
    # Where a row's table is named, if not in a column.
    BY_BLOCK = -1
    BY_LAST_COLUMN = -2
    # Added to each value, so that a NULL differs from a 0.
    PRESENT = 0x3779B1

cdef struct Entry:
    int kind
    Cell name
    uint16_t layout
    int64_t time
    uint32_t value
    uint64_t key
    int32_t count

cdef struct Sums:
    int64_t first
    int64_t last
    int64_t rows
    uint64_t times
    uint32_t values
    int64_t journalled
    int64_t stored

cdef uint32_t CRC_TABLE[256]
cdef int _byte, _bit
for _byte in range(256):
    CRC_TABLE[_byte] = _byte
    for _bit in range(8):
        CRC_TABLE[_byte] = (CRC_TABLE[_byte] >> 1) ^ (0xEDB88320U if CRC_TABLE[_byte] & 1 else 0)


cdef inline uint32_t crc32(Cell cell) noexcept nogil:
    cdef uint32_t crc = 0xFFFFFFFFU
    cdef int64_t i
    for i in range(cell.size):
        crc = CRC_TABLE[(crc ^ cell.data[i]) & 0xFF] ^ (crc >> 8)
    return ~crc


cdef inline uint64_t fnv(const uint8_t* data, int64_t size) noexcept nogil:
    cdef uint64_t hashed = 0xCBF29CE484222325ULL
    cdef int64_t i
    for i in range(size):
        hashed = (hashed ^ data[i]) * 0x100000001B3ULL
    return hashed


cdef inline uint64_t unsigned_of(Cell cell) noexcept nogil:
    cdef uint64_t value = 0
    if cell.data != NULL:
        memcpy(&value, cell.data, min(cell.size, 8))
    return value


cdef inline uint32_t number_of(int type, Cell cell) noexcept nogil:
    """The low 32 bits of what digest.py's SQL expression gives for a value that is not NULL."""
    cdef float single
    cdef double real
    if type == T_FLOAT or type == T_DOUBLE:
        if type == T_FLOAT:
            memcpy(&single, cell.data, 4)
            real = single
        else:
            memcpy(&real, cell.data, 8)
        real *= 65536
        return <uint32_t><int64_t>real if fabs(real) < 9223372036854775808.0 else 0
    if type == T_VARCHAR or type == T_NCHAR:
        return crc32(cell)
    if type == T_TINYINT:
        return <uint32_t><int8_t>unsigned_of(cell)
    if type == T_SMALLINT:
        return <uint32_t><int16_t>unsigned_of(cell)
    if type == T_BOOL:
        return cell.data[0] != 0
    if type == T_DECIMAL or type == T_DECIMAL64 or width_of(type) == VARIABLE:
        return 0
    return <uint32_t>unsigned_of(cell)


@cython.final
cdef class Digester:
    cdef int kind, time_column, key_column, name_column
    cdef uint16_t layout
    cdef vector[pair[int, uint32_t]] weights
    cdef int width

    def __cinit__(self, int kind, uint16_t layout, int time_column, key_column, name_column, dict weights):
        self.kind, self.layout, self.time_column = kind, layout, time_column
        self.key_column = -1 if key_column is None else key_column
        self.name_column = BY_BLOCK if name_column is None else BY_LAST_COLUMN if name_column < 0 else name_column
        self.weights = list(weights.items())
        self.width = 1 + max([self.time_column, self.key_column, self.name_column] + list(weights))


@cython.final
cdef class Writer:
    cdef string out
    cdef vector[size_t] chunk_ends
    cdef size_t run  # where the last run begins

    cdef void put(self, const Entry* entry) noexcept nogil:
        cdef size_t size = min(entry.name.size, 255), chunk = self.chunk_ends.back() if self.chunk_ends.size() else 0
        cdef uint8_t kind = entry.kind | (HAS_KEY if entry.key else 0) | (HAS_COUNT if entry.count != 1 else 0)
        cdef uint8_t packed[288]
        cdef uint8_t* at = packed
        cdef uint8_t* run = <uint8_t*>self.out.data() + self.run
        cdef uint16_t count = 1
        if self.out.size() - chunk >= CHUNK_BYTES:
            chunk = self.out.size()
            self.chunk_ends.push_back(chunk)
        if (
            self.out.size() > chunk and run[0] == kind and run[1] == size
            and memcmp(run + 2, entry.name.data, size) == 0 and u16(run + 2 + size) == entry.layout
        ):
            count = u16(run + 4 + size) + 1
            memcpy(run + 4 + size, &count, 2)
        else:
            self.run = self.out.size()
            at[0], at[1] = kind, size
            memcpy(at + 2, entry.name.data, size)
            memcpy(at + 2 + size, &entry.layout, 2)
            memcpy(at + 4 + size, &count, 2)
            at += 6 + size
        memcpy(at, &entry.time, 8)
        memcpy(at + 8, &entry.value, 4)
        at += 12
        if kind & HAS_KEY:
            memcpy(at, &entry.key, 8)
            at += 8
        if kind & HAS_COUNT:
            memcpy(at, &entry.count, 4)
            at += 4
        self.out.append(<const char*>packed, at - packed)

    cdef int put_block(self, const Block* block, bint packed_json, Digester digester, vector[Vector]* columns) except -1:
        cdef Entry entry = Entry(digester.kind, block.table, digester.layout, 0, 0, 0, 1)
        cdef int name_column = block.columns - 1 if digester.name_column == BY_LAST_COLUMN else digester.name_column
        cdef const Vector* column
        cdef Cell cell
        cdef int64_t row
        cdef size_t i
        cdef bint fits = block.columns >= digester.width
        columns.resize(block.columns)
        locate(block, columns.data())
        column = columns.data()
        for row in range(block.first, block.first + block.count):
            fits = fits and read_cell(column + digester.time_column, row, packed_json, &cell)
            if not fits:
                break
            entry.time, entry.value = <int64_t>unsigned_of(cell), 0
            if name_column >= 0:
                fits &= read_cell(column + name_column, row, packed_json, &entry.name)
            if fits and digester.key_column >= 0:
                fits = read_cell(column + digester.key_column, row, packed_json, &cell)
                entry.key = fnv(cell.data, cell.size) if fits and cell.data != NULL else 0
            for i in range(digester.weights.size()):
                fits = fits and read_cell(column + digester.weights[i].first, row, packed_json, &cell)
                if fits and cell.data != NULL:
                    entry.value += digester.weights[i].second * (
                        number_of(column[digester.weights[i].first].type, cell) + PRESENT
                    )
            if fits and entry.name.data != NULL:
                self.put(&entry)
        if not fits:
            raise DamagedError("a value leaves its column")
        return 0

    def rows(self, Scan scan not None, list tables not None, dict digesters not None):
        cdef vector[Vector] columns
        cdef Digester digester = None
        cdef size_t i
        cdef int layout = -1
        family = None
        if <size_t>len(tables) != scan.blocks.size():
            raise ValueError("one table is needed for each block")
        for i in range(scan.blocks.size()):
            own = tables[i].family
            if own is not family or scan.blocks[i].layout != layout:
                family, layout = own, scan.blocks[i].layout
                digester = digesters[family, scan.layouts[layout]]
            if digester is not None:
                self.put_block(&scan.blocks[i], scan.packed_json, digester, &columns)

    def entry(
        self, int kind, bytes name not None, int64_t time=0, uint64_t key=0, value=0, int32_t count=1, uint16_t layout=0
    ):
        cdef Entry entry = Entry(kind, Cell(name, len(name)), layout, time, value & 0xFFFFFFFF, key, count)
        self.put(&entry)

    def chunks(self):
        ends = [0] + <list>self.chunk_ends + [self.out.size()]
        return [self.out.data()[<size_t>start : <size_t>end] for start, end in zip(ends, ends[1:]) if start < end]


cdef struct Reader:
    const uint8_t* at
    const uint8_t* end
    int flags
    int left
    bint is_new_run


cdef inline Reader reader_of(bytes chunk):
    return Reader(chunk, <const uint8_t*>chunk + len(chunk), 0, 0, False)


cdef inline int next_entry(Reader* reader, Entry* entry) except -1:
    """0 at the end."""
    cdef int64_t size, left = reader.end - reader.at
    reader.is_new_run = reader.left == 0
    if reader.is_new_run:
        if left == 0:
            return 0
        if left < 2 or left < 6 + reader.at[1]:
            raise ValueError("a chunk of the journal ends too early")
        reader.flags, size = reader.at[0], reader.at[1]
        entry.kind, entry.name = reader.flags & ~(HAS_KEY | HAS_COUNT), Cell(reader.at + 2, size)
        entry.layout, reader.left = u16(reader.at + 2 + size), u16(reader.at + 4 + size)
        entry.key, entry.count = 0, 1
        reader.at += 6 + size
    size = 12 + (8 if reader.flags & HAS_KEY else 0) + (4 if reader.flags & HAS_COUNT else 0)
    if reader.left == 0 or reader.end - reader.at < size:
        raise ValueError("a chunk of the journal ends too early")
    memcpy(&entry.time, reader.at, 8)
    memcpy(&entry.value, reader.at + 8, 4)
    if reader.flags & HAS_KEY:
        memcpy(&entry.key, reader.at + 12, 8)
    if reader.flags & HAS_COUNT:
        memcpy(&entry.count, reader.at + size - 4, 4)
    reader.at += size
    reader.left -= 1
    return 1


cdef inline bytes name_of(const Entry* entry):
    return PyBytes_FromStringAndSize(<const char*>entry.name.data, entry.name.size)


cdef inline uint64_t mixed(uint64_t name_hash, int64_t rows, uint64_t times) noexcept nogil:
    """Summed over tables, this still tells a row of one table from a row of another at the same time."""
    return (name_hash | 1) * (times + 0x9E3779B97F4A7C15ULL * <uint64_t>rows)


@cython.final
cdef class Balance:
    cdef unordered_map[string, Sums] tables
    cdef readonly set altered, dropped

    def __cinit__(self):
        self.altered, self.dropped = set(), set()

    cdef inline Sums* find(self, Cell name):
        found = self.tables.find(string(<const char*>name.data, name.size))
        if found == self.tables.end():
            return NULL
        return &dereference(found).second

    def want(self, bytes name not None, int64_t first, int64_t last):
        self.tables[name] = Sums(first, last, 0, 0, 0, 0, 0)

    def add_stored(self, Scan scan not None, list weights not None):
        cdef vector[uint32_t] factors = weights
        cdef vector[Vector] columns
        cdef Block block
        cdef Cell cell
        cdef Sums* sums
        cdef int64_t row
        cdef int i
        for block in scan.blocks:
            if <size_t>block.columns != 3 + 2 * factors.size():
                raise DamagedError("an answer lacks columns that were selected")
            columns.resize(block.columns)
            locate(&block, columns.data())
            for i in range(1, block.columns):
                if columns[i].width == VARIABLE:
                    raise DamagedError("a sum is not a number")
            for row in range(block.rows):
                if not read_cell(&columns[0], row, False, &cell):
                    raise DamagedError("a value leaves its column")
                sums = <Sums*>NULL if cell.data == NULL else self.find(cell)
                if sums == NULL:
                    continue
                read_fixed(&columns[1], row, &cell)
                sums.stored += unsigned_of(cell)
                sums.rows += unsigned_of(cell)
                read_fixed(&columns[2], row, &cell)
                sums.times += unsigned_of(cell)
                for i in range(<int>factors.size()):
                    read_fixed(&columns[3 + 2 * i], row, &cell)
                    sums.values += factors[i] * PRESENT * <uint32_t>unsigned_of(cell)
                    read_fixed(&columns[4 + 2 * i], row, &cell)
                    sums.values += factors[i] * <uint32_t>unsigned_of(cell)

    def subtract_journal(self, bytes chunk not None):
        cdef Reader reader = reader_of(chunk)
        cdef Entry entry
        cdef Sums* sums = NULL
        while next_entry(&reader, &entry):
            if reader.is_new_run:
                sums = self.find(entry.name) if entry.kind <= CORRECTION else <Sums*>NULL
                if entry.kind == ALTERED:
                    self.altered.add(name_of(&entry))
                elif entry.kind == DROPPED:
                    self.dropped.add(name_of(&entry))
            if sums != NULL and sums.first <= entry.time <= sums.last:
                sums.journalled += 1
                sums.rows -= entry.count
                sums.times -= <uint64_t>entry.time * <uint64_t><int64_t>entry.count
                sums.values -= entry.value

    def total(self):
        cdef uint64_t keys = 0, name_hash
        cdef uint32_t values = 0
        for table in self.tables:
            name_hash = fnv(<const uint8_t*>table.first.data(), table.first.size())
            keys += mixed(name_hash, table.second.rows, table.second.times)
            values += <uint32_t>(name_hash | 1) * table.second.values
        return keys, values

    def unsettled(self, bint by_values=True):
        return {
            <bytes>table.first: max(table.second.stored, table.second.journalled)
            for table in self.tables
            if table.second.rows or table.second.times or (by_values and table.second.values)
        }

    def entries(self, bytes chunk not None):
        cdef Reader reader = reader_of(chunk)
        cdef Entry entry
        cdef Sums* sums = NULL
        cdef list found = []
        while next_entry(&reader, &entry):
            if reader.is_new_run:
                sums = self.find(entry.name)
            if entry.kind == ALTERED or (
                sums != NULL and (entry.kind > CORRECTION or sums.first <= entry.time <= sums.last)
            ):
                found.append(as_tuple(&entry))
        return found


cdef inline tuple as_tuple(const Entry* entry):
    return entry.kind, name_of(entry), entry.time, entry.key, entry.value, entry.count, entry.layout


def entries(bytes chunk not None):
    cdef Reader reader = reader_of(chunk)
    cdef Entry entry
    cdef list found = []
    while next_entry(&reader, &entry):
        found.append(as_tuple(&entry))
    return found


def totals_by_span(bytes chunk not None, int64_t width):
    cdef unordered_map[int64_t, pair[uint64_t, uint32_t]] spans
    cdef Reader reader = reader_of(chunk)
    cdef Entry entry
    cdef uint64_t name_hash = 0
    cdef pair[uint64_t, uint32_t]* total
    cdef bint has_drop = False
    if width < 2:
        raise ValueError("a span is too short")
    while next_entry(&reader, &entry):
        if reader.is_new_run:
            name_hash = fnv(entry.name.data, entry.name.size)
            has_drop |= entry.kind == DROPPED
        if entry.kind <= CORRECTION:
            total = &spans[entry.time // width]
            total.first += mixed(name_hash, entry.count, <uint64_t>entry.time * <uint64_t><int64_t>entry.count)
            total.second += <uint32_t>(name_hash | 1) * entry.value
    return <dict>spans, has_drop


def raise_to_latest(bytes chunk not None, dict latest not None, int64_t limit):
    cdef Reader reader = reader_of(chunk)
    cdef Entry entry
    cdef int64_t known = INT64_MIN
    name = None
    while next_entry(&reader, &entry):
        if entry.kind <= CORRECTION:
            if reader.is_new_run:
                name = name_of(&entry)
                known = latest.get(name, INT64_MIN)
            if known < entry.time <= limit:
                latest[name] = known = entry.time


def pick(Scan scan not None, list rows not None):
    cdef Scan picked = scan.empty_copy()
    cdef Block one
    cdef size_t block = 0
    cdef int64_t row, before = 0
    for row in rows:
        while row >= before + scan.blocks.at(block).count:
            before += scan.blocks[block].count
            block += 1
        if row < before:
            raise ValueError("the rows are not in order")
        one = scan.blocks[block]
        one.first, one.count = one.first + row - before, 1
        picked.blocks.push_back(one)
    picked.rows = len(rows)
    return picked
