"""Print the 2012 paper's Tables 1 and 2 beside our recipes and a centred box.

    python -m benchmarks.paper_tables DATA [--pairs 100]

DATA holds msrc/{images,masks}/<class>/ and imagenet/{images,boxes}/<wnid>/. All figures are
Jaccard overlaps. A * marks the paper's scoring: the better of a mask and its complement.
"""

import argparse
from collections.abc import Callable, Iterable
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from cosegd.evaluation.metrics import jaccard
from cosegd.evaluation.truth.boxes import read_xml
from cosegd.evaluation.truth.masks import read_mask
from cosegd.image.decoding import decode
from cosegd.methods.common.grouping import balanced_groups
from cosegd.methods.kim2012.classic import Classic
from cosegd.methods.kim2012.paper import Paper
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Guidance, Member
from cosegd.store.keys import content_hash

BOX_SIDE = 2 / 3  # of the image's
# The paper's own figures, multi image and single image.
TABLE_1 = {
    "bike": (42.1, 39.5),
    "bird": (32.8, 29.5),
    "car": (54.4, 49.5),
    "cat": (44.6, 40.3),
    "chair": (42.9, 41.0),
    "cow": (52.3, 50.8),
    "dog": (42.1, 38.9),
    "face": (37.6, 35.5),
    "flower": (58.9, 53.7),
    "plane": (32.7, 29.5),
    "sheep": (62.1, 59.1),
    "sign": (53.3, 60.1),
    "tree": (61.2, 58.5),
}
TABLE_2_MEANS = 47.7, 41.9

TruthOf = Callable[[Path, tuple[int, int]], np.ndarray]


def true_mask(image: Path, shape: tuple[int, int]) -> np.ndarray:
    label = image.parent.name
    return read_mask(image.parents[2] / "masks" / label / f"{image.stem}.png", label).inside


def true_boxes(image: Path, shape: tuple[int, int]) -> np.ndarray:
    """Section 4.2 takes all that lies in a box for the object."""
    label, inside = image.parent.name, np.zeros(shape, bool)
    annotation = read_xml(image.parents[2] / "boxes" / label / f"{image.stem}.xml")
    for x0, y0, x1, y1 in annotation.boxes(label, shape[1], shape[0]):
        inside[round(y0) : round(y1), round(x0) : round(x1)] = True
    return inside


def centred_box(shape: tuple[int, ...]) -> np.ndarray:
    box = np.zeros(shape, bool)
    top, left = (round(side * (1 - BOX_SIDE) / 2) for side in shape)
    box[top : shape[0] - top, left : shape[1] - left] = True
    return box


def class_row(folder: Path, truth_of: TruthOf, pair_count: int) -> dict[tuple[str, str], float]:
    """Images are described, fitted and grouped as a job does it, once for all the columns."""
    paper, members, truths = Paper(), [], []
    for key, file in sorted((content_hash(file.read_bytes()), file) for file in folder.iterdir()):
        picture = decode(file.read_bytes(), paper.read_side)
        members.append(Member(key, paper.describe(picture), lambda kept=picture: kept))
        truths.append(truth_of(file, picture.shape))
    model = paper.fit(
        {each.key: each.description for each in members[: paper.fit_sample]}, Guidance()
    )
    vectors = np.array([paper.summarise(each.description, model) for each in members])
    singles, groups = balanced_groups(vectors, 1), balanced_groups(vectors, paper.group_size)
    pairs = np.random.default_rng(0).permutation(list(combinations(range(len(members)), 2)))

    def overlaps(recipe: Recipe, sets: Iterable[np.ndarray]) -> np.ndarray:
        """With the paper's scoring, and as exported."""
        found = []
        for rows in sets:
            outcomes = recipe.solve([members[row] for row in rows], model)
            for row, outcome in zip(rows, outcomes, strict=True):
                own = jaccard(outcome.maps["mask"], truths[row])
                found.append((max(own, jaccard(~outcome.maps["mask"], truths[row])), own))
        return 100 * np.mean(found, axis=0)

    multi = {"pairs*": pairs[:pair_count]} if pair_count else {"groups*": groups}
    row = {("box", ""): 100 * np.mean([jaccard(centred_box(t.shape), t) for t in truths])}
    if folder.name in TABLE_1:
        row["printed", "pairs*"], row["printed", "single*"] = TABLE_1[folder.name]
    for name, recipe in (("literal", Paper(literal=True)), ("paper", paper)):
        for column, sets in {**multi, "single*": singles}.items():
            row[name, column] = overlaps(recipe, sets)[0]
    row["paper", "groups*"], row["paper", "groups"] = overlaps(paper, groups)
    for column, sets in (("single", singles), ("groups", groups)):
        row["classic", column] = overlaps(Classic(), sets)[1]
    return row


def print_table(images: Path, truth_of: TruthOf, pair_count: int) -> None:
    rows = {each.name: class_row(each, truth_of, pair_count) for each in sorted(images.iterdir())}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(table.to_string(float_format="{:.1f}".format), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pairs", type=int, default=100)
    arguments = parser.parse_args()
    threadpool_limits(1)
    cv2.setNumThreads(0)
    print("Table 1: MSRC, against masks. A * is the better of a mask and its complement.")
    print_table(arguments.data / "msrc/images", true_mask, arguments.pairs)
    print("\nTable 2: ImageNet, against filled boxes. On six other synsets the paper has")
    print("{} for groups and {} for single images.".format(*TABLE_2_MEANS))
    print_table(arguments.data / "imagenet/images", true_boxes, 0)


if __name__ == "__main__":
    main()
