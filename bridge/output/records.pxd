from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity

# Where one record lies in the buffer: its key begins at `start`, and its value follows the key.
cdef struct Entry:
    size_t start
    int64_t timestamp  # in milliseconds, or 0 for the time of producing
    int32_t key_size  # -1 for no key
    int32_t value_size
    int32_t topic  # an index into `Records.topics`

cdef class Records:
    cdef Buffer out
    cdef vector[Entry] entries
    cdef readonly list topics
    cdef readonly bint keyless
