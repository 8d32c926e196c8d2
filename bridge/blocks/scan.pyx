"""Lists the blocks of a payload, and checks that each lies within it. docs/tmq.md has the format."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t
from libc.string cimport memcmp
from libcpp.string cimport string
from libcpp.unordered_map cimport unordered_map

from functools import lru_cache

from bridge.blocks.columns import Column, DamagedError, Layout, Type

cdef enum:
    BLOCK_PREFIX = 18
    MAX_COLUMNS = 32767
    # Of the cached layouts' keys. A layout takes a few times the bytes of its key.
    LAYOUT_CACHE_BYTES = 4 << 20

cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end

cdef struct SchemaEntry:
    int type
    int64_t id
    Cell name


cdef int damaged(const char* what) except -1 nogil:
    with gil:
        raise DamagedError(what.decode())


cdef inline const uint8_t* take(Cursor* cursor, uint64_t size) except NULL nogil:
    if size > <uint64_t>(cursor.end - cursor.at):
        damaged("it ends too early")
    cursor.at += size
    return cursor.at - size


cdef inline int64_t varint(Cursor* cursor) except -1 nogil:
    cdef int64_t value = 0, byte
    cdef int i
    for i in range(5):
        byte = take(cursor, 1)[0]
        value |= (byte & 0x7F) << (7 * i)
        if byte < 0x80:
            return value
    return damaged("a number is too long")


cdef inline int text(Cursor* cursor, Cell* out) except -1 nogil:
    cdef int64_t size = varint(cursor)
    out.data = take(cursor, size)
    out.size = size - 1
    if size == 0 or out.data[size - 1] != 0:
        damaged("a name has no end")
    return 0


cdef int schema_head(Cursor* cursor) except -1 nogil:
    cdef int64_t count = varint(cursor)
    varint(cursor)
    if count & 1 or count >> 1 > MAX_COLUMNS:
        damaged("a schema's column count is impossible")
    return count >> 1


cdef int schema_entry(Cursor* cursor, SchemaEntry* entry) except -1 nogil:
    entry.type = take(cursor, 2)[0]
    varint(cursor)
    entry.id = varint(cursor) >> 1
    return text(cursor, &entry.name)


cdef int check_block(Cursor cursor, Block* block) except -1 nogil:
    cdef int64_t i, size, available = cursor.end - cursor.at
    cdef int width
    cdef const uint8_t* header = take(&cursor, HEADER)
    block.data, block.rows, block.columns = header, i32(header + 8), i32(header + 12)
    block.first, block.count = 0, block.rows
    if i32(header) != 1 and i32(header) != 2:
        damaged("a block has an unknown version")
    if not HEADER <= i32(header + 4) <= available or block.rows < 0 or not 0 < block.columns <= MAX_COLUMNS:
        damaged("a block's header is impossible")
    cursor.end = header + i32(header + 4)
    take(&cursor, 9 * block.columns)
    for i in range(block.columns):
        width = width_of(header[HEADER + 5 * i])
        size = i32(header + HEADER + 5 * block.columns + 4 * i)
        if width == UNKNOWN:
            damaged("a column has a type that this release does not know")
        if size < 0 or (width > 0 and size != <int64_t>width * block.rows):
            damaged("a column's length does not fit its rows")
        take(&cursor, index_size(width, block.rows) + size)
    # At most one byte of flags follows the columns. If more is left, some column's length is too short.
    if cursor.end - cursor.at > 1:
        damaged("a block's columns do not fill it")
    return 0


cdef int read_blocks(Cursor* cursor, vector[Block]* blocks, vector[string]* layouts) except -1 nogil:
    cdef unordered_map[string, int] known
    cdef string key
    cdef Block block, last = Block(NULL, 0, 0, 0, 0, 0, Cell(NULL, 0))
    cdef Cell schema = Cell(NULL, 0)
    cdef SchemaEntry entry
    cdef Cursor inner
    cdef const uint8_t* prefix
    cdef int64_t count, size, stated_rows, i, _
    cdef bint named, same
    if take(cursor, 1)[0] < 100:
        damaged("it states no offsets")
    take(cursor, <uint32_t>i32(take(cursor, 4)))
    count = i32(take(cursor, 4))
    if count < 0:
        damaged("its block count is negative")
    if count == 0:
        return 0
    named = take(cursor, 1)[0]
    if not take(cursor, 1)[0]:
        damaged("it has no schemas")
    block.table = Cell(NULL, 0)
    for i in range(count):
        size = varint(cursor)
        inner.at = take(cursor, size)
        inner.end = inner.at + size
        prefix = take(&inner, BLOCK_PREFIX)
        check_block(inner, &block)
        stated_rows = __builtin_bswap32(i32(prefix + 12))
        if prefix[16] or prefix[17] > 2 or stated_rows != block.rows:
            damaged("a block contradicts its prefix")
        # An insert into many tables gives one block for each, usually all with the same schema. So compare
        # with the previous block's schema before parsing this one's.
        same = (
            i > 0 and block.columns == last.columns and (block.data - 1)[0] == (last.data - 1)[0]
            and schema.size <= cursor.end - cursor.at and memcmp(cursor.at, schema.data, schema.size) == 0
            and memcmp(block.data + HEADER, last.data + HEADER, 5 * block.columns) == 0
        )
        if same:
            cursor.at += schema.size
        else:
            schema.data = cursor.at
            if schema_head(cursor) != block.columns:
                damaged("a block and its schema differ in columns")
            for _ in range(block.columns):
                schema_entry(cursor, &entry)
            schema.size = cursor.at - schema.data
            key.assign(<const char*>prefix + 17, 1)
            key.append(<const char*>block.data + 12, 4)
            key.append(<const char*>block.data + HEADER, 5 * block.columns)
            key.append(<const char*>schema.data, schema.size)
            if not known.count(key):
                known[key] = layouts.size()
                layouts.push_back(key)
            block.layout = known[key]
        if named:
            text(cursor, &block.table)
        blocks.push_back(block)
        last = block
    return 0


cdef extern from *:
    uint32_t __builtin_bswap32(uint32_t) nogil


cdef object column_at(const uint8_t* entry, str name):
    if entry[0] == T_DECIMAL or entry[0] == T_DECIMAL64:
        return Column(name, Type(entry[0]), entry[2], entry[1])
    return Column(name, Type(entry[0]))


@lru_cache(maxsize=16384)
def _column(bytes entry, bytes name):
    return column_at(entry, name.decode(errors="backslashreplace"))


cdef dict known_layouts = {}
cdef size_t known_bytes = 0


cdef object layout_of(bytes key):
    """The cache is bounded in bytes, because layouts differ a thousandfold in size."""
    global known_bytes
    layout = known_layouts.get(key)
    if layout is None:
        if known_bytes > LAYOUT_CACHE_BYTES:
            known_layouts.clear()
            known_bytes = 0
        layout = known_layouts[key] = parse_layout(key)
        known_bytes += len(key) + 128
    return layout


cdef object parse_layout(bytes key):
    """`key` is the precision, the column count, the block's types and the schema."""
    cdef const uint8_t* data = key
    cdef int i, count = i32(data + 1)
    cdef Cursor cursor = Cursor(data + 5 + 5 * count, data + len(key))
    cdef SchemaEntry entry
    columns, ids = [], []
    schema_head(&cursor)
    for i in range(count):
        schema_entry(&cursor, &entry)
        if entry.type != data[5 + 5 * i] and data[5 + 5 * i] != T_NULL:
            damaged("a block and its schema differ in types")
        columns.append(_column(to_bytes(Cell(data + 5 + 5 * i, 3)), to_bytes(entry.name)))
        ids.append(entry.id)
    return Layout(tuple(columns), tuple(ids), data[0])


