# Avro for the usual values, in a loop that keeps its place in a register. `run` does whatever this leaves.

cdef enum:
    SLOW, Q_LITERAL, Q_FLOAT, Q_DOUBLE, Q_INT, Q_LONG, Q_NUMBER, Q_VARCHAR, Q_NCHAR

cdef enum:
    # Avro spells a length up to this in one byte.
    SHORT_TEXT = 63


cdef int quick_kind(const Op* op) noexcept:
    if op.origin == LITERAL:
        return Q_LITERAL
    if op.to_utf8 != NULL or op.shift:
        return SLOW
    if op.type == T_VARCHAR:
        return Q_VARCHAR
    if op.type == T_NCHAR:
        return Q_NCHAR
    if op.type == T_FLOAT:
        return Q_FLOAT
    if op.type == T_DOUBLE:
        return Q_DOUBLE
    if op.type == T_INT:
        return Q_INT
    if op.type in (T_BIGINT, T_TIMESTAMP):
        return Q_LONG
    return Q_NUMBER if is_plain_number(op.type) else SLOW


cdef size_t quick_room(const Op* op) noexcept:
    """The most that `put_quick` writes for it, even if it then gives the value up."""
    if op.quick == Q_LITERAL:
        return op.literal.size
    return 2 + 4 * SHORT_TEXT if op.quick in (Q_VARCHAR, Q_NCHAR) else 11


cdef inline uint8_t* write_short_text(uint8_t* at, int kind, Cell cell) noexcept nogil:
    """NULL for a text that is long, or not valid."""
    cdef uint8_t* end = at + 1 + cell.size
    cdef uint8_t seen = 0
    cdef int64_t i
    if cell.size > (SHORT_TEXT if kind == Q_VARCHAR else 4 * SHORT_TEXT):
        return NULL
    if kind == Q_VARCHAR:
        for i in range(cell.size):
            seen |= cell.data[i]
            at[1 + i] = cell.data[i]
        if seen & 0x80 and not is_utf8(cell):
            return NULL
    else:
        end = write_utf32_as_utf8(at + 1, cell)
        if end == NULL or end - at - 1 > SHORT_TEXT:
            return NULL
    at[0] = (end - at - 1) << 1
    return end


cdef const Op* put_quick(const Op* op, const Op* last, const Row* row, Buffer* out) noexcept nogil:
    """Returns the first op that it has not done."""
    cdef uint8_t* at = out.data + out.size
    cdef uint8_t* to
    cdef const Vector* columns = row.columns
    cdef int64_t number = row.number
    cdef Cell cell
    cdef int kind
    while op != last and op.quick != SLOW:
        kind = op.quick
        if op.origin == COLUMN:
            if kind < Q_VARCHAR:
                read_fixed(&columns[op.index], number, &cell)
            elif not read_cell(&columns[op.index], number, row.packed_json, &cell):
                break
        elif op.origin == TAG:
            cell = tag_cell(row.tags, op.index)
        elif op.origin == TABLE:
            cell = row.table
        elif op.origin == UNSET:
            cell = row.unset
        else:
            memcpy(at, op.literal.data, op.literal.size)
            at += op.literal.size
            op += 1
            continue
        to = at + op.nullable
        at[0] = 2
        if cell.data == NULL:
            if not op.nullable:
                break
            at[0] = 0
        elif kind == Q_FLOAT:
            to = write_plain_number(to, T_FLOAT, cell.data)
        elif kind == Q_DOUBLE:
            to = write_plain_number(to, T_DOUBLE, cell.data)
        elif kind == Q_INT:
            to = write_plain_number(to, T_INT, cell.data)
        elif kind == Q_LONG:
            to = write_plain_number(to, T_BIGINT, cell.data)
        elif kind == Q_NUMBER:
            to = write_plain_number(to, op.type, cell.data)
        else:
            to = write_short_text(to, kind, cell)
            if to == NULL:
                break
        at = to
        op += 1
    out.size = at - out.data
    return op
