# cython: cdivision=True
"""Runs plans over blocks, with no I/O and no Python object per value. `encode.pyi` has the contracts."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.ref cimport PyObject
from libc.math cimport fabs, isfinite, isinf, isnan
from libc.stdint cimport INT64_MAX, INT64_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi, free, realloc
from libc.string cimport memchr, memcpy, strchr, strlen
from libc.time cimport gmtime_r, time_t, tm
from libcpp.string cimport string
from libcpp.vector cimport vector

from bridge.blocks.scan cimport *
from bridge.output.records cimport Buffer, Entry, Records

from bridge.blocks.columns import DamagedError
from bridge.records.steps import Fault

# These must have the same values as the enums in steps.py.
cdef enum:
    COLUMN, TAG, TABLE, LITERAL, UNSET, FIELDS_BEGIN, FIELDS_END
cdef enum:
    AVRO, PLAIN, JSON, JSON_NUMBERS, CONNECT, TDENGINE_JSON
    INFLUX_TAG, INFLUX_UNFIT_TAG, INFLUX_FIELD, TDENGINE_TAG, TDENGINE_UNFIT_TAG, TDENGINE_FIELD
cdef enum:
    FINE, NOT_TEXT, MISSING, TOO_LARGE, NOT_FINITE, TIME_TOO_FINE, TIME_OUT_OF_RANGE

cdef enum:
    # The most bytes that a value of fixed width takes in any format.
    MAX_FIXED = 80
    # The most bytes that one byte of text takes once it is escaped.
    MAX_ESCAPE = 6
    # The most bytes that are reserved in advance, on a guess from the first record's size.
    MAX_GUESS = 8 << 20

cdef struct Op:
    int origin
    int index
    int type
    int scale
    bint nullable
    Cell literal
    PyObject* to_utf8
    int spelling
    int shift
    bint truncates
    int quick

cdef struct Code:
    const Op* ops
    size_t count
    size_t quick_room

cdef struct Listed:
    Cell name
    int column

cdef struct Route:
    Code key
    Code value
    size_t columns
    const vector[Listed]* listed
    int64_t max_bytes
    int time_column
    int precision
    int64_t max_age_ms
    int64_t max_lead_ms

cdef struct Row:
    const Vector* columns
    int64_t number
    bint packed_json
    Cell table
    const uint8_t* tags
    Cell unset

cdef struct Task:
    const Route* route
    const vector[int]* places
    const uint8_t* tags
    int topic

cdef struct Bad:
    size_t block
    int64_t row
    int fault
    int64_t detail

include "buffer.pxi"
include "values.pxi"
include "avro.pxi"
include "json.pxi"
include "line.pxi"
include "prefetch.pxi"
include "quick.pxi"


@cython.final
@cython.no_gc
cdef class Table:
    cdef readonly object family
    cdef bytes tags
    cdef int count

    def __cinit__(self, family, list tags not None):
        # A plant can have 100,000 tables, so all tags share one bytes object to save memory. It holds each
        # tag's start and size, and then the values.
        cdef vector[int32_t] index
        cdef int32_t at = 8 * len(tags)
        for tag in tags:
            index.push_back(at)
            index.push_back(-1 if tag is None else len(tag))
            at += max(index.back(), 0)
        self.family, self.count = family, len(tags)
        self.tags = b"".join([PyBytes_FromStringAndSize(<char*>index.data(), 8 * len(tags)), *filter(None, tags)])

    def cells(self):
        cdef Cell cell
        cells = []
        for i in range(self.count):
            cell = tag_cell(self.tags, i)
            cells.append(None if cell.data == NULL else cell.data[:cell.size])
        return cells


cdef inline Cell tag_cell(const uint8_t* tags, int index) noexcept nogil:
    cdef Cell cell
    cell.size = i32(tags + 8 * index + 4)
    cell.data = tags + i32(tags + 8 * index)
    if cell.size < 0:
        cell.data = NULL
    return cell


@cython.final
cdef class Plan:
    cdef readonly object recipe
    cdef vector[Op] key_ops, value_ops
    cdef vector[Listed] listed
    cdef Route route
    cdef int tag_count

    def __cinit__(self, recipe):
        # The ops point into the recipe's literals and functions, so the plan must keep the recipe alive.
        self.recipe = recipe
        self.route.value = self.compile(recipe.value, &self.value_ops)
        self.route.key = self.compile(recipe.key, &self.key_ops)
        self.route.columns, self.route.listed = len(recipe.layout.columns), &self.listed
        self.route.max_bytes = min(recipe.max_bytes, 2**31 - 1)
        self.route.time_column = -1 if recipe.time_column is None else recipe.time_column
        self.route.precision = recipe.layout.precision
        self.route.max_age_ms, self.route.max_lead_ms = recipe.max_age_ms, recipe.max_lead_ms

    cdef Code compile(self, program, vector[Op]* ops) except *:
        cdef Op op
        cdef bytes literal, name
        cdef size_t room = 1
        cdef bint is_avro = any([step.spelling == AVRO for step in program])
        for step in program:
            literal = step.literal
            op = Op(
                step.origin, step.index, step.type, step.scale, step.nullable, Cell(literal, len(literal)), NULL,
                step.spelling, step.shift, step.truncates, SLOW,
            )
            if op.shift and not (op.type in (T_TIMESTAMP, T_BIGINT) and -2 <= op.shift <= 2):
                raise ValueError("a step changes the unit of something that is no timestamp")
            if step.to_utf8 is not None:
                op.to_utf8 = <PyObject*>step.to_utf8
            if op.origin == COLUMN and width_of(self.recipe.layout.columns[op.index].type) != width_of(op.type):
                raise ValueError("a step reads a column as a type of another width")
            if op.index < 0 or not 0 <= op.scale <= 38:
                raise DamagedError("a decimal's scale is impossible")
            if op.origin == TAG:
                self.tag_count = max(self.tag_count, op.index + 1)
            for name, column in step.listed:
                if column is not None and not 0 <= column < len(self.recipe.layout.columns):
                    raise ValueError("`_unset` lists a column that the layout lacks")
                self.listed.push_back(Listed(Cell(name, len(name)), -1 if column is None else column))
            if is_avro:
                op.quick = quick_kind(&op)
                room += quick_room(&op)
            ops.push_back(op)
        return Code(ops.data(), ops.size(), room)


@cython.final
@cython.no_gc
cdef class Fitted:
    cdef readonly Plan plan
    cdef object layout
    cdef vector[int] places

    def __cinit__(self, Plan plan not None, layout, places):
        planned = plan.recipe.layout.columns
        self.plan, self.layout, self.places = plan, layout, places
        for column, place in zip(layout.columns, places, strict=True):
            if place < 0 or planned[place].type is not column.type:
                raise ValueError("a plan reads a column as another type")


cdef int call_to_utf8(const Op* op, Cell* cell, Buffer* scratch) except -1 with gil:
    cdef bytes text
    try:
        text = (<object>op.to_utf8)(cell.data[:cell.size])
    except UnicodeError:
        return NOT_TEXT
    if text is None:
        cell.data = NULL
    else:
        reserve(scratch, len(text) + 1)
        put_bytes(scratch, <const char*>text, len(text))
        cell.data, cell.size = scratch.data, scratch.size
    return FINE


cdef inline int make_utf8(const Op* op, Cell* cell, Buffer* scratch) except -1 nogil:
    cdef uint8_t* end
    scratch.size = 0
    if op.to_utf8 != NULL:
        return call_to_utf8(op, cell, scratch)
    if op.type != T_NCHAR:
        return FINE if is_utf8(cell[0]) else NOT_TEXT
    reserve(scratch, cell.size + 1)
    end = write_utf32_as_utf8(scratch.data, cell[0])
    if end == NULL:
        return NOT_TEXT
    cell.data, cell.size = scratch.data, end - scratch.data
    return FINE


cdef inline bint needs_finite(int spelling) noexcept nogil:
    return spelling == CONNECT or spelling >= INFLUX_TAG


cdef int put_value(const Op* op, const Row* row, Buffer* out, Buffer* scratch) except -1 nogil:
    cdef Cell cell
    cdef int64_t ticks
    cdef int fault, spelling = op.spelling
    if op.origin == LITERAL:
        reserve(out, op.literal.size + 1)
        put_bytes(out, op.literal.data, op.literal.size)
        return FINE
    if op.origin == TAG:
        cell = tag_cell(row.tags, op.index)
    elif op.origin == TABLE:
        cell = row.table
    elif op.origin == UNSET:
        cell = row.unset
    elif not read_cell(&row.columns[op.index], row.number, row.packed_json, &cell):
        with gil:
            raise DamagedError("a value leaves its column")
    if cell.data != NULL and is_text(op.type) and make_utf8(op, &cell, scratch) != FINE:
        return NOT_TEXT
    if cell.data == NULL:
        if not op.nullable:
            return MISSING
        reserve(out, 4)
        if spelling == AVRO:
            put(out, 0)
        elif JSON <= spelling <= TDENGINE_JSON:
            put_bytes(out, b"null", 4)
        return FINE
    if op.shift:
        ticks = integer(op.type, cell.data)
        fault = shift_time(&ticks, op.shift, op.truncates)
        if fault != FINE:
            return fault
        cell.data = <const uint8_t*>&ticks
    if op.type in (T_FLOAT, T_DOUBLE) and needs_finite(spelling) and not isfinite(real(op.type, cell.data)):
        return NOT_FINITE
    if spelling == AVRO:
        reserve(out, MAX_FIXED + cell.size)
        if op.nullable:
            put(out, 2)
        put_avro(out, op.type, cell)
    elif spelling == PLAIN:
        reserve(out, cell.size + 1)
        put_bytes(out, cell.data, cell.size)
    elif spelling <= TDENGINE_JSON:
        reserve(out, MAX_FIXED + MAX_ESCAPE * cell.size)
        put_json(out, spelling, op.type, op.scale, cell)
    else:
        reserve(out, MAX_FIXED + op.literal.size + MAX_ESCAPE * cell.size)
        put_line_pair(out, op, cell)
    return FINE


cdef int run(const Code* code, const Row* row, Buffer* out, Buffer* scratch, int64_t* failed) except -1 nogil:
    cdef const Op* op = code.ops
    cdef const Op* last = code.ops + code.count
    cdef size_t fields_at = out.size
    cdef int fault = FINE
    while op != last:
        if op.quick != SLOW:
            reserve(out, code.quick_room)
            op = put_quick(op, last, row, out)
            if op == last:
                break
        if op.origin < FIELDS_BEGIN:
            fault = put_value(op, row, out, scratch)
        elif op.origin == FIELDS_BEGIN:
            fields_at = out.size
        elif fields_at < out.size:
            # Each field was written after a comma, and the first one follows a space.
            out.data[fields_at] = b" "
        else:
            reserve(out, op.literal.size)
            put_bytes(out, op.literal.data, op.literal.size)
        if fault != FINE:
            failed[0] = op - code.ops
            return fault
        op += 1
    return FINE


cdef inline int64_t row_time_ms(const Route* route, const Row* row, int64_t now_ms) noexcept nogil:
    """The row's time, or 0 if the broker would refuse it. librdkafka takes 0 to mean the present time."""
    cdef Cell cell
    cdef int64_t ms
    if route.time_column < 0:
        return 0
    read_cell(&row.columns[route.time_column], row.number, False, &cell)
    if cell.data == NULL:
        return 0
    ms = integer(T_TIMESTAMP, cell.data) // ticks_per_ms(route.precision)
    return ms if ms > 0 and now_ms - ms <= route.max_age_ms and ms - now_ms <= route.max_lead_ms else 0


