from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.string cimport string
from libcpp.vector cimport vector


cdef class Ledger:
    cdef readonly int64_t stored
    cdef object write
    cdef string chunk
    cdef bytes origin
    cdef vector[uint64_t] sums
    cdef vector[uint8_t] states

    cpdef add(self, int side, int32_t table_id, int64_t ticks, list row, int32_t shape=*, list faults=*, int64_t offset=*, bytes origin=*)
    cpdef flush(self)
