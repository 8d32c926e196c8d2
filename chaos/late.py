"""The campaign's late requests: each is held back, and let in during a later transaction."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import KafkaException, Producer

from testbed.kafka import Kafka
from testbed.late_requests import Api, KafkaProxy, LateRequest, Request

# Longer than a frozen replica's vgroups stand still.
_PATIENCE_S = 45


class LateRequests:
    """Each of `strikes` returns whether a broker has answered all of its requests. They must not overlap."""

    def __init__(self, kafka: Kafka, proxy: KafkaProxy) -> None:
        self.strikes: dict[str, Callable[[], bool]] = {
            "late commit": lambda: self._deliver(self._hold(Api.END_TXN)),
            "late produce": lambda: self._deliver(self._hold(Api.PRODUCE)),
            "late add partitions": lambda: self._deliver(self._hold(Api.ADD_PARTITIONS_TO_TXN)),
            "late init": self._late_init,
            "late requests of a fenced owner": self._fenced_owner,
        }
        self._kafka = kafka
        self._proxy = proxy
        self._all: list[LateRequest] = []

    def __str__(self) -> str:
        held = [(late.request.api.name, late.released.is_set()) for late in self._all if late.request]
        released = Counter(api for api, is_released in held if is_released)
        kinds = "".join(f", {api} {count}" for api, count in sorted(released.items()))
        return f"Late requests to Kafka: {len(held)} held, {released.total()} released and answered{kinds}"

    def _late_init(self) -> bool:
        # A commit that is sent twice makes its producer ask for a new epoch.
        init = self._hold(Api.INIT_PRODUCER_ID)
        return self._deliver(self._hold(Api.END_TXN), init)

    def _fenced_owner(self) -> bool:
        produce = self._hold(Api.PRODUCE)
        produce.held.wait(_PATIENCE_S)
        if produce.request is None:
            return self._deliver(produce)
        owner = produce.request.transactional_id
        commit = self._hold(Api.END_TXN, owner)
        commit.held.wait(_PATIENCE_S)
        # As a replica does that acquires the vgroup and then dies. It fails if the coordinator is down.
        with suppress(KafkaException):
            own = {"transactional.id": owner, "log_level": 0}
            Producer(self._kafka.admin_properties | own).init_transactions(_PATIENCE_S)
        return self._deliver(produce, commit)

    def _hold(self, api: Api, owner: str | None = None) -> LateRequest:
        def selects(request: Request) -> bool:
            return request.api == api and owner in (None, request.transactional_id)

        self._all.append(late := self._proxy.hold(selects))
        return late

    def _deliver(self, *requests: LateRequest) -> bool:
        held = [late for late in requests if late.held.wait(_PATIENCE_S)]
        for late in held:
            self._proxy.release_in_next_transaction(late)
        released = [late for late in held if late.released.wait(_PATIENCE_S)]
        self._proxy.stop_holding()
        return len(released) == len(requests)
