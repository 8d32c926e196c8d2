# Reads numbers and text from cells.

cdef extern from *:
    ctypedef long long int128 "__int128"
    ctypedef unsigned long long uint128 "unsigned __int128"


cdef inline int64_t integer(int type, const uint8_t* at) noexcept nogil:
    cdef int64_t value
    if type == T_INT:
        return i32(at)
    if type == T_UINT:
        return <uint32_t>i32(at)
    if type == T_SMALLINT:
        return <int16_t>u16(at)
    if type == T_USMALLINT:
        return u16(at)
    if type == T_TINYINT:
        return <int8_t>at[0]
    if type == T_UTINYINT:
        return at[0]
    memcpy(&value, at, 8)
    return value


cdef inline int128 unscaled(int type, const uint8_t* at) noexcept nogil:
    cdef int128 value
    if type == T_UBIGINT:
        return <uint64_t>integer(T_BIGINT, at)
    if type != T_DECIMAL:
        return integer(T_BIGINT, at)
    memcpy(&value, at, 16)
    return value


cdef inline double real(int type, const uint8_t* at) noexcept nogil:
    cdef float single
    cdef double value
    if type == T_FLOAT:
        memcpy(&single, at, 4)
        return single
    memcpy(&value, at, 8)
    return value


cdef inline int shift_time(int64_t* ticks, int shift, bint truncates) noexcept nogil:
    """Changes a timestamp's unit by `shift` powers of 1,000. Gives the fault, if that would change its value."""
    cdef int64_t factor = 1000 if shift in (-1, 1) else 1000000
    cdef int64_t rest = ticks[0] % factor
    if shift > 0:
        if not INT64_MIN // factor <= ticks[0] <= INT64_MAX // factor:
            return TIME_OUT_OF_RANGE
        ticks[0] *= factor
    elif rest and not truncates:
        return TIME_TOO_FINE
    else:
        # C rounds towards zero, which would move a time before 1970 forward.
        ticks[0] = ticks[0] // factor - (rest < 0)
    return FINE


cdef bint is_utf8(Cell text) noexcept nogil:
    cdef int64_t i = 0, more, k
    cdef uint32_t point
    while i < text.size:
        point = text.data[i]
        i += 1
        if point < 0x80:
            continue
        more = 1 if point < 0xE0 else 2 if point < 0xF0 else 3
        if point < 0xC2 or point > 0xF4 or i + more > text.size:
            return False
        point &= 0x3F >> more
        for k in range(more):
            if text.data[i + k] & 0xC0 != 0x80:
                return False
            point = point << 6 | text.data[i + k] & 0x3F
        i += more
        if (more == 2 and point < 0x800) or (more == 3 and point < 0x10000) or not is_character(point):
            return False
    return True


cdef inline bint is_character(uint32_t point) noexcept nogil:
    return point < 0xD800 or 0xE000 <= point <= 0x10FFFF


cdef inline uint8_t* write_utf32_as_utf8(uint8_t* at, Cell text) noexcept nogil:
    """Writes at most `text.size` bytes. NULL if that is no text."""
    cdef int64_t i
    cdef uint32_t point
    if text.size & 3:
        return NULL
    for i in range(text.size >> 2):
        point = i32(text.data + 4 * i)
        if point < 0x80:
            at[0] = point
            at += 1
        elif point < 0x800:
            at[0], at[1] = 0xC0 | point >> 6, 0x80 | point & 0x3F
            at += 2
        elif not is_character(point):
            return NULL
        elif point < 0x10000:
            at[0], at[1], at[2] = 0xE0 | point >> 12, 0x80 | point >> 6 & 0x3F, 0x80 | point & 0x3F
            at += 3
        else:
            at[0], at[1] = 0xF0 | point >> 18, 0x80 | point >> 12 & 0x3F
            at[2], at[3] = 0x80 | point >> 6 & 0x3F, 0x80 | point & 0x3F
            at += 4
    return at
