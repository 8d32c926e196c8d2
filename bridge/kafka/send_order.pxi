# Puts a transaction's records in the order that costs librdkafka the least CPU. librdkafka still chooses each
# record's partition itself, so a wrong guess here costs time and does no other harm.
# - librdkafka walks the records of a partition several times. That is far quicker if they lie next to each
#   other in memory, so the records are sorted by partition before they are produced.
# - It sends one batch of a partition at a time, and spins while another is waiting. So the records are divided
#   into waves with at most one batch for each partition, and the sink delivers a wave before it begins the next.

cdef enum:
    # A little more than Kafka's framing of a record, and of a batch.
    RECORD_FRAME = 24
    BATCH_FRAME = 1024

# The batch that a partition is filling: its wave, and its bytes so far.
cdef struct OpenBatch:
    size_t wave
    int64_t size

# What one wave takes of the producer's queue.
cdef struct Load:
    int64_t records
    int64_t size

# Where a topic's partitions begin among the open batches, and in the sort order of a wave.
cdef struct Spread:
    int32_t partitions
    size_t first_batch
    size_t first_rank


cdef int sort_by_rank(vector[Entry]* entries, const vector[size_t]& ranks, vector[size_t]* ends) except -1 nogil:
    """A stable counting sort. `ends` comes with a zero for each rank, and one more."""
    cdef vector[Entry] result
    cdef size_t i
    result.resize(ranks.size())
    for i in range(ranks.size()):
        ends[0][ranks[i] + 1] += 1
    for i in range(1, ends.size()):
        ends[0][i] += ends[0][i - 1]
    for i in range(ranks.size()):
        result[ends[0][ranks[i]]] = entries[0][i]
        ends[0][ranks[i]] += 1
    entries.swap(result)
    return 0


@cython.final
cdef class Waves:
    cdef object partitions_of
    cdef int64_t batch_bytes, max_records, max_bytes
    cdef dict topics
    # One for each partition of a topic, and one more for its records without a key.
    cdef vector[OpenBatch] batches
    cdef vector[Load] loads

    def __cinit__(self, partitions_of, int64_t batch_bytes, int64_t max_records, int64_t max_bytes):
        self.partitions_of, self.topics = partitions_of, {}
        self.batch_bytes, self.max_records, self.max_bytes = batch_bytes - BATCH_FRAME, max_records, max_bytes

    def arrange(self, Records records not None, int64_t header_bytes):
        cdef vector[Spread] spreads
        cdef vector[size_t] ranks, ends
        cdef const Spread* spread
        cdef Entry entry
        cdef int32_t partition
        cdef size_t wave, width = 0
        for topic in records.topics:
            # The count is asked once in a transaction. If it changed midway, a key's later records could
            # get an earlier wave, and overtake its earlier ones.
            if topic not in self.topics:
                count = max(self.partitions_of(topic), 1) if bound else 1
                self.topics[topic] = count, self.batches.size()
                self.batches.resize(self.batches.size() + count + 1)
            count, first_batch = self.topics[topic]
            spreads.push_back(Spread(count, first_batch, width))
            width += count + 1
        with nogil:
            ranks.reserve(records.entries.size())
            for entry in records.entries:
                spread = &spreads[entry.topic]
                partition = spread.partitions if entry.key_size < 0 else 0
                if entry.key_size >= 0 and spread.partitions > 1:
                    partition = api.partition_of(
                        NULL, records.out.data + entry.start, entry.key_size, spread.partitions, NULL, NULL
                    )
                wave = self.place(
                    &self.batches[spread.first_batch + partition],
                    RECORD_FRAME + header_bytes + entry.key_size + entry.value_size,
                )
                ranks.push_back(wave * width + spread.first_rank + partition)
            ends.resize(self.loads.size() * width + 1)
            sort_by_rank(&records.entries, ranks, &ends)
        return [ends[(wave + 1) * width - 1] for wave in range(self.loads.size() if width else 0)]

    cdef size_t place(self, OpenBatch* batch, int64_t size) except? 0xFFFFFFFF nogil:
        cdef Load* load
        while True:
            if batch.wave == self.loads.size():
                self.loads.push_back(Load(0, 0))
            load = &self.loads[batch.wave]
            if (not batch.size or batch.size + size <= self.batch_bytes) and (
                not load.records or (load.records < self.max_records and load.size + size <= self.max_bytes)
            ):
                break
            batch.wave += 1
            batch.size = 0
        batch.size += size
        load.records += 1
        load.size += size
        return batch.wave
