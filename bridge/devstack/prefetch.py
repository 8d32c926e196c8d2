"""Downloads the Java services ahead of time, so that a slow network counts against no test's time-out."""

import sys

from bridge.devstack.kafka import Kafka
from bridge.devstack.process import ServiceError
from bridge.devstack.registry import Registry

if __name__ == "__main__":
    try:
        Kafka().fetch()
        Registry().fetch()
    except ServiceError as error:
        sys.exit(str(error))
