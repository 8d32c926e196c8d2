# Asks the processor to load rows before they are encoded. A block is stored by column, so a wide row lies in
# more places than the processor predicts by itself, and encoding would mostly wait for memory.

cdef extern from *:
    """
    // GCC drops a loop that does nothing but prefetch.
    static inline void prefetch(const void* at) { __builtin_prefetch(at); __asm__ volatile(""); }
    """
    void prefetch(const void*) nogil

cdef enum:
    FOLLOWED_COLUMNS = 8
    STRETCH_BYTES = 1 << 17
    CACHE_LINE = 64


cdef inline void prefetch_span(const uint8_t* at, const uint8_t* end) noexcept nogil:
    while at < end:
        prefetch(at)
        at += CACHE_LINE


cdef int64_t prefetch_rows(const Block* block, const Vector* columns, int64_t first) noexcept nogil:
    """Asks for a stretch of rows that fits the cache, and returns the row after it."""
    cdef int64_t i, end = block.first + block.count
    cdef const Vector* column
    if block.columns <= FOLLOWED_COLUMNS or block.count == 1:
        return end
    end = min(end, first + 8 + <int64_t>STRETCH_BYTES * block.rows // i32(block.data + 4))
    for i in range(block.columns):
        column = &columns[i]
        prefetch_span(column.index + index_size(column.width, first), column.index + index_size(column.width, end))
        # For texts this is a guess.
        prefetch_span(column.data + column.size * first // block.rows, column.data + column.size * end // block.rows)
    return end
