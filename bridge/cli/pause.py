"""`tmq-bridge pause` and `resume`."""

import time

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, MappingName
from bridge.cli.opening import open_editor
from bridge.cli.output import say


def pause(mapping: MappingName = None, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Pause a mapping, for all replicas and through restarts."""
    from bridge.operations.positions import pausing

    editor = open_editor(config, mapping)
    paused = pausing.pause(editor)
    say(f"{editor.name} is paused.")
    say(pausing.advice(editor, paused, time.time()))


def resume(mapping: MappingName = None, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Resume a paused mapping, or try a stopped one again."""
    from bridge.operations.positions import pausing

    if pausing.resume(editor := open_editor(config, mapping)):
        say(f"{editor.name} is resumed. `tmq-bridge status` shows whether it runs.")
    else:
        say(f"{editor.name} has not started yet, so there is nothing to resume. See `tmq-bridge check`.")
