from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity

cdef struct Entry:
    size_t start  # of the key, which the value follows
    int64_t timestamp
    int32_t key_size  # -1 for no key
    int32_t value_size
    int32_t topic

cdef class Records:
    cdef Buffer out
    cdef vector[Entry] entries
    cdef readonly list topics
    cdef readonly bint keyless
    cdef readonly list bad_rows
