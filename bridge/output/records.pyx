"""Kafka records in one buffer, which conversion fills and the producer reads. `records.pyi` has the contract."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdlib cimport free


cdef class Records:
    def __dealloc__(self):
        free(self.out.data)

    def __len__(self):
        return self.entries.size()

    @property
    def size(self):
        return self.out.size

    def __getitem__(self, size_t index):
        cdef Entry* entry = &self.entries.at(index)
        cdef const char* at = <const char*>self.out.data + entry.start
        key = None if entry.key_size < 0 else PyBytes_FromStringAndSize(at, entry.key_size)
        value = PyBytes_FromStringAndSize(at + max(entry.key_size, 0), entry.value_size)
        return self.topics[entry.topic], key, value, entry.timestamp

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))