cdef inline bytes to_bytes(Cell cell):
    return PyBytes_FromStringAndSize(<const char*>cell.data, cell.size)


cdef class Scan:
    def __len__(self):
        return self.blocks.size()

    def layout(self, size_t block):
        return self.layouts[self.blocks.at(block).layout]

    def table(self, size_t block):
        cdef Cell name = self.blocks.at(block).table
        return None if name.data == NULL else to_bytes(name)

    def tables(self):
        return [to_bytes(block.table) for block in self.blocks if block.table.data != NULL]

    def row_count(self, size_t block):
        return self.blocks.at(block).count

    def cells(self, size_t block, int64_t first, int64_t count):
        cdef Block* found = &self.blocks.at(block)
        cdef vector[Vector] columns = vector[Vector](found.columns)
        cdef Cell cell
        cdef int64_t row, i
        locate(found, columns.data())
        rows = []
        for row in range(found.first + max(first, 0), found.first + min(first + count, found.count)):
            cells = []
            for i in range(found.columns):
                if not read_cell(&columns[i], row, self.packed_json, &cell):
                    damaged("a value leaves its column")
                cells.append(None if cell.data == NULL else to_bytes(cell))
            rows.append(cells)
        return rows

    def column(self, int index, int64_t skip=0):
        cdef vector[Vector] columns
        cdef Block block
        cdef Cell cell
        cdef int64_t row
        cdef list cells = []
        for block in self.blocks:
            if not -block.columns <= index < block.columns or skip < 0:
                raise IndexError(index)
            columns.resize(block.columns)
            locate(&block, columns.data())
            for row in range(block.first + skip, block.first + block.count):
                if not read_cell(&columns[index % block.columns], row, self.packed_json, &cell):
                    damaged("a value leaves its column")
                cells.append(None if cell.data == NULL else to_bytes(cell))
            skip = max(skip - block.count, 0)
        return cells

    def payload_from(self, size_t block):
        cdef bytes payload = self.payload
        cdef const uint8_t* data = payload
        cdef Py_ssize_t count_at = 5 + i32(data + 1), at
        if block >= self.blocks.size():
            return b""
        # Step back to the start of the block's length. It is a varint: all but its last byte have the top bit set.
        at = self.blocks[block].data - BLOCK_PREFIX - 1 - data
        while at > count_at + 6 and data[at - 1] & 0x80:
            at -= 1
        count = int(self.blocks.size() - block).to_bytes(4, "little")
        return payload[:count_at] + count + payload[count_at + 4 : count_at + 6] + payload[at:]

    def head(self, int64_t rows):
        cdef Scan part = self.empty_copy()
        cdef Block block
        for block in self.blocks:
            if part.rows >= rows:
                break
            block.count = min(block.count, rows - part.rows)
            part.blocks.push_back(block)
            part.rows += block.count
        return part

    def split(self, set layouts not None):
        cdef Scan parts = self.empty_copy()
        cdef Block block
        cdef int32_t row
        for block in self.blocks:
            if self.layouts[block.layout] not in layouts:
                parts.blocks.push_back(block)
                continue
            for row in range(block.first, block.first + block.count):
                block.first, block.count = row, 1
                parts.blocks.push_back(block)
        parts.rows = self.rows
        return parts

    def labelled(self, layout):
        cdef Scan scan = self.empty_copy()
        (own,) = self.layouts
        if [column.type for column in layout.columns] != [c.type for c in own.columns[: len(layout.columns)]]:
            raise ValueError("a layout is for other columns")
        scan.blocks, scan.rows, scan.layouts = self.blocks, self.rows, [layout]
        return scan

    cdef Scan empty_copy(self):
        cdef Scan scan = Scan()
        scan.payload, scan.packed_json, scan.layouts = self.payload, self.packed_json, self.layouts
        return scan


