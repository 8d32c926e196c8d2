"""A report for people, made from the same document as the one for programs."""

import json
from collections.abc import Iterator
from typing import Any

_SHOWN_TABLES = 10
_RESULTS = {
    "match": "Kafka matches TDengine.",
    "partial": "No difference found, but some rows could not be judged.",
    "different": "Kafka differs from TDengine.",
    "inconclusive": "No match could be shown.",
}


def lines(report: dict[str, Any]) -> Iterator[str]:
    span = "".join(f" {end} {report[end]}" for end in ("from", "to") if report[end]) or " for all time"
    yield f"Mapping {report['mapping']}{span}"
    if repaired := report["repaired"]:
        extra = f", and to delete {repaired['extra']:,}" if repaired.get("extra") else ""
        yield (
            f"The bridge was asked for {repaired['missing']:,} missing and {repaired['different']:,} "
            f"different rows{extra}. Afterwards:"
        )
    yield f"{report['stored_rows']:,} rows in TDengine, {report['records']:,} records in Kafka"
    counts = {name: report[name] for name in ("verified", "missing", "extra", "repeated", "different")}
    optional = {
        "unreadable": report["unreadable"],
        "deleted": report["deleted"],
        "not judged": sum(report["not_judged"].values()),
        "other producers' records": report["foreign_records"],
    }
    for name, count in (counts | {name: count for name, count in optional.items() if count}).items():
        yield f"  {count:>13,}  {name}"
    for finding in report["findings"]:
        yield ""
        yield from _finding(finding)
    if report["unreadable"]:
        yield from ("", "Unreadable records:", *(f"  {example}" for example in report["unreadable_examples"]))
    yield ""
    yield from report["notes"]
    if report["repeated"] or (report["extra"] and not report["changelog"]):
        yield "Extra and repeated records stay in Kafka until its retention removes them."
    yield _RESULTS[report["result"]]
    if report["repair"]:
        extra = ", and deletes the extra ones" if report["changelog"] else ""
        yield f"With --repair, the running bridge sends just the missing and different rows{extra}."
        yield from ("To copy all rows of their times again:", f"  {report['repair']}")


def _finding(finding: dict[str, Any]) -> Iterator[str]:
    title = finding["kind"].capitalize() if finding["judged"] else "Not judged"
    yield f"{title} ({finding['rows']:,}). {finding['meaning']}"
    shown = finding["tables"][:_SHOWN_TABLES]
    for table in shown:
        yield f"  {_plain(table['table'])}: {table['rows']:,} from {table['first']} to {table['last']}"
    if more := finding["table_count"] - len(shown):
        yield f"  and {more:,} more tables"
    for example in finding["examples"]:
        key = "" if example["key"] is None else f", key {_spelled(example['key'])}"
        fields = "; ".join(
            f"{_plain(field['name'])} is {_spelled(field['found'])}, not {_spelled(field['expected'])}"
            for field in example["fields"]
        )
        row = f"{_plain(example['table'])} at {example['time']}{key}"
        yield f"  Example: {row}: {fields}" if fields else f"  Example: {row}"


def _plain(name: str) -> str:
    """Names come from the data, and must not steer the terminal."""
    return name if name.isprintable() else ascii(name)


def _spelled(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)
