"""Several files as one source, where no shell expands it: `train-{000..146}.tar`, `*.parquet`."""

import os
import re
from fnmatch import fnmatchcase

from cosegd.errors import UsageError
from cosegd.sources import locations
from cosegd.sources.folders import folder_at
from cosegd.sources.names import is_archive, is_parquet

_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")
_MOST_FILES = 100_000


def is_pattern(location: str) -> bool:
    name = locations.name_of(location)
    has_marks = "*" in name or _RANGE.search(name) is not None
    return has_marks and (is_archive(name) or is_parquet(name)) and not os.path.exists(location)


def expand(location: str) -> dict[str, str]:
    """The files' locations by name. A range needs no listing of the folder."""
    folder, pattern = locations.parent(location), locations.name_of(location)
    if numbers := _RANGE.search(pattern):
        wanted = range(int(numbers[1]), int(numbers[2]) + 1)
        if len(wanted) > _MOST_FILES:
            raise UsageError(f"{location} names more than {_MOST_FILES:,} files")
        names = [pattern.replace(numbers[0], str(n).zfill(len(numbers[1]))) for n in wanted]
        files = {name: locations.join(folder, name) for name in names}
    else:
        listed = folder_at(folder).scan().files
        files = {name: listed[name] for name in sorted(listed) if fnmatchcase(name, pattern)}
    if not files:
        raise UsageError(f"no file matches {location}")
    return files