def scan_payload(bytes payload not None):
    cdef Scan scan = Scan()
    cdef const uint8_t* data = payload
    cdef Cursor cursor = Cursor(data, data + len(payload))
    cdef vector[string] layouts
    cdef size_t i
    with nogil:
        read_blocks(&cursor, &scan.blocks, &layouts)
    scan.payload, scan.packed_json = payload, True
    scan.layouts = [layout_of(layouts[i].data()[: layouts[i].size()]) for i in range(layouts.size())]
    for i in range(scan.blocks.size()):
        scan.rows += scan.blocks[i].rows
    return scan


def scan_result(list blocks not None, int precision):
    cdef Scan scan = Scan()
    cdef const uint8_t* data
    cdef Block found
    cdef bytes block
    cdef int i
    scan.payload, scan.layouts = tuple(blocks), []
    for block in scan.payload:
        data = block
        check_block(Cursor(data, data + len(block)), &found)
        found.layout = 0
        found.table = Cell(NULL, 0)
        columns = tuple([column_at(data + HEADER + 5 * i, "") for i in range(found.columns)])
        if not scan.layouts:
            scan.layouts.append(Layout(columns, (), precision))
        elif columns != scan.layouts[0].columns:
            damaged("the blocks of one result differ in columns")
        scan.blocks.push_back(found)
        scan.rows += found.rows
    return scan


def scan_block(bytes block not None, int precision):
    return scan_result([block], precision)
