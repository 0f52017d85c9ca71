"""The files that mark a folder as our own output, so that it is never taken for input."""

INDEX_FILE = "cosegd.sqlite"
EXPORT_LIST = "cosegd-export.jsonl"
AMONG_IMAGES = "among_images"  # in that list's first line: only the listed files are output
