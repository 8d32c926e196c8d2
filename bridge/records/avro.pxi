# Avro's binary encoding of one value. Text is UTF-8 by now.

cdef inline uint8_t* write_long(uint8_t* at, int64_t value) noexcept nogil:
    cdef uint64_t rest = (<uint64_t>value << 1) ^ <uint64_t>(value >> 63)
    while rest > 0x7F:
        at[0] = rest & 0x7F | 0x80
        at += 1
        rest >>= 7
    at[0] = rest
    return at + 1


cdef inline void put_long(Buffer* out, int64_t value) noexcept nogil:
    out.size = write_long(out.data + out.size, value) - out.data


cdef inline bint is_plain_number(int type) noexcept nogil:
    return width_of(type) > 0 and type not in (T_UBIGINT, T_DECIMAL, T_DECIMAL64)


cdef inline uint8_t* write_plain_number(uint8_t* at, int type, const uint8_t* cell) noexcept nogil:
    if type == T_FLOAT:
        memcpy(at, cell, 4)
        return at + 4
    if type == T_DOUBLE:
        memcpy(at, cell, 8)
        return at + 8
    if type == T_BOOL:
        at[0] = cell[0] != 0
        return at + 1
    return write_long(at, integer(type, cell))


cdef inline void put_avro(Buffer* out, int type, Cell cell) noexcept nogil:
    cdef int128 value
    cdef int size = 1, i
    if type in (T_UBIGINT, T_DECIMAL, T_DECIMAL64):
        value = unscaled(type, cell.data)
        while size < 16 and not -1 <= value >> (8 * size - 1) <= 0:
            size += 1
        put_long(out, size)
        for i in range(size):
            put(out, <uint8_t>(value >> (8 * (size - 1 - i))))
    elif width_of(type) == VARIABLE:
        put_long(out, cell.size)
        put_bytes(out, cell.data, cell.size)
    else:
        out.size = write_plain_number(out.data + out.size, type, cell.data) - out.data
