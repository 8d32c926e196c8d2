# Avro's binary encoding of one value. Text is UTF-8 by now.

cdef inline void put_long(Buffer* out, int64_t value) noexcept nogil:
    cdef uint64_t rest = (<uint64_t>value << 1) ^ <uint64_t>(value >> 63)
    while rest > 0x7F:
        put(out, rest & 0x7F | 0x80)
        rest >>= 7
    put(out, rest)


cdef inline void put_avro(Buffer* out, int type, Cell cell) noexcept nogil:
    cdef int128 value
    cdef int size = 1, i
    if type == T_FLOAT:
        put_bytes(out, cell.data, 4)
    elif type == T_DOUBLE:
        put_bytes(out, cell.data, 8)
    elif type == T_BOOL:
        put(out, cell.data[0] != 0)
    elif type in (T_UBIGINT, T_DECIMAL, T_DECIMAL64):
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
        put_long(out, integer(type, cell.data))
