"""Writes and reads the audit's journal: the key and two hashes of each mirrored row. See `journal.pyi`."""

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

cdef enum:
    CHUNK_BYTES = 32 << 10
    # Where a row's table is named, if not in a column.
    BY_BLOCK = -1
    BY_LAST_COLUMN = -2
    # Added to each value, so that a NULL differs from a 0.
    PRESENT = 0x3779B1

cdef struct Hashed:
    int column
    uint32_t weight  # in the checksum, or 0 if SQL does not sum this column
    uint64_t seed  # in the digest

cdef struct Sums:
    int64_t first
    int64_t last
    int64_t rows
    uint64_t times
    uint32_t values
    int64_t written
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


cdef inline uint32_t digest_of(int type, Cell cell, uint64_t seed) noexcept nogil:
    """Hashes every bit of a value that is not NULL."""
    cdef uint64_t bits
    if type == T_BOOL:
        bits = cell.data[0] != 0
    elif 0 < width_of(type) <= 8:
        bits = unsigned_of(cell)
    else:
        bits = fnv(cell.data, cell.size)
    return <uint32_t>scrambled(bits ^ seed)


@cython.final
cdef class Digester:
    cdef int kind, time_column, key_column, name_column
    cdef uint16_t layout
    cdef vector[Hashed] hashed
    cdef int width

    def __cinit__(self, int kind, uint16_t layout, int time_column, key_column, name_column, list columns):
        self.kind, self.layout, self.time_column = kind, layout, time_column
        self.key_column = -1 if key_column is None else key_column
        self.name_column = BY_BLOCK if name_column is None else BY_LAST_COLUMN if name_column < 0 else name_column
        self.width = 1 + max(self.time_column, self.key_column, self.name_column)
        for column, weight, seed in columns:
            self.hashed.push_back(Hashed(column, weight, scrambled(seed)))
            self.width = max(self.width, column + 1)


@cython.final
cdef class Writer:
    cdef string out
    cdef vector[size_t] chunk_ends
    cdef size_t run  # where the last run begins

    cdef void put(self, const Entry* entry) noexcept nogil:
        cdef size_t size = min(entry.name.size, 255), chunk = self.chunk_ends.back() if self.chunk_ends.size() else 0
        cdef uint8_t kind = entry.kind | (HAS_KEY if entry.key else 0) | (HAS_COUNT if entry.count != 1 else 0)
        cdef uint8_t packed[296]
        cdef uint8_t* at = packed
        cdef uint8_t* run = <uint8_t*>self.out.data() + self.run
        cdef uint16_t count = 1
        if entry.has_digest:
            kind |= HAS_DIGEST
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
        memcpy(at + 8, &entry.checksum, 4)
        at += 12
        if kind & HAS_DIGEST:
            memcpy(at, &entry.digest, 4)
            at += 4
        if kind & HAS_KEY:
            memcpy(at, &entry.key, 8)
            at += 8
        if kind & HAS_COUNT:
            memcpy(at, &entry.count, 4)
            at += 4
        self.out.append(<const char*>packed, at - packed)

    cdef int put_block(self, const Block* block, bint packed_json, Digester digester, vector[Vector]* columns) except -1:
        cdef Entry entry = Entry(digester.kind, block.table, digester.layout, 0, 0, 0, 1, True, 0)
        cdef int name_column = block.columns - 1 if digester.name_column == BY_LAST_COLUMN else digester.name_column
        cdef const Vector* column
        cdef Cell cell
        cdef int64_t row
        cdef Hashed hashed
        cdef int type
        cdef bint fits = block.columns >= digester.width
        columns.resize(block.columns)
        locate(block, columns.data())
        column = columns.data()
        for row in range(block.first, block.first + block.count):
            fits = fits and read_cell(column + digester.time_column, row, packed_json, &cell)
            if not fits:
                break
            entry.time, entry.checksum, entry.digest = <int64_t>unsigned_of(cell), 0, 0
            if name_column >= 0:
                fits &= read_cell(column + name_column, row, packed_json, &entry.name)
            if fits and digester.key_column >= 0:
                fits = read_cell(column + digester.key_column, row, packed_json, &cell)
                entry.key = fnv(cell.data, cell.size) if fits and cell.data != NULL else 0
            for hashed in digester.hashed:
                fits = fits and read_cell(column + hashed.column, row, packed_json, &cell)
                if fits and cell.data != NULL:
                    type = column[hashed.column].type
                    entry.digest += digest_of(type, cell, hashed.seed)
                    if hashed.weight:
                        entry.checksum += hashed.weight * (number_of(type, cell) + PRESENT)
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
        self, int kind, bytes name not None, int64_t time=0, uint64_t key=0, checksum=0, int32_t count=1,
        uint16_t layout=0,
    ):
        cdef Entry entry = Entry(kind, Cell(name, len(name)), layout, time, checksum & 0xFFFFFFFF, key, count, False, 0)
        self.put(&entry)

    def relabel(self, bytes chunk not None, uint16_t layout):
        cdef Reader reader = reader_of(chunk)
        cdef Entry entry
        while next_entry(&reader, &entry):
            if entry.kind == STORED:
                entry.layout = layout
            self.put(&entry)

    def chunks(self):
        ends = [0] + <list>self.chunk_ends + [self.out.size()]
        return [self.out.data()[<size_t>start : <size_t>end] for start, end in zip(ends, ends[1:]) if start < end]


