"""Reads one YAML or JSON file. Every scalar stays text, so a password 0755 is not a number."""

import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from bridge.config.base import ConfigError
from bridge.config.yaml_mistakes import check_misread, check_refused

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 100_000

_TAGS = {
    f"tag:yaml.org,2002:{kind}"
    for kind in ("bool", "float", "int", "map", "merge", "null", "seq", "str", "timestamp", "value")
}


def read_document(path: Path) -> dict[str, Any]:
    text = _read_text(path)
    check_misread(path, text)
    try:
        roots = list(YAML(typ="safe", pure=True).compose_all(_tabs_to_spaces_in_json(text)))
    except MarkedYAMLError as error:
        check_refused(path, text)
        # The parser's own text shows the line, and parts of it in quotes. It may hold a secret.
        problem = re.sub(r"""(alias|handle|character|found) (['"]).*\2""", r"\1 ...", error.problem or "")
        mark = error.problem_mark
        raise ConfigError(
            f"{path}:{mark.line + 1}:{mark.column + 1}: not valid YAML ({problem}). "
            "Indent with spaces, and quote a value that holds punctuation."
        ) from None
    except RecursionError:
        raise ConfigError(f"{path}: nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    except (YAMLError, ValueError, AssertionError):
        raise ConfigError(f"{path}: not YAML text. Remove control characters and directives.") from None
    documents = [value for root in roots if (value := _Builder(path).build(root, 0)) is not None]
    if len(documents) > 1:
        raise ConfigError(
            f"{path}: holds several YAML documents. Put each in a file of its own, in one folder."
        )
    if documents and not isinstance(documents[0], dict):
        raise ConfigError(f"{path}: must hold keys and values, such as `name: plant-a`.")
    return documents[0] if documents else {}


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Give a readable YAML file or folder with -c.") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: larger than 1 MiB. Split its mappings over several files in a folder.")
    try:
        # YAML and JSON mark their encodings alike: by a byte order mark, or by where the zero bytes are.
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise ConfigError(f"{path}: not UTF-8 or UTF-16 text. Save it as UTF-8.") from None


def _tabs_to_spaces_in_json(text: str) -> str:
    try:
        json.loads(text)
    except ValueError:
        return text
    return text.replace("\t", " ")


class _Builder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = 0

    def build(self, node: Node, depth: int) -> Any:
        self._values += 1
        if depth > MAX_DEPTH:
            raise self._error(
                node, f"nested more than {MAX_DEPTH} levels deep, or an alias holds itself. Flatten it"
            )
        if self._values > MAX_VALUES:
            raise self._error(node, f"more than {MAX_VALUES:,} values once aliases are expanded. Use fewer")
        if str(node.tag) not in _TAGS:
            raise self._error(node, "a value that starts with '!' is a YAML tag. Put it in quotes")
        if isinstance(node, ScalarNode):
            return None if str(node.tag).endswith(":null") else self._text(node)
        if isinstance(node, MappingNode):
            return self._mapping(node, depth)
        return [self.build(item, depth + 1) for item in node.value]

    def _text(self, node: Node) -> str:
        # JSON spells a character beyond U+FFFF as two escapes.
        try:
            return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            raise self._error(node, "an escape is half of a character. Write the character itself") from None

    def _mapping(self, node: MappingNode, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be plain text. Quote a value that starts with '{'")
            built = self.build(value, depth + 1)
            if str(key.tag).endswith(":merge"):
                for base in built if isinstance(built, list) else [built]:
                    if not isinstance(base, dict):
                        raise self._error(key, "`<<` needs an alias of keys and values")
                    inherited = base | inherited
            elif (name := self._text(key)) in own:
                raise self._error(key, f"`{name}` is repeated. Keep one")
            else:
                own[name] = built
        return inherited | own

    def _error(self, node: Node, text: str) -> ConfigError:
        return ConfigError(f"{self._path}:{node.start_mark.line + 1}: {text}.")
