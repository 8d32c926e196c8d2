"""Nothing connects with these."""

LEAST = "name: a\nmappings:\n  - tmq_topic: t\n"

CLEAN = """\
name: plant-a
tdengine:
  url: ws://127.0.0.1:6041
  user: bridge
  password: "0755"
kafka:
  bootstrap_servers: 127.0.0.1:9092,127.0.0.1:9093
  create_topics: false
redis:
  url: redis://127.0.0.1:6379
mappings:
  - tmq_topic: meters
    start: latest
    fields: {site: Zürich 😀}
"""


def mapping(keys):
    return f"name: a\nmappings:\n  - {{tmq_topic: t, {keys}}}\n"
