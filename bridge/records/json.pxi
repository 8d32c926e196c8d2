# The exact JSON spelling of one value, as docs/records.md gives it. Text is UTF-8 by now.

cdef extern from "<charconv>" namespace "std" nogil:
    cdef struct to_chars_result:
        char* ptr
    to_chars_result float_chars "std::to_chars"(char*, char*, float)
    to_chars_result double_chars "std::to_chars"(char*, char*, double)
    to_chars_result long_chars "std::to_chars"(char*, char*, int64_t)

cdef const char* HEX = "0123456789abcdef"
cdef const char* BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


cdef inline char* tail(Buffer* out) noexcept nogil:
    return <char*>out.data + out.size


cdef void put_escaped(Buffer* out, Cell text) noexcept nogil:
    cdef int64_t i
    cdef uint8_t byte
    for i in range(text.size):
        byte = text.data[i]
        if byte < 0x20:
            put_bytes(out, b"\\u00", 4)
            put(out, HEX[byte >> 4])
            put(out, HEX[byte & 15])
            continue
        if byte == b'"' or byte == b"\\":
            put(out, b"\\")
        put(out, byte)


cdef void put_base64(Buffer* out, Cell cell) noexcept nogil:
    cdef int64_t i = 0, left
    cdef uint32_t bits
    while i < cell.size:
        left = cell.size - i
        bits = cell.data[i] << 16
        if left > 1:
            bits |= cell.data[i + 1] << 8
        if left > 2:
            bits |= cell.data[i + 2]
        put(out, BASE64[bits >> 18])
        put(out, BASE64[bits >> 12 & 63])
        put(out, BASE64[bits >> 6 & 63] if left > 1 else c'=')
        put(out, BASE64[bits & 63] if left > 2 else c'=')
        i += 3


cdef void put_decimal(Buffer* out, int128 value, int scale) noexcept nogil:
    cdef char[48] digits
    cdef int count = 0
    cdef uint128 rest = <uint128>value
    if value < 0:
        put(out, b"-")
        rest = ~rest + 1
    while rest != 0 or count <= scale:
        digits[count] = c'0' + <int>(rest % 10)
        rest //= 10
        count += 1
    while count:
        if count == scale:
            put(out, b".")
        count -= 1
        put(out, digits[count])


cdef void put_time(Buffer* out, int64_t ticks, int precision) noexcept nogil:
    cdef int64_t per_second = 1000 * ticks_per_ms(precision)
    cdef time_t seconds = ticks // per_second
    cdef int64_t fraction = ticks % per_second
    cdef tm utc
    if fraction < 0:
        seconds -= 1
        fraction += per_second
    gmtime_r(&seconds, &utc)
    cdef int year = utc.tm_year + 1900
    if 0 <= year <= 9999:
        out.size += snprintf(tail(out), 16, "%04d", year)
    else:
        out.size += snprintf(tail(out), 16, "%+07d", year)
    out.size += snprintf(
        tail(out), 40, "-%02d-%02dT%02d:%02d:%02d.%0*lldZ", utc.tm_mon + 1, utc.tm_mday,
        utc.tm_hour, utc.tm_min, utc.tm_sec, 3 + 3 * precision, <long long>fraction,
    )


cdef inline int64_t ticks_per_ms(int precision) noexcept nogil:
    return 1 if precision == 0 else 1000 if precision == 1 else 1000000


cdef void put_float(Buffer* out, int type, const uint8_t* at) noexcept nogil:
    cdef float single = 0
    cdef double value
    cdef char* start = tail(out)
    cdef char* end
    if type == T_FLOAT:
        memcpy(&single, at, 4)
        value = single
    else:
        memcpy(&value, at, 8)
    if isnan(value):
        put_bytes(out, b'"NaN"', 5)
    elif isinf(value) and value > 0:
        put_bytes(out, b'"Infinity"', 10)
    elif isinf(value):
        put_bytes(out, b'"-Infinity"', 11)
    else:
        if type == T_FLOAT:
            end = float_chars(start, start + 32, single).ptr
        else:
            end = double_chars(start, start + 32, value).ptr
        out.size += end - start
        # Without a point, parsers take it for an integer, and -0 loses its sign.
        if memchr(start, c'.', end - start) == NULL and memchr(start, c'e', end - start) == NULL:
            put_bytes(out, b".0", 2)


cdef void put_json(Buffer* out, int type, int scale, Cell cell) noexcept nogil:
    """For a timestamp, `scale` is the database's precision."""
    if type == T_FLOAT or type == T_DOUBLE:
        put_float(out, type, cell.data)
    elif type == T_BOOL and cell.data[0]:
        put_bytes(out, b"true", 4)
    elif type == T_BOOL:
        put_bytes(out, b"false", 5)
    elif 0 < width_of(type) <= 4:
        out.size += long_chars(tail(out), tail(out) + 32, integer(type, cell.data)).ptr - tail(out)
    else:
        put(out, b'"')
        if type == T_TIMESTAMP:
            put_time(out, integer(type, cell.data), scale)
        elif type in (T_VARCHAR, T_NCHAR, T_JSON):
            put_escaped(out, cell)
        elif width_of(type) == VARIABLE:
            put_base64(out, cell)
        else:
            put_decimal(out, unscaled(type, cell.data), scale)
        put(out, b'"')
