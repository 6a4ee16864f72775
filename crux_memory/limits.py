"""The limits that hold on every way in."""

CONTENT_BYTES = 1 << 20
METADATA_BYTES = 64 << 10
JSON_DEPTH = 32
NAME_CHARACTERS = 512  # an id, namespace, thread, tag, speaker or subject
NAMES_PER_ENTRY = 10_000  # tags, or sources
STEPS = 10_000  # in one task
IMPORT_BYTES = 2 << 30  # a file, or what is read from a zip
IMPORT_RECORD_CHARACTERS = 32_000_000  # one conversation, or one line
