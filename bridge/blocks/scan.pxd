from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

cdef enum:
    T_NULL, T_BOOL, T_TINYINT, T_SMALLINT, T_INT, T_BIGINT, T_FLOAT, T_DOUBLE, T_VARCHAR, T_TIMESTAMP
    T_NCHAR, T_UTINYINT, T_USMALLINT, T_UINT, T_UBIGINT, T_JSON, T_VARBINARY, T_DECIMAL, T_BLOB
    T_MEDIUMBLOB, T_GEOMETRY, T_DECIMAL64

cdef enum:
    HEADER = 28
    VARIABLE = -1
    UNKNOWN = -2

cdef struct Cell:
    const uint8_t* data  # NULL for a NULL
    int64_t size

cdef struct Block:
    const uint8_t* data
    int32_t rows
    int32_t first  # the rows that count, after `head` or `split`
    int32_t count
    int32_t columns
    int32_t layout
    Cell table

cdef struct Vector:
    const uint8_t* index  # null bitmap or offsets
    const uint8_t* data
    int64_t size
    int type
    int width

cdef class Scan:
    cdef object payload  # keeps alive what the blocks point into
    cdef vector[Block] blocks
    cdef readonly bint packed_json
    cdef readonly list layouts
    cdef readonly int64_t rows

    cdef Scan empty_copy(self)


cdef inline int32_t i32(const uint8_t* at) noexcept nogil:
    cdef int32_t value
    memcpy(&value, at, 4)
    return value


cdef inline uint16_t u16(const uint8_t* at) noexcept nogil:
    cdef uint16_t value
    memcpy(&value, at, 2)
    return value


cdef inline int width_of(int type) noexcept nogil:
    if type in (T_BIGINT, T_UBIGINT, T_DOUBLE, T_TIMESTAMP, T_DECIMAL64):
        return 8
    if type in (T_INT, T_UINT, T_FLOAT):
        return 4
    if type in (T_SMALLINT, T_USMALLINT):
        return 2
    if type in (T_BOOL, T_TINYINT, T_UTINYINT):
        return 1
    if type == T_DECIMAL:
        return 16
    if type == T_NULL:
        return 0
    return VARIABLE if type <= T_DECIMAL64 else UNKNOWN


cdef inline int64_t index_size(int width, int64_t rows) noexcept nogil:
    return 4 * rows if width == VARIABLE else (rows + 7) >> 3


cdef inline void locate(const Block* block, Vector* out) noexcept nogil:
    """Finds each column of a block whose extents `scan` has checked."""
    cdef int64_t i, count = block.columns
    cdef const uint8_t* at = block.data + HEADER + 9 * count
    for i in range(count):
        out[i].type = block.data[HEADER + 5 * i]
        out[i].width = width_of(out[i].type)
        out[i].size = i32(block.data + HEADER + 5 * count + 4 * i)
        out[i].index = at
        out[i].data = at + index_size(out[i].width, block.rows)
        at = out[i].data + out[i].size


cdef inline void read_fixed(const Vector* column, int64_t row, Cell* cell) noexcept nogil:
    cell.data = NULL
    if column.width and not column.index[row >> 3] & (0x80 >> (row & 7)):
        cell.data = column.data + row * column.width
        cell.size = column.width


cdef inline bint read_cell(const Vector* column, int64_t row, bint packed_json, Cell* cell) noexcept nogil:
    """False if the cell leaves its column."""
    cdef int64_t offset, left, prefix = 2
    cdef const uint8_t* at
    cell.data = NULL
    if column.width != VARIABLE:
        read_fixed(column, row, cell)
        return True
    offset = i32(column.index + 4 * row)
    if offset == -1:
        return True
    left = column.size - offset
    if offset < 0 or left < 1:
        return False
    at = column.data + offset
    if column.type == T_JSON and packed_json:
        # The server's own form has no prefix: its first byte tells its length.
        prefix = 0
        if at[0] == T_NCHAR or at[0] & 0x40:
            if left < 3:
                return False
            cell.size = u16(at + 1) + (3 if at[0] == T_NCHAR else 0)
        else:
            cell.size = 1 + width_of(at[0])
        if cell.size < 1:
            return False
    else:
        if column.type == T_BLOB or column.type == T_MEDIUMBLOB:
            prefix = 4
        if left < prefix:
            return False
        cell.size = u16(at) if prefix == 2 else <uint32_t>i32(at)
    cell.data = at + prefix
    return prefix + cell.size <= left