cdef inline bytes name_of(const Entry* entry):
    return PyBytes_FromStringAndSize(<const char*>entry.name.data, entry.name.size)


cdef inline uint64_t mixed(uint64_t name_hash, int64_t rows, uint64_t times) noexcept nogil:
    """Summed over tables, this still tells a row of one table from a row of another at the same time."""
    return (name_hash | 1) * (times + 0x9E3779B97F4A7C15ULL * <uint64_t>rows)


@cython.final
cdef class TableChecksums:
    cdef unordered_map[string, Sums] tables
    cdef unordered_map[int64_t, int64_t] by_span
    cdef int64_t span
    cdef readonly set altered, dropped

    def __cinit__(self, int64_t span=0):
        self.altered, self.dropped, self.span = set(), set(), span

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
                if entry.kind != CORRECTION:
                    sums.written += 1
                    if self.span > 1:
                        self.by_span[entry.time // self.span] += 1
                sums.rows -= entry.count
                sums.times -= <uint64_t>entry.time * <uint64_t><int64_t>entry.count
                sums.values -= entry.checksum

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
            <bytes>table.first: max(table.second.stored, table.second.written)
            for table in self.tables
            if table.second.rows or table.second.times or (by_values and table.second.values)
        }

    def written(self):
        return {<bytes>table.first: table.second.written for table in self.tables if table.second.written}

    def written_by_span(self):
        return <dict>self.by_span


def entries(bytes chunk not None):
    cdef Reader reader = reader_of(chunk)
    cdef Entry entry
    cdef list found = []
    while next_entry(&reader, &entry):
        digest = entry.digest if entry.has_digest else None
        found.append(
            (entry.kind, name_of(&entry), entry.time, entry.key, entry.checksum, digest, entry.count, entry.layout)
        )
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
            total.second += <uint32_t>(name_hash | 1) * entry.checksum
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
    cdef int64_t row, before = 0, last = -2
    for row in rows:
        while row >= before + scan.blocks.at(block).count:
            before += scan.blocks[block].count
            block += 1
        if row < before or row <= last:
            raise ValueError("the rows are not in order")
        if row == last + 1 and row > before:
            picked.blocks.data()[picked.blocks.size() - 1].count += 1
        else:
            one = scan.blocks[block]
            one.first, one.count = one.first + row - before, 1
            picked.blocks.push_back(one)
        last = row
    picked.rows = len(rows)
    return picked
