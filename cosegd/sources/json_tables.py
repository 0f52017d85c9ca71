"""JSON as a table: a record a line, a list of records, classes by file, or COCO's form."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from cosegd.errors import UsageError
from cosegd.sources.tables import Rows, Table

_Records = Iterator[tuple[int, dict[str, Any]]]
_FIRST_RECORDS = 1000  # these give the columns


def json_table(text: str, name: str) -> Table:
    records: Callable[[], _Records]
    by_line = not name.lower().endswith(".json") or re.match(
        r"\s*\{.*\}\s*\n\s*\{.*\}\s*(\n|$)", text
    )
    if by_line:
        records = partial(_lines, text, name)
    else:
        listed = _records(_parsed(text, name, 1), name)
        records = partial(enumerate, listed, 1)
    first = islice(records(), _FIRST_RECORDS)
    header = list(dict.fromkeys(key for _, record in first for key in record))

    def read(places: Sequence[int]) -> Rows:
        return ((n, tuple([record.get(header[p]) for p in places])) for n, record in records())

    return Table(name, header, read, unit="line" if by_line else "record")


def _parsed(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}, line {line + error.lineno - 1}: not JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{name}, line {line}: its JSON is too deep or too long") from None


def _lines(text: str, name: str) -> _Records:
    for number, line in enumerate(re.finditer(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", text), 1):
        if line[0].strip():
            if not isinstance(record := _parsed(line[0].rstrip(), name, number), dict):
                raise UsageError(f"{name}, line {number}: not a JSON object")
            yield number, record


def _records(value: Any, name: str) -> list[dict[str, Any]]:
    if isinstance(value, dict) and {"images", "annotations", "categories"} <= value.keys():
        try:
            return _from_coco(value)
        except (KeyError, TypeError) as error:
            raise UsageError(f"{name} is not whole as a COCO file: {error!r}") from None
    if isinstance(value, dict):
        lists = [each for each in value.values() if each and _are_records(each)]
        if len(lists) == 1:
            return lists[0]
        return [
            {"id": key, **each} if isinstance(each, dict) else {"id": key, "label": each}
            for key, each in value.items()
        ]
    if not _are_records(value):
        raise UsageError(f"{name} holds no list of objects, each with an image and its class")
    return value


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _from_coco(coco: dict[str, Any]) -> list[dict[str, Any]]:
    """Only which categories an image has: boxes and outlines are not read."""
    names = {category["id"]: category["name"] for category in coco["categories"]}
    labels = defaultdict(list)
    for annotation in coco["annotations"]:
        labels[annotation["image_id"]].append(names[annotation["category_id"]])
    return [{"path": image["file_name"], "label": labels[image["id"]]} for image in coco["images"]]
