"""The loops that run for every stored row and every record. `row_loader.pyi` has the contracts."""

cimport cython
from libc.stdint cimport int64_t

from bridge.verify.ledger cimport Ledger

from bridge.verify.values import UnreadableError

cdef enum:
    STORED = 0
    RECORD = 1

cdef object UNKNOWN = object()


@cython.final
cdef class Converter:
    cdef list steps

    def __cinit__(self, converts):
        self.steps = [(at, convert) for at, convert in enumerate(converts) if convert]

    def __call__(self, list row not None):
        return self.apply(row)

    @cython.boundscheck(True)
    cdef list apply(self, list row):
        cdef Py_ssize_t at
        for at, convert in self.steps:
            value = row[at]
            if value is not None:
                try:
                    row[at] = convert(value)
                except (ValueError, TypeError, ArithmeticError, AttributeError):
                    row[at] = str(value)
        return row


def add_stored(Ledger ledger not None, rows, Converter convert not None, table_ids):
    cdef Py_ssize_t seen = 0
    cdef list row
    for found in rows:
        seen += 1
        row = list(found)
        table_id = table_ids[row.pop(0)]
        if table_id is not None:
            ledger.add(STORED, table_id, found[1], convert.apply(row))
    return seen


def runs(list messages not None):
    cdef list found = [], run = None
    cdef int64_t offset, following = 0
    last = None
    for message in messages:
        if message.error() is not None:
            found.append([message])
            last = None
            continue
        offset, shared = message.offset(), (message.partition(), message.topic(), message.headers())
        if offset != following or shared != last:
            run, last = [], shared
            found.append(run)
        run.append(message)
        following = offset + 1
    return found


@cython.final
cdef class Plan:
    cdef object layout
    cdef list fields, constants
    cdef dict shapes
    cdef Converter convert
    cdef str plain_key

    def __cinit__(self, layout):
        self.layout, self.fields, self.convert = layout, layout.fields, Converter(layout.readers)
        self.constants, self.plain_key, self.shapes = list(layout.constants.items()), layout.plain_key, {}

    cdef bint has_constants(self, dict value) except -1:
        for name, text in self.constants:
            if value.get(name) != text:
                return False
        return True

    cdef bint is_plain_key(self, key, bytes table_key) except -1:
        return key == table_key if self.plain_key == "table" else key is None and self.plain_key == "none"

    cdef int shape(self, unset) except -1:
        if type(unset) is not str:
            unset = None
        shape = self.shapes.get(unset)
        if shape is None:
            shape = self.shapes[unset] = self.layout.shape(unset)
        return shape


@cython.final
cdef class Route:
    cdef Plan plan
    cdef int table_id
    cdef bytes table_key

    def __cinit__(self, Plan plan not None, int table_id, str table not None):
        self.plan, self.table_id, self.table_key = plan, table_id, table.encode(errors="replace")


@cython.final
cdef class RecordLoader:
    cdef readonly int64_t records, foreign
    cdef readonly object first_produced_ms
    cdef Ledger ledger
    cdef object decode, route, refuse, delete, last_origin
    cdef int64_t first, last
    cdef dict routes

    def __cinit__(self, Ledger ledger not None, span, decode, route, refuse, delete):
        self.delete = delete
        self.ledger, self.decode, self.route, self.refuse = ledger, decode, route, refuse
        self.first, self.last = min(max(span.start, -2**63), 2**63 - 1), max(min(span.end - 1, 2**63 - 1), -2**63)
        self.routes = {}

    def add(self, str topic, list run not None, origin):
        cdef dict value, routes = None
        cdef bytes data, text = origin.text
        cdef bint is_named = origin.ours is not None
        cdef Route route
        writer = read = None
        for message in run:
            data = message.value() or b""
            try:
                # The next record nearly always has the same schema.
                value = None if read is None else read(data)
                if value is None:
                    writer, value = self.decode(topic, message.key(), data)
                    read = None if writer.flat is None else writer.flat.read
                    routes = self.routes.setdefault(writer, {})
                table = value.get("tbname")
                if type(table) is not str:
                    raise UnreadableError("it names no table")
                found = routes.get(table, UNKNOWN)
                if found is UNKNOWN:
                    found = routes[table] = self.route(topic, writer, table)
                route = found
                if route is None:
                    continue
                if not is_named and route.plan.constants and route.plan.layout.is_foreign(value):
                    self.foreign += 1
                    continue
                if self.delete is not None and value.get("_op") == "delete":
                    self.delete(route.plan.layout, table, value, message, origin)
                    continue
                if origin is not self.last_origin:
                    self.note(origin, message)
                self.add_row(route, message, value, text)
            except UnreadableError as error:
                self.refuse(message, origin, error)

    cdef note(self, origin, message):
        self.last_origin = origin
        if origin.is_live:
            produced_ms = message.timestamp()[1]
            self.first_produced_ms = min(produced_ms, self.first_produced_ms or produced_ms)

    cdef add_row(self, Route route, message, dict value, bytes origin):
        cdef Plan plan = route.plan
        cdef list faults = None, row = plan.convert.apply([value.get(name) for name in plan.fields])
        cdef int64_t ticks
        if not row or type(row[0]) is not int:
            raise UnreadableError("it has no timestamp")
        try:
            ticks = row[0]
        except OverflowError:
            raise UnreadableError("it has no timestamp") from None
        if not self.first <= ticks <= self.last:
            return
        self.records += 1
        key = message.key()
        if not (plan.is_plain_key(key, route.table_key) and plan.has_constants(value)):
            faults = plan.layout.faults(key, value, row)
        shape = plan.shape(value.get("_unset"))
        self.ledger.add(RECORD, route.table_id, ticks, row, shape, faults, message.offset(), origin)
