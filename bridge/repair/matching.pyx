"""Sorts the journal's entries by table, and matches them with stored rows. See `matching.pyi`."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cython.operator cimport dereference
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.string cimport string
from libcpp.unordered_map cimport unordered_map
from libcpp.unordered_set cimport unordered_set
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from bridge.blocks.scan cimport Cell
from bridge.records.journal cimport CORRECTION, CREATED, STORED, Entry, Reader, fnv, next_entry, reader_of, scrambled

cdef enum:
    RUN_ENTRIES = 4096

cdef struct Packed:
    int64_t time
    uint64_t key
    uint32_t checksum
    uint32_t digest  # A correction has none, and keeps its count here.
    uint32_t epoch
    uint16_t layout
    uint8_t kind
    uint8_t has_digest

cdef struct Row:
    int32_t table
    int32_t number  # Its place among the stored rows, or -1 if it is not stored.
    int64_t time
    uint64_t key
    uint32_t checksum
    uint32_t digest
    int64_t entries
    bint is_matched


@cython.final
cdef class Sorter:
    cdef unordered_map[string, vector[Packed]] tables
    cdef unordered_set[string] wanted
    cdef unordered_set[uint16_t] left_out
    cdef bint wants_all
    cdef int64_t first, last
    cdef public uint32_t epoch
    cdef readonly int64_t held

    def __cinit__(self, tables, int64_t first, int64_t last, left_out):
        self.wants_all, self.wanted = tables is None, tables or ()
        self.first, self.last, self.left_out = first, last, left_out

    def add(self, bytes chunk not None):
        cdef Reader reader = reader_of(chunk)
        cdef Entry entry
        cdef vector[Packed]* run = NULL
        cdef bint is_wanted = False
        cdef string name
        cdef list changes = []
        while next_entry(&reader, &entry):
            if reader.is_new_run:
                name.assign(<const char*>entry.name.data, entry.name.size)
                run = NULL
                is_wanted = self.wants_all or self.wanted.count(name)
                if entry.kind == STORED and self.left_out.count(entry.layout):
                    is_wanted = False
            if entry.kind > CORRECTION:
                # Many inserts come with a create, and that never stands for other tables.
                if is_wanted or entry.kind != CREATED:
                    self.epoch += 1
                    changes.append((entry.kind, <bytes>name, entry.time, entry.key, self.epoch))
            elif is_wanted and self.first <= entry.time <= self.last:
                if run == NULL:
                    run = &self.tables[name]
                run.push_back(Packed(
                    entry.time, entry.key, entry.checksum,
                    <uint32_t>entry.count if entry.kind == CORRECTION else entry.digest,
                    self.epoch, entry.layout, entry.kind, entry.has_digest,
                ))
                self.held += 1
        return changes

    def take(self):
        cdef list runs = []
        cdef vector[Packed]* entries
        cdef size_t start, end, i
        cdef int64_t first, last
        cdef unordered_map[string, vector[Packed]].iterator table = self.tables.begin()
        while table != self.tables.end():
            entries, start = &dereference(table).second, 0
            while start < entries.size():
                end, first, last = min(start + RUN_ENTRIES, entries.size()), INT64_MAX, INT64_MIN
                for i in range(start, end):
                    first, last = min(first, entries.at(i).time), max(last, entries.at(i).time)
                packed = PyBytes_FromStringAndSize(<char*>(entries.data() + start), (end - start) * sizeof(Packed))
                runs.append((<bytes>dereference(table).first, first, last, end - start, packed))
                start = end
            table = self.tables.erase(table)
        self.held = 0
        return runs


cdef inline uint64_t identity(uint64_t name_hash, int64_t time, uint64_t key) noexcept nogil:
    return scrambled(scrambled(scrambled(name_hash) ^ <uint64_t>time) ^ key)


@cython.final
cdef class Matcher:
    cdef vector[Row] rows
    cdef unordered_map[uint64_t, size_t] places
    cdef vector[pair[size_t, Packed]] entries
    cdef list names
    cdef dict numbers
    cdef bint takes_absent
    cdef readonly dict spans

    def __cinit__(self, list stored not None, dict spans):
        cdef Reader reader
        cdef Entry entry
        cdef int32_t number = -1, table = 0
        cdef int64_t first = INT64_MIN, last = INT64_MAX
        cdef uint64_t name_hash = 0
        cdef vector[pair[int64_t, int64_t]] seen
        self.names, self.numbers, self.takes_absent = [], {}, spans is not None
        for chunk in stored:
            reader = reader_of(chunk)
            while next_entry(&reader, &entry):
                number += 1
                if reader.is_new_run:
                    name = PyBytes_FromStringAndSize(<const char*>entry.name.data, entry.name.size)
                    table, name_hash = self.number_of(name), fnv(entry.name.data, entry.name.size)
                    seen.resize(len(self.names), pair[int64_t, int64_t](INT64_MAX, INT64_MIN))
                    if spans is not None:
                        first, last = spans.get(name, (INT64_MAX, INT64_MIN))
                if first <= entry.time <= last:
                    seen[table].first = min(seen[table].first, entry.time)
                    seen[table].second = max(seen[table].second, entry.time)
                    self.places[identity(name_hash, entry.time, entry.key)] = self.rows.size()
                    self.rows.push_back(Row(table, number, entry.time, entry.key, entry.checksum, entry.digest, 0, False))
        self.spans = dict(zip(self.names, <list>seen)) if spans is None else spans

    cdef int32_t number_of(self, bytes name) except -1:
        if name not in self.numbers:
            self.numbers[name] = len(self.names)
            self.names.append(name)
        return self.numbers[name]

    def add(self, bytes name not None, bytes run not None, uint32_t changed_in):
        cdef uint64_t name_hash = fnv(name, len(name)), wanted
        cdef int32_t table = self.number_of(name)
        cdef int64_t first, last
        cdef size_t at, place
        cdef Packed entry
        cdef Row* row
        first, last = self.spans[name]
        for at in range(len(run) // sizeof(Packed)):
            memcpy(&entry, <const char*>run + at * sizeof(Packed), sizeof(Packed))
            if not first <= entry.time <= last:
                continue
            wanted = identity(name_hash, entry.time, entry.key)
            if not self.places.count(wanted):
                if not self.takes_absent:
                    continue
                self.places[wanted] = self.rows.size()
                self.rows.push_back(Row(table, -1, entry.time, entry.key, 0, 0, 0, False))
            place = self.places[wanted]
            row = &self.rows[place]
            row.entries += 1
            row.is_matched = (
                row.entries == 1 and row.number >= 0 and entry.kind != CORRECTION and entry.epoch >= changed_in
                and entry.checksum == row.checksum and (entry.digest == row.digest or not entry.has_digest)
            )
            self.entries.push_back(pair[size_t, Packed](place, entry))

    def unlisted(self):
        return [row.number for row in self.rows if row.entries == 0]

    def unmatched(self, bint with_unlisted):
        cdef dict found = {}
        cdef size_t place
        cdef Packed entry
        cdef Row row
        for place in range(self.rows.size()):
            row = self.rows[place]
            if not row.is_matched and (row.entries or with_unlisted):
                stored = (row.number, row.checksum, row.digest) if row.number >= 0 else None
                found[place] = (self.names[row.table], row.time, row.key), stored, []
        for both in self.entries:
            if not self.rows[both.first].is_matched:
                entry = both.second
                count = <int32_t>entry.digest if entry.kind == CORRECTION else 1
                digest = entry.digest if entry.has_digest else None
                found[both.first][2].append((entry.kind, entry.checksum, digest, count, entry.layout, entry.epoch))
        return list(found.values())
