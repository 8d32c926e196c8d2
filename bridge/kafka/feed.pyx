"""Hands encoded records to librdkafka through its C API. `feed.pyi` has the contracts.

`Producer.produce` holds the GIL and needs Python objects for each record, which costs much more CPU.

The C API needs the address of the client, which confluent-kafka does not reveal. So this module is also a
librdkafka plug-in: it registers an interceptor, and librdkafka tells that the address when it makes a client.
A second interceptor counts the client's EndTxn requests, which `epochs.py` needs.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

from bridge.output.records cimport Entry, Records

import os

from confluent_kafka import KafkaException, Producer, cimpl

cdef extern from *:
    """
    #include <map>
    #include <mutex>
    #include <utility>

    typedef int (*on_new_t)(void*, const void*, void*, char*, size_t);
    typedef int (*on_sent_t)(void*, int, const char*, int32_t, int16_t, int16_t, int32_t, size_t, void*);
    static int (*add_on_new)(void*, const char*, on_new_t, void*);
    static int (*add_on_sent)(void*, const char*, on_sent_t, void*);
    static thread_local void* made;

    // By client. These are never freed, because librdkafka's threads may outlast a Feed, and even `main`.
    static auto& end_txns = *new std::map<void*, size_t>;
    static auto& end_txns_lock = *new std::mutex;
    static const int16_t END_TXN = 26;

    // librdkafka calls this each time that it has written a whole request, before it reads the reply.
    static int note_request(void* client, int, const char*, int32_t, int16_t api, int16_t, int32_t, size_t, void*) {
        if (api == END_TXN) {
            std::lock_guard locked(end_txns_lock);
            if (auto found = end_txns.find(client); found != end_txns.end()) found->second++;
        }
        return 0;
    }

    static size_t take_end_txns(void* client) {
        std::lock_guard locked(end_txns_lock);
        return std::exchange(end_txns[client], 0);
    }

    static void forget_end_txns(void* client) {
        std::lock_guard locked(end_txns_lock);
        end_txns.erase(client);
    }

    static int note_client(void* client, const void*, void*, char*, size_t) {
        made = client;
        return add_on_sent(client, "tmq-bridge", note_request, NULL);
    }

    extern "C" __attribute__((visibility("default"))) int conf_init(void* conf, void**, char*, size_t) {
        return add_on_new(conf, "tmq-bridge", note_client, NULL);
    }
    """
    ctypedef int (*on_new_t)(void*, const void*, void*, char*, size_t) noexcept
    int (*add_on_new)(void*, const char*, on_new_t, void*) noexcept
    void* add_on_sent
    void* made
    size_t take_end_txns(void* client) except +
    void forget_end_txns(void* client)

# The values are those of rdkafka.h, whose ABI is stable. Repeating them lets the build do without that header.
cdef enum:
    V_END = 0, V_RKT = 2, V_PARTITION = 3, V_VALUE = 4, V_KEY = 5, V_MSGFLAGS = 7, V_TIMESTAMP = 8, V_HEADERS = 10
    F_COPY = 2
    BY_KEY = -1

cdef struct Api:
    int (*producev)(void*, ...) noexcept nogil
    void* (*topic_new)(void*, const char*, void*) noexcept nogil
    void (*topic_destroy)(void*) noexcept nogil
    void* (*headers_new)(size_t) noexcept nogil
    void (*headers_destroy)(void*) noexcept nogil
    int (*header_add)(void*, const char*, Py_ssize_t, const void*, Py_ssize_t) noexcept nogil
    int32_t (*partition_of)(const void*, const void*, size_t, int32_t, void*, void*) noexcept nogil

cdef struct Header:
    const char* name
    Py_ssize_t name_size
    const char* value
    Py_ssize_t value_size

cdef struct Destination:
    void* topic
    int32_t partition

cdef Api api
_PLUG_INS = "plugin.library.paths"


cdef bint find(void* library, const char* name, void* function) noexcept:
    (<void**>function)[0] = dlsym(library, name)
    return (<void**>function)[0] != NULL


cdef str bind():
    """Fills `api`. Returns what stands in the way of using it, or None."""
    # A machine can have several copies of librdkafka. Looking through confluent-kafka's own module finds
    # the functions of the copy that it uses.
    cdef void* library = dlopen(os.fsencode(cimpl.__file__), RTLD_NOW)
    if not (
        library != NULL
        and find(library, b"rd_kafka_conf_interceptor_add_on_new", &add_on_new)
        and find(library, b"rd_kafka_interceptor_add_on_request_sent", &add_on_sent)
        and find(library, b"rd_kafka_producev", &api.producev)
        and find(library, b"rd_kafka_topic_new", &api.topic_new)
        and find(library, b"rd_kafka_topic_destroy", &api.topic_destroy)
        and find(library, b"rd_kafka_headers_new", &api.headers_new)
        and find(library, b"rd_kafka_headers_destroy", &api.headers_destroy)
        and find(library, b"rd_kafka_header_add", &api.header_add)
        and find(library, b"rd_kafka_msg_partitioner_murmur2", &api.partition_of)
    ):
        return "the installed confluent-kafka does not expose librdkafka's C functions"
    # Try the plug-in without making a client: librdkafka applies the properties in order, so an error about
    # the unknown last one means that it has loaded the plug-in.
    said = "it accepts an unknown property"
    try:
        Producer({_PLUG_INS: __file__, "end.of.check": ""})
    except KafkaException as error:
        said = error.args[0].str()
    return None if "end.of.check" in said else f"librdkafka does not load the bridge's plug-in ({said})"


OBSTACLE = bind()
cdef bint bound = OBSTACLE is None

include "send_order.pxi"


cdef bint produce(
    void* client, const Entry* entry, const uint8_t* data, const Destination* destination, const vector[Header]& headers
) noexcept nogil:
    cdef bint keyed = entry.key_size >= 0
    cdef size_t i, key_size = entry.key_size if keyed else 0
    cdef const uint8_t* key = data + entry.start
    cdef void* own = api.headers_new(headers.size()) if headers.size() else NULL
    for i in range(headers.size()):
        api.header_add(own, headers[i].name, headers[i].name_size, headers[i].value, headers[i].value_size)
    if not api.producev(
        client,
        <int>V_RKT, destination.topic,
        <int>V_PARTITION, <int32_t>(BY_KEY if keyed else destination.partition),
        <int>V_MSGFLAGS, <int>F_COPY,
        <int>V_KEY, <const void*>(key if keyed else NULL), key_size,
        <int>V_VALUE, <const void*>(key + key_size), <size_t>entry.value_size,
        <int>V_TIMESTAMP, <int64_t>entry.timestamp,
        <int>V_HEADERS, own,
        <int>V_END,
    ):
        return True
    if own != NULL:
        api.headers_destroy(own)
    return False


# The producer must live until `__dealloc__`, or another client could get its address.
@cython.no_gc_clear
@cython.final
cdef class Feed:
    cdef readonly object producer
    cdef void* client

    def __cinit__(self, make, dict properties not None):
        global made
        made = NULL
        if bound:
            paths = filter(None, [__file__, properties.get(_PLUG_INS)])
            properties = properties | {_PLUG_INS: ";".join(paths)}
        self.producer = make(properties)
        self.client = made
        # The first call begins the count.
        self.take_end_txns()

    def __dealloc__(self):
        forget_end_txns(self.client)

    def take_end_txns(self):
        return take_end_txns(self.client) if self.client != NULL else None

    @property
    def direct(self):
        return self.client != NULL

    def send(self, Records records not None, size_t first, size_t end, headers, partitions):
        cdef vector[Header] shared
        cdef vector[Destination] destinations
        cdef Destination destination
        cdef Entry* entry
        cdef bytes name, value
        if self.client == NULL:
            return first
        # `shared` points into these bytes, so the list must live until the records are produced.
        encoded = [(key.encode(), text.encode() if isinstance(text, str) else text) for key, text in headers]
        for name, value in encoded:
            shared.push_back(Header(name, len(name), NULL, 0))
            if value is not None:
                shared.back().value, shared.back().value_size = value, len(value)
        try:
            for topic, partition in zip(records.topics, partitions, strict=True):
                name, destination.partition = topic.encode(), partition
                destination.topic = api.topic_new(self.client, name, NULL)
                if destination.topic == NULL:
                    return first
                destinations.push_back(destination)
            with nogil:
                while first < min(end, records.entries.size()):
                    entry = &records.entries[first]
                    if not produce(self.client, entry, records.out.data, &destinations[entry.topic], shared):
                        break
                    first += 1
        finally:
            for destination in destinations:
                api.topic_destroy(destination.topic)
        return first
