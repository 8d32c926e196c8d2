"""The transactional sink, the checkpoint log, topics and schema stores."""
