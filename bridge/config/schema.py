"""The configuration as a JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from bridge.config.settings import Settings


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    schema = Settings.model_json_schema(schema_generator=_Generator)
    # No key is required of a single file: the other files of its folder, or variables, may supply it.
    del schema["required"]
    for section in (schema, *schema["$defs"].values()):
        for key in section["properties"].values():
            if key.get("default", 0) in (None, "") or "$ref" in key:
                key.pop("default", None)
            # Pydantic's own word for a size's bound, which JSON Schema lacks.
            key.pop("ge", None)
            _widen(key)
    # Pydantic cannot describe the validator that wants exactly one source. An empty key counts as unset.
    schema["$defs"]["MappingSettings"]["oneOf"] = [
        {"required": [source], "properties": {source: {"not": {"type": "null"}}}}
        for source in ("database", "tmq_topic")
    ]
    return {"$schema": _Generator.schema_dialect, **schema, "title": "tmq-bridge"}


def _widen(node: Any) -> None:
    """YAML reads a password 1234 or a setting true as a number or a boolean. The bridge takes their text."""
    if not isinstance(node, dict):
        return
    if node.get("type") == "string" and "enum" not in node:
        node["type"] = ["string", "number", "boolean"]
    for child in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
        _widen(child)
