"""Finds a value for each block by its table's name. A dict would need a new object for every name."""

cimport cython
from cpython.ref cimport PyObject
from cython.operator cimport dereference
from libcpp.unordered_map cimport unordered_map

from bridge.blocks.scan cimport Cell, Scan

cdef extern from "<string_view>" namespace "std" nogil:
    cdef cppclass string_view:
        string_view()
        string_view(const char*, size_t)


cdef inline string_view view(bytes name):
    return string_view(name, len(name))


@cython.final
@cython.no_gc
cdef class NameIndex:
    # The names and values that `pointers` refers to.
    cdef dict owned
    cdef unordered_map[string_view, PyObject*] pointers

    def __cinit__(self):
        self.owned = {}

    def __len__(self):
        return self.pointers.size()

    def __contains__(self, bytes name not None):
        return name in self.owned

    def put(self, bytes name not None, value):
        # Both keep their first key for a name that they have.
        self.owned[name] = value
        self.pointers[view(name)] = <PyObject*>value

    def discard(self, bytes name not None):
        self.pointers.erase(view(name))
        self.owned.pop(name, None)

    def clear(self):
        self.pointers.clear()
        self.owned.clear()

    def find(self, Scan scan not None):
        cdef list values = [None] * scan.blocks.size(), unknown = []
        cdef unordered_map[string_view, PyObject*].iterator found
        cdef Cell name
        cdef size_t block
        for block in range(scan.blocks.size()):
            name = scan.blocks[block].table
            found = self.pointers.find(string_view(<const char*>name.data, name.size))
            if found == self.pointers.end():
                unknown.append(block)
            else:
                values[block] = <object>dereference(found).second
        return values, unknown
