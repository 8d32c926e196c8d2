# The exact JSON spelling of one value, as docs/records.md gives it. Text is UTF-8 by now.

cdef extern from "<charconv>" namespace "std" nogil:
    cdef struct to_chars_result:
        char* ptr
    to_chars_result float_chars "std::to_chars"(char*, char*, float)
    to_chars_result double_chars "std::to_chars"(char*, char*, double)
    to_chars_result long_chars "std::to_chars"(char*, char*, int64_t)
    ctypedef int chars_format "std::chars_format"
    chars_format FIXED "std::chars_format::fixed"
    chars_format SCIENTIFIC "std::chars_format::scientific"
    to_chars_result float_chars_as "std::to_chars"(char*, char*, float, chars_format)
    to_chars_result double_chars_as "std::to_chars"(char*, char*, double, chars_format)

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
    cdef double value = real(type, at)
    cdef char* start = tail(out)
    cdef char* end
    if isnan(value):
        put_bytes(out, b'"NaN"', 5)
    elif isinf(value) and value > 0:
        put_bytes(out, b'"Infinity"', 10)
    elif isinf(value):
        put_bytes(out, b'"-Infinity"', 11)
    else:
        if type == T_FLOAT:
            end = float_chars(start, start + 32, <float>value).ptr
        else:
            end = double_chars(start, start + 32, value).ptr
        out.size += end - start
        # Without a point, parsers take it for an integer, and -0 loses its sign.
        if memchr(start, c'.', end - start) == NULL and memchr(start, c'e', end - start) == NULL:
            put_bytes(out, b".0", 2)


cdef void put_java_float(Buffer* out, int type, const uint8_t* at) noexcept nogil:
    """The shortest exact digits, laid out as Java prints them: 0.001 to 9999999.0, and else as 1.0E7."""
    cdef double value = real(type, at)
    cdef chars_format style = FIXED if value == 0 or 1e-3 <= fabs(value) < 1e7 else SCIENTIFIC
    cdef char* start = tail(out)
    cdef char* end
    cdef char* e
    cdef int exponent = 0
    if not isfinite(value):
        put_float(out, type, at)
        return
    if type == T_FLOAT:
        end = float_chars_as(start, start + 32, <float>value, style).ptr
    else:
        end = double_chars_as(start, start + 32, value, style).ptr
    end[0] = 0
    e = strchr(start, c'e')
    if e != NULL:
        exponent, end = atoi(e + 1), e
    out.size += end - start
    if memchr(start, c'.', end - start) == NULL:
        put_bytes(out, b".0", 2)
    if e != NULL:
        put(out, b"E")
        put_integer(out, exponent)


cdef inline void put_integer(Buffer* out, int64_t value) noexcept nogil:
    out.size += long_chars(tail(out), tail(out) + 32, value).ptr - tail(out)


cdef inline void put_exact(Buffer* out, int type, int scale, const uint8_t* at) noexcept nogil:
    """An integer, a timestamp's count or a decimal, with all its digits."""
    if type in (T_UBIGINT, T_DECIMAL, T_DECIMAL64):
        put_decimal(out, unscaled(type, at), scale)
    else:
        put_integer(out, integer(type, at))


cdef inline void put_bool(Buffer* out, bint value) noexcept nogil:
    if value:
        put_bytes(out, b"true", 4)
    else:
        put_bytes(out, b"false", 5)


cdef void put_json(Buffer* out, int spelling, int type, int scale, Cell cell) noexcept nogil:
    """For a timestamp, `scale` is its precision."""
    if type == T_FLOAT or type == T_DOUBLE:
        if spelling == TDENGINE_JSON:
            put_java_float(out, type, cell.data)
        else:
            put_float(out, type, cell.data)
    elif type == T_BOOL:
        put_bool(out, cell.data[0])
    elif 0 < width_of(type) <= 4 or (spelling != JSON and width_of(type) > 0 and type != T_TIMESTAMP):
        put_exact(out, type, scale, cell.data)
    else:
        put(out, b'"')
        if type == T_TIMESTAMP:
            put_time(out, integer(type, cell.data), scale)
        elif type in (T_VARCHAR, T_NCHAR, T_JSON):
            put_escaped(out, cell)
        elif width_of(type) == VARIABLE:
            put_base64(out, cell)
        else:
            put_exact(out, type, scale, cell.data)
        put(out, b'"')
