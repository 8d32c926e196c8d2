"""`tmq-bridge check`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, JsonFlag, print_json
from bridge.cli.output import console, say, styled, table

if TYPE_CHECKING:
    from bridge.operations.checks.findings import Finding
    from bridge.operations.checks.requirements import Requirements


def check(
    config: ConfigPath = DEFAULT_CONFIG,
    offline: Annotated[bool, typer.Option("--offline", help="Connect to no service.")] = False,
    requirements: Annotated[
        bool,
        typer.Option(
            "--requirements", help="Print the topics, statements and rights to ask for, and test nothing."
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Test the configuration, then every service and mapping. Each failure names its remedy."""
    from bridge.operations.checks.offline import check_settings
    from bridge.service.config_watch import load_checked

    settings = load_checked(config)
    if requirements:
        from bridge.operations.checks.requirements import requirements as required

        needs = required(settings, offline)
        if as_json:
            print_json(asdict(needs))
        else:
            _print_requirements(needs)
        return
    findings = check_settings(settings)
    if not offline:
        from bridge.operations.checks.online import check_services

        findings += check_services(settings, config)
    passed = all(finding.result != "failed" for finding in findings)
    if as_json:
        shown = settings.model_dump(mode="json")
        print_json({"ok": passed, "findings": list(map(asdict, findings)), "settings": shown})
    else:
        _print_findings(findings)
    raise typer.Exit(0 if passed else 1)


def _print_findings(findings: "list[Finding]") -> None:
    from bridge.operations.wording import plural

    out, subject = console(), None
    for finding in findings:
        if finding.subject != subject:
            say(subject := finding.subject, "bold")
        result = styled(finding.result)
        out.print(
            " ", result, " " * (7 - len(finding.result)) + f"{finding.test}: {finding.text}", soft_wrap=True
        )
    failures, warnings = (sum(f.result == result for f in findings) for result in ("failed", "warning"))
    say(f"\n{failures} failed, {warnings} {plural('warning', warnings)}.")


def _print_requirements(needs: "Requirements") -> None:
    topics = (
        (t.name, t.holds, t.partitions or "any", t.replication_factor or "any", _pairs(t.config))
        for t in needs.topics
    )
    if needs.tdengine_statements or needs.tdengine_grants:
        say("TDengine statements, for an administrator", "bold")
        say("".join(f"{sql};\n" for sql in (*needs.tdengine_statements, *needs.tdengine_grants)))
    say("Kafka topics", "bold")
    console().print(table(("Name", "Holds", ">Partitions", ">Replicas", "Settings"), topics))
    say("\nKafka ACLs", "bold")
    acls = ((acl.resource, acl.name, acl.pattern, ", ".join(acl.operations)) for acl in needs.acls)
    console().print(table(("Resource", "Name", "Pattern", "Operations"), acls))
    say("\nRedis rights, for ACL SETUSER", "bold")
    say(" ".join([*(f"~{key}" for key in needs.redis_keys), *(f"+{name}" for name in needs.redis_commands)]))
    say("\n" + "\n".join(needs.notes))


def _pairs(config: dict[str, str]) -> str:
    return "\n".join(f"{key}={value}" for key, value in config.items())