cdef Cell unset_text(const Route* route, const Vector* columns, string* text) noexcept nogil:
    """It lasts until `text` is used again."""
    cdef const Listed* field
    cdef size_t i
    text.clear()
    for i in range(route.listed.size()):
        field = &route.listed[0][i]
        if field.column < 0 or columns[field.column].index == NULL:
            text.append(<const char*>field.name.data, field.name.size)
            text.push_back(b",")
    return Cell(<const uint8_t*>text.data(), text.size() - 1) if text.size() else Cell(NULL, 0)


@cython.final
cdef class Encoded(Records):
    cdef readonly list bad_rows


cdef int fill(
    Records records, Scan scan, const Task* tasks, int64_t now_ms, Buffer* scratch, vector[Bad]* bad
) except -1 nogil:
    cdef vector[Vector] written, columns
    cdef const vector[int]* places = NULL
    cdef string unset
    cdef const Route* route
    cdef Buffer* out = &records.out
    cdef Row row
    cdef Entry entry
    cdef size_t block, key_end, i
    cdef int64_t number, fetched, detail = 0
    cdef int fault
    row.packed_json = scan.packed_json
    for block in range(scan.blocks.size()):
        route = tasks[block].route
        if route == NULL:
            continue
        written.resize(scan.blocks[block].columns)
        locate(&scan.blocks[block], written.data())
        if tasks[block].places != places:
            # A column of no width reads as NULL, which is what those that the block lacks must do.
            columns.assign(route.columns, Vector(NULL, NULL, 0, T_NULL, 0))
        for i in range(tasks[block].places.size()):
            columns[tasks[block].places[0][i]] = written[i]
        if tasks[block].places != places:
            places, row.unset = tasks[block].places, unset_text(route, columns.data(), &unset)
        row.columns, row.table, row.tags = columns.data(), scan.blocks[block].table, tasks[block].tags
        entry.topic, fetched = tasks[block].topic, 0
        for number in range(scan.blocks[block].count):
            row.number, entry.start = scan.blocks[block].first + number, out.size
            if row.number >= fetched:
                fetched = prefetch_rows(&scan.blocks[block], written.data(), row.number)
            fault = run(&route.key, &row, out, scratch, &detail)
            key_end = out.size
            if fault == FINE:
                fault = run(&route.value, &row, out, scratch, &detail)
                detail += route.key.count
            if fault == FINE and <int64_t>(out.size - entry.start) > route.max_bytes:
                fault, detail = TOO_LARGE, out.size - entry.start
            if fault != FINE:
                bad.push_back(Bad(block, number, fault, detail))
                out.size = entry.start
                continue
            entry.key_size = <int32_t>(key_end - entry.start) if route.key.count else -1
            entry.value_size = out.size - key_end
            entry.timestamp = row_time_ms(route, &row, now_ms)
            records.entries.push_back(entry)
            if records.entries.size() == 1:
                # Guess the whole size from the first record. Growing step by step would copy the buffer often.
                reserve(out, min(out.size * scan.rows * 9 // 8, <size_t>MAX_GUESS) + route.value.quick_room)
    return 0


def pairs(Scan scan not None, list tables not None):
    cdef Table table
    cdef size_t i
    cdef int layout = -1
    cdef dict found = {}
    family = None
    if <size_t>len(tables) != scan.blocks.size():
        raise ValueError("one table is needed for each block")
    for i in range(scan.blocks.size()):
        table = <Table?>tables[i]
        if table.family is not family or scan.blocks[i].layout != layout:
            family, layout = table.family, scan.blocks[i].layout
            found[family, scan.layouts[layout]] = None
    return list(found)


def encode(Scan scan not None, list tables not None, dict plans not None, int64_t now_ms):
    cdef Encoded records = Encoded()
    cdef vector[Task] tasks = vector[Task](scan.blocks.size())
    cdef vector[Bad] bad
    cdef Buffer scratch = Buffer(NULL, 0, 0)
    cdef Table table
    cdef Fitted fitted = None
    cdef Plan plan = None
    cdef size_t i
    cdef int layout = -1, topic = 0
    cdef dict topics = {}
    family = None
    if <size_t>len(tables) != scan.blocks.size():
        raise ValueError("one table is needed for each block")
    for i in range(scan.blocks.size()):
        table = <Table?>tables[i]
        if table.family is not family or scan.blocks[i].layout != layout:
            family, layout = table.family, scan.blocks[i].layout
            fitted = plans[family, scan.layouts[layout]]
            plan = None if fitted is None else fitted.plan
            if plan is not None:
                if fitted.layout is not scan.layouts[layout]:
                    raise ValueError("a plan is for another layout")
                topic = topics.setdefault(plan.recipe.topic, len(topics))
                records.keyless |= not plan.route.key.count
        if plan is not None:
            if table.count < plan.tag_count:
                raise ValueError("a plan reads a tag that its table lacks")
            tasks[i] = Task(&plan.route, &fitted.places, table.tags, topic)
    records.topics = list(topics)
    records.entries.reserve(scan.rows)
    try:
        with nogil:
            fill(records, scan, tasks.data(), now_ms, &scratch, &bad)
    finally:
        free(scratch.data)
    records.bad_rows = [(bad[i].block, bad[i].row, Fault(bad[i].fault), bad[i].detail) for i in range(bad.size())]
    return records
