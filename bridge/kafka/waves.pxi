# Arranges a transaction's records for librdkafka, which still chooses each one's partition.
# - It walks a partition's records several times. That is far quicker if they were allocated in a row.
# - It sends one batch of a partition at a time, and spins while more are waiting. So a wave has one of each.

cdef enum:
    # A little more than Kafka's framing of a record, and of a batch.
    RECORD_FRAME = 24
    BATCH_FRAME = 1024


cdef int sort_by_slot(Entry* entries, const vector[size_t]& slots, size_t slot_count) except -1 nogil:
    """A stable counting sort."""
    cdef vector[Entry] copy
    cdef vector[size_t] places
    cdef size_t i
    copy.assign(entries, entries + slots.size())
    places.resize(slot_count + 1)
    for i in range(slots.size()):
        places[slots[i] + 1] += 1
    for i in range(slot_count):
        places[i + 1] += places[i]
    for i in range(slots.size()):
        entries[places[slots[i]]] = copy[i]
        places[slots[i]] += 1
    return 0


@cython.final
cdef class Waves:
    cdef int64_t batch_bytes, max_records, max_bytes
    # A slot stands for a partition.
    cdef dict first_slots
    # Of the present wave: each slot's bytes, and the sums.
    cdef vector[int64_t] loads
    cdef int64_t records, size

    def __cinit__(self, int64_t batch_bytes, int64_t max_records, int64_t max_bytes):
        self.batch_bytes, self.max_records, self.max_bytes = batch_bytes - BATCH_FRAME, max_records, max_bytes
        self.first_slots = {}

    def arrange(self, Records records not None, partition_counts, int64_t header_bytes):
        cdef vector[size_t] firsts, slots, ends
        cdef vector[int32_t] counts
        cdef Entry* entries = records.entries.data()
        cdef Entry entry
        cdef size_t i, slot
        cdef int64_t size
        for topic, count in zip(records.topics, partition_counts, strict=True):
            count = max(count, 1) if bound and not records.keyless else 1
            if (topic, count) not in self.first_slots:
                self.first_slots[topic, count] = self.loads.size()
                self.loads.resize(self.loads.size() + count)
            firsts.push_back(self.first_slots[topic, count])
            counts.push_back(count)
        with nogil:
            for i in range(records.entries.size()):
                entry = entries[i]
                slot = firsts[entry.topic]
                if counts[entry.topic] > 1:
                    slot += api.partition_of(
                        NULL, records.out.data + entry.start, entry.key_size, counts[entry.topic], NULL, NULL
                    )
                size = RECORD_FRAME + header_bytes + entry.key_size + entry.value_size
                if self.is_full(slot, size):
                    sort_by_slot(entries + i - slots.size(), slots, self.loads.size())
                    slots.clear()
                    ends.push_back(i)
                    self.loads.assign(self.loads.size(), 0)
                    self.records = self.size = 0
                slots.push_back(slot)
                self.loads[slot] += size
                self.size += size
                self.records += 1
            ends.push_back(records.entries.size())
            sort_by_slot(entries + ends.back() - slots.size(), slots, self.loads.size())
        return ends

    cdef bint is_full(self, size_t slot, int64_t size) noexcept nogil:
        return self.records and (
            self.loads[slot] + size > self.batch_bytes
            or self.size + size > self.max_bytes
            or self.records >= self.max_records
        )
