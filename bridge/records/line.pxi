# Line protocol, in InfluxDB's dialect and in TDengine's, as docs/formats.md gives it. Text is UTF-8 by now.

cdef inline bint is_text(int type) noexcept nogil:
    return type in (T_VARCHAR, T_NCHAR, T_JSON)


cdef bint fits_a_tag(int spelling, int type, Cell cell) noexcept nogil:
    """False for a value that no escaping could bring through every parser as a tag."""
    cdef int64_t i
    cdef uint8_t byte
    if width_of(type) != VARIABLE:
        return True
    if not cell.size:
        return spelling == TDENGINE_TAG and type == T_VARCHAR
    for i in range(cell.size if is_text(type) else 0):
        byte = cell.data[i]
        if byte < 0x20:
            return False
        # Parsers disagree on whether a backslash can escape another one.
        if byte == b"\\" and (i + 1 == cell.size or cell.data[i + 1] in b'\\,= "'):
            return False
    return True


cdef void put_hex(Buffer* out, Cell cell) noexcept nogil:
    cdef int64_t i
    for i in range(cell.size):
        put(out, HEX[cell.data[i] >> 4])
        put(out, HEX[cell.data[i] & 15])


cdef void put_line_number(Buffer* out, bint is_tdengine, int type, int scale, const uint8_t* at) noexcept nogil:
    """Any value of fixed width, with no suffix."""
    if type == T_FLOAT or type == T_DOUBLE:
        if is_tdengine:
            put_java_float(out, type, at)
        else:
            put_float(out, type, at)
    elif type == T_BOOL:
        put_bool(out, at[0])
    else:
        put_exact(out, type, scale, at)


cdef void put_tag(Buffer* out, int spelling, int type, int scale, Cell cell) noexcept nogil:
    cdef bint is_quoted = spelling == TDENGINE_TAG and type == T_VARCHAR
    cdef int64_t i
    if width_of(type) != VARIABLE:
        put_line_number(out, spelling == TDENGINE_TAG, type, scale, cell.data)
    elif not is_text(type):
        put_hex(out, cell)
    else:
        if is_quoted:
            put(out, b'"')
        for i in range(cell.size):
            if cell.data[i] in b",= ":
                put(out, b"\\")
            put(out, cell.data[i])
        if is_quoted:
            put(out, b'"')


cdef void put_string_field(Buffer* out, bint is_tdengine, int type, Cell cell) noexcept nogil:
    cdef int64_t i
    if is_text(type):
        if is_tdengine and type != T_VARCHAR:
            put(out, b"L")
        put(out, b'"')
        for i in range(cell.size):
            if cell.data[i] in b'"\\':
                put(out, b"\\")
            put(out, cell.data[i])
    else:
        if is_tdengine:
            put_bytes(out, b'B"\\x', 4)
        else:
            put(out, b'"')
        put_hex(out, cell)
    put(out, b'"')


cdef inline const char* suffix_of(bint is_tdengine, int type) noexcept nogil:
    if type in (T_UTINYINT, T_USMALLINT, T_UINT, T_UBIGINT):
        return b"u" if not is_tdengine else b"u64" if type == T_UBIGINT else b"u32"
    if type in (T_TINYINT, T_SMALLINT, T_INT, T_BIGINT):
        return b"i" if not is_tdengine else b"i64" if type == T_BIGINT else b"i32"
    if not is_tdengine:
        return b"i" if type == T_TIMESTAMP else b""
    return b"f32" if type == T_FLOAT else b"f64" if type == T_DOUBLE else b""


cdef void put_field(Buffer* out, bint is_tdengine, int type, int scale, Cell cell) noexcept nogil:
    cdef const char* suffix
    if width_of(type) == VARIABLE:
        put_string_field(out, is_tdengine, type, cell)
        return
    put_line_number(out, is_tdengine, type, scale, cell.data)
    suffix = suffix_of(is_tdengine, type)
    put_bytes(out, suffix, strlen(suffix))


cdef void put_line_pair(Buffer* out, const Op* op, Cell cell) noexcept nogil:
    """Writes the op's literal, which is `,name=`, and the value. Each tag has two ops, of which one writes."""
    cdef bint is_tag = op.spelling in (INFLUX_TAG, TDENGINE_TAG)
    cdef bint is_tdengine = op.spelling in (TDENGINE_TAG, TDENGINE_UNFIT_TAG, TDENGINE_FIELD)
    cdef bint fits = True
    if op.spelling not in (INFLUX_FIELD, TDENGINE_FIELD):
        fits = fits_a_tag(TDENGINE_TAG if is_tdengine else INFLUX_TAG, op.type, cell)
        if fits != is_tag:
            return
    put_bytes(out, op.literal.data, op.literal.size)
    if is_tag:
        put_tag(out, op.spelling, op.type, op.scale, cell)
    else:
        put_field(out, is_tdengine, op.type, op.scale, cell)
