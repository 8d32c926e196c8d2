"""Downloads the Java services ahead of time, so that a slow network counts against no test's time-out."""

import sys

from bridge.devstack.kafka import Kafka
from bridge.devstack.maven import jars
from bridge.devstack.process import ServiceError
from testbed.maven import JAVA_AVRO
from testbed.registry import Registry

if __name__ == "__main__":
    try:
        Kafka().fetch()
        Registry().fetch()
        jars(JAVA_AVRO)
    except ServiceError as error:
        sys.exit(str(error))
