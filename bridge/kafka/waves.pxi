# Arranges a transaction's records for librdkafka, which still chooses each one's partition.
# - It walks a partition's records several times. That is far quicker if they were allocated in a row.
# - It sends one batch of a partition at a time, and spins while more are waiting. So a wave has one of each.

cdef enum:
    # A little more than Kafka's framing of a record, and of a batch.
    RECORD_FRAME = 24
    BATCH_FRAME = 1024

cdef struct Lane:
    size_t wave
    int64_t size  # in that wave

cdef struct Load:
    int64_t records
    int64_t size

cdef struct Spread:
    int32_t partitions
    size_t first_lane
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
    # A lane for each partition of a topic, and one for its records without a key.
    cdef dict topics
    cdef vector[Lane] lanes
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
            # Asked once, so that a key keeps its lane.
            if topic not in self.topics:
                count = max(self.partitions_of(topic), 1) if bound else 1
                self.topics[topic] = count, self.lanes.size()
                self.lanes.resize(self.lanes.size() + count + 1)
            count, first_lane = self.topics[topic]
            spreads.push_back(Spread(count, first_lane, width))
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
                    &self.lanes[spread.first_lane + partition],
                    RECORD_FRAME + header_bytes + entry.key_size + entry.value_size,
                )
                ranks.push_back(wave * width + spread.first_rank + partition)
            ends.resize(self.loads.size() * width + 1)
            sort_by_rank(&records.entries, ranks, &ends)
        return [ends[(wave + 1) * width - 1] for wave in range(self.loads.size() if width else 0)]

    cdef size_t place(self, Lane* lane, int64_t size) except? 0xFFFFFFFF nogil:
        cdef Load* load
        while True:
            if lane.wave == self.loads.size():
                self.loads.push_back(Load(0, 0))
            load = &self.loads[lane.wave]
            if (not lane.size or lane.size + size <= self.batch_bytes) and (
                not load.records or (load.records < self.max_records and load.size + size <= self.max_bytes)
            ):
                break
            lane.wave += 1
            lane.size = 0
        lane.size += size
        load.records += 1
        load.size += size
        return lane.wave
