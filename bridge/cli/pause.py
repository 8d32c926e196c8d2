"""`tmq-bridge pause` and `resume`."""

import time

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, MappingName
from bridge.cli.opening import open_target
from bridge.cli.output import say


def pause(mapping: MappingName, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Pause a mapping, for all replicas and through restarts."""
    from bridge.operations import pausing

    target = open_target(config, mapping)
    paused = pausing.pause(target)
    say(f"{mapping} is paused.")
    say(pausing.advice(target, paused, time.time()))


def resume(mapping: MappingName, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Resume a paused mapping, or try a stopped one again."""
    from bridge.operations import pausing

    if pausing.resume(open_target(config, mapping)):
        say(f"{mapping} is resumed. `tmq-bridge status` shows whether it runs.")
    else:
        say(f"{mapping} has not started yet, so there is nothing to resume. See `tmq-bridge check`.")
