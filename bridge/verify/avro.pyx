"""Reads flat Avro records, as the specification describes them. `avro.pyi` has the contract."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.vector cimport vector

from decimal import Decimal

cdef enum Kind:
    NOTHING, BOOLEAN, INTEGER, FLOAT, DOUBLE, STRING, BYTES, DECIMAL

cdef struct Branch:
    Kind kind
    int scale

cdef struct Field:
    # 0 if the type is no union, and so has no index in front of its value.
    int choices
    Branch branches[2]

cdef struct Input:
    const uint8_t* at
    const uint8_t* end

_KINDS = {
    "null": NOTHING, "boolean": BOOLEAN, "int": INTEGER, "long": INTEGER,
    "float": FLOAT, "double": DOUBLE, "string": STRING, "bytes": BYTES,
}


cdef Branch branch_of(declared) except *:
    details = declared if isinstance(declared, dict) else {"type": declared}
    logical = details.get("logicalType")
    if logical == "decimal" and details["type"] == "bytes":
        return Branch(DECIMAL, details.get("scale", 0))
    if logical is not None:
        raise ValueError(logical)
    return Branch(_KINDS[details["type"]], 0)


cdef inline const uint8_t* take(Input* source, int64_t size) except NULL:
    if not 0 <= size <= source.end - source.at:
        raise ValueError("The record ends early")
    source.at += size
    return source.at - size


cdef inline int64_t integer(Input* source) except? -1:
    cdef uint64_t bits = 0
    cdef uint8_t byte
    cdef int shift
    for shift in range(0, 70, 7):
        byte = take(source, 1)[0]
        bits |= <uint64_t>(byte & 0x7F) << shift
        if byte < (2 if shift == 63 else 0x80):
            return <int64_t>(bits >> 1) ^ -<int64_t>(bits & 1)
    raise ValueError("An integer has more than 64 bits")


cdef inline object value(Input* source, Branch branch):
    cdef float single
    cdef double number
    cdef int64_t size
    if branch.kind == NOTHING:
        return None
    if branch.kind == INTEGER:
        return integer(source)
    if branch.kind == BOOLEAN:
        return take(source, 1)[0] != 0
    if branch.kind == FLOAT:
        memcpy(&single, take(source, 4), 4)
        return single
    if branch.kind == DOUBLE:
        memcpy(&number, take(source, 8), 8)
        return number
    size = integer(source)
    if branch.kind == STRING:
        return PyUnicode_DecodeUTF8(<const char*>take(source, size), size, NULL)
    data = PyBytes_FromStringAndSize(<const char*>take(source, size), size)
    if branch.kind == BYTES:
        return data
    return Decimal(f"{int.from_bytes(data, 'big', signed=True)}e{-branch.scale}")


@cython.final
cdef class FlatReader:
    cdef bytes frame
    cdef list names
    cdef dict blank
    cdef vector[Field] fields

    def __cinit__(self, bytes frame not None, schema):
        cdef Field field
        self.frame, self.names = frame, []
        try:
            for declared in schema["fields"]:
                kinds = declared["type"]
                field.choices = len(kinds) if isinstance(kinds, list) else 0
                if field.choices > 2:
                    raise ValueError(kinds)
                for at, kind in enumerate(kinds if field.choices else [kinds]):
                    field.branches[at] = branch_of(kind)
                self.fields.push_back(field)
                self.names.append(declared["name"])
        except (LookupError, TypeError, OverflowError) as error:
            raise ValueError(error) from None
        self.blank = dict.fromkeys(self.names)

    def read(self, bytes data not None):
        cdef const uint8_t* start = data
        cdef Input source = Input(start + len(self.frame), start + len(data))
        cdef Field* field
        cdef int64_t choice
        cdef size_t at
        if len(data) < len(self.frame) or memcmp(start, <const char*>self.frame, len(self.frame)):
            return None
        cdef dict record = self.blank.copy()
        try:
            for at in range(self.fields.size()):
                field = &self.fields[at]
                choice = integer(&source) if field.choices else 0
                if choice and not 0 < choice < field.choices:
                    return None
                record[self.names[at]] = value(&source, field.branches[choice])
        except ValueError:
            return None
        return record if source.at == source.end else None
