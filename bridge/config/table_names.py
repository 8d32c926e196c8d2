"""How a configuration names a table whose name is not UTF-8, as when a writer cut it inside a character.

Patterns see such a name with U+FFFD in place of the bytes that are no character.
"""

import glob
import json


def name_in_patterns(name: bytes) -> str:
    return name.decode(errors="replace")


def exclusion(text: str, key: str = "tables") -> str:
    """The remedy for the table that patterns see as `text`, with YAML that can be pasted."""
    pattern = json.dumps(glob.escape(text), ensure_ascii=False).replace("\ufffd", "\\uFFFD")
    return f"Leave it out by adding {pattern}, with the double quotes, to the mapping's `{key}.exclude`"
