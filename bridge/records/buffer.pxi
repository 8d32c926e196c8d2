# A growing byte buffer. Writers check nothing: `reserve` comes first.

cdef int grow(Buffer* out, size_t more) except -1 nogil:
    cdef size_t capacity = max(out.size + more, 2 * out.capacity)
    cdef void* data = realloc(out.data, capacity)
    if data == NULL:
        with gil:
            raise MemoryError
    out.data, out.capacity = <uint8_t*>data, capacity
    return 0


cdef inline int reserve(Buffer* out, size_t more) except -1 nogil:
    return grow(out, more) if out.size + more > out.capacity else 0


cdef inline void put(Buffer* out, uint8_t byte) noexcept nogil:
    out.data[out.size] = byte
    out.size += 1


cdef inline void put_bytes(Buffer* out, const void* data, size_t size) noexcept nogil:
    memcpy(out.data + out.size, data, size)
    out.size += size
