"""`LOC_val_solution.csv`: the class and boxes of each ImageNet validation image."""

from cosegd.errors import UsageError
from cosegd.sources.names import is_wnid, stem_of_image
from cosegd.sources.tables import Column, read_table

SOLUTION_FILE = "LOC_val_solution.csv"
SOLUTION_COLUMNS = (
    Column(("ImageId",), looks=r"(?!n\d{8}(\s|$))\S+"),
    Column(("PredictionString",), looks=r"n\d{8}(\s.*)?"),
)


def read_classes(data: bytes, name: str) -> dict[str, str]:
    """The wnid of each image, by its case-folded name without extension."""
    classes: dict[str, str] = {}
    for line, (image, boxes) in read_table(data, name, SOLUTION_COLUMNS):
        if not image or not boxes:
            continue
        wnid = boxes.split()[0].lower()
        if not is_wnid(wnid):
            raise UsageError(f"{name}, line {line}: {wnid} is not a wnid such as n01440764")
        if classes.setdefault(stem_of_image(image).casefold(), wnid) != wnid:
            raise UsageError(f"{name}, line {line}: {image} already has another class")
    return classes
