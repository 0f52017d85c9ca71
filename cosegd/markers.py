"""The files that mark a folder as our own output, so that it is never taken for input."""

INDEX_FILE = "cosegd.sqlite"
EXPORT_LIST = "cosegd-export.jsonl"
