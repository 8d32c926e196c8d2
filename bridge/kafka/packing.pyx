"""Reorders the journal's chunks for compression. `packing.pyi` has the contracts."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

cdef struct Part:
    const uint8_t* at
    const uint8_t* end

cdef struct Run:
    const uint8_t* head
    size_t head_bytes
    size_t entries
    size_t rest_bytes


cdef inline const uint8_t* take(Part* part, size_t size) except NULL:
    if size > <size_t>(part.end - part.at):
        raise ValueError("a chunk of the journal ends too early")
    part.at += size
    return part.at - size


cdef inline int next_run(Part* part, Run* run) except -1:
    """Takes a run's head, whose layout is in records/journal.pxd."""
    cdef const uint8_t* head = take(part, 2)
    cdef const uint8_t* count = take(part, head[1] + 4) + head[1] + 2
    run.head, run.head_bytes, run.entries = head, head[1] + 6, count[0] | count[1] << 8
    run.rest_bytes = 4 + (4 if head[0] & 0x20 else 0) + (4 if head[0] & 0x40 else 0) + (8 if head[0] & 0x80 else 0)
    return 0


def pack(bytes chunk not None):
    cdef Part whole = Part(chunk, <const uint8_t*>chunk + len(chunk))
    cdef string heads, times, rest
    cdef vector[uint64_t] steps
    cdef uint64_t time, before = 0
    cdef uint32_t sizes[2]
    cdef size_t i, byte
    cdef Run run
    rest.reserve(len(chunk))
    while whole.at != whole.end:
        next_run(&whole, &run)
        heads.append(<const char*>run.head, run.head_bytes)
        for i in range(run.entries):
            memcpy(&time, take(&whole, 8), 8)
            steps.push_back((time - before) << 1 ^ <uint64_t>(<int64_t>(time - before) >> 63))
            before = time
            rest.append(<const char*>take(&whole, run.rest_bytes), run.rest_bytes)
    times.resize(8 * steps.size())
    for byte in range(8):
        for i in range(steps.size()):
            times[byte * steps.size() + i] = <char>(steps[i] >> 8 * byte)
    sizes[0], sizes[1] = heads.size(), times.size()
    return b"".join([(<char*>sizes)[:8], <bytes>heads, <bytes>times, <bytes>rest])


def unpack(bytes packed not None):
    cdef Part rest = Part(packed, <const uint8_t*>packed + len(packed))
    cdef Part heads, times
    cdef string chunk
    cdef uint64_t step, time = 0
    cdef uint32_t sizes[2]
    cdef const uint8_t* first_byte
    cdef size_t byte, count, _
    cdef Run run
    memcpy(sizes, take(&rest, 8), 8)
    heads.at = take(&rest, sizes[0])
    heads.end = times.at = take(&rest, sizes[1])
    count = sizes[1] // 8
    times.end = times.at + count
    chunk.reserve(len(packed))
    while heads.at != heads.end:
        next_run(&heads, &run)
        chunk.append(<const char*>run.head, run.head_bytes)
        for _ in range(run.entries):
            first_byte, step = take(&times, 1), 0
            for byte in range(8):
                step |= <uint64_t>first_byte[byte * count] << 8 * byte
            time += step >> 1 ^ (0 - (step & 1))
            chunk.append(<const char*>&time, 8)
            chunk.append(<const char*>take(&rest, run.rest_bytes), run.rest_bytes)
    if chunk.size() != <size_t>len(packed) - 8:
        raise ValueError("a chunk of the journal has bytes that belong to no entry")
    return <bytes>chunk
