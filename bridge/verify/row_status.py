"""What can be said about a row."""

from enum import Enum


class RowStatus(Enum):
    """A name, in lower case, is part of the JSON report. A value is for people."""

    VERIFIED = "have the same values on both sides"
    DELETED = "were deleted, as an event confirms"

    MISSING = "are in TDengine, and not in Kafka"
    EXTRA = "are in Kafka, and not in TDengine"
    REPEATED = "were mirrored more than once"
    DIFFERENT = "have other values in Kafka"

    IN_FLIGHT = "were on their way, or were written during the comparison"
    DEAD_LETTER = "went to the dead-letter topic"
    MAYBE_DELETED = "hold values only in Kafka: a delete, a drop or the topic's filter may have removed them"
    TAGS_DIFFER = "have other tags in Kafka, which may have been changed since"
    MAYBE_REPEATED = "have identical records, which their writer may have sent twice"
    PAST_KEEP = "are older than the database's KEEP"
    PAST_RETENTION = "are older than what Kafka has retained"
    COMPACTED = "may have been compacted away in Kafka"
    BEFORE_START = "are older than the mapping's `start: latest`"
    SCHEMA_CHANGED = "differ in a column that may have been renamed, or dropped and added again"
    PARTIAL_WRITE = "end in a NULL that may stand for a column that was not written"
    NULL_OMITTED = "hold a NULL in place of an earlier value, which line protocol cannot tell"
    ORDER_UNKNOWN = "have records in several partitions, whose order is unknown"

    @property
    def label(self) -> str:
        return self.name.lower()


DIFFERENCES = (RowStatus.MISSING, RowStatus.EXTRA, RowStatus.REPEATED, RowStatus.DIFFERENT)
REPAIRABLE = (RowStatus.MISSING, RowStatus.DIFFERENT)
OUT_OF_REACH = (RowStatus.PAST_RETENTION, RowStatus.COMPACTED, RowStatus.BEFORE_START)
"""Kafka has no record of such a row, and may never have had one."""
NOT_JUDGED = tuple(o for o in RowStatus if o not in (RowStatus.VERIFIED, RowStatus.DELETED, *DIFFERENCES))
