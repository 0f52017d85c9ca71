"""Score the contour hierarchy's layers on BSDS, beside SLIC with Ward merging.

    python -m benchmarks.paper_hierarchy BSDS

BSDS holds images/<split>/<id>.jpg and groundTruth/<split>/<id>.mat. Both methods work at the
recipes' size, and their layers are enlarged to the image's. "purity" is the share of the pixels
that would be right if each region took its commonest human label.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from skimage.segmentation import slic
from threadpoolctl import threadpool_limits

from cosegd.evaluation import region_metrics as metrics
from cosegd.evaluation.truth.segmentations import read_segmentations
from cosegd.image.decoding import decode
from cosegd.methods.common.hierarchy import Hierarchy, label_means, shared_borders
from cosegd.methods.kim2012.contours import contour_map, to_lab
from cosegd.methods.kim2012.settings import Contours, Merging
from cosegd.methods.kim2012.ultrametric import contour_hierarchy
from cosegd.methods.kim2012.weightless import Weightless
from cosegd.methods.semantic.merging import ward_layers

LAYERS = Merging.layers


def contours(lab: np.ndarray) -> Hierarchy:
    return contour_hierarchy(contour_map(lab, Contours()), Merging())


def slic_with_ward(lab: np.ndarray) -> Hierarchy:
    # scikit-image scales its input to 0..1, so the usual compactness of 15 is scaled too.
    leaves = slic(lab, LAYERS[0], 15 / np.ptp(lab), convert2lab=False, start_label=0)
    colours, areas = label_means(leaves, lab), np.bincount(leaves.ravel())
    return Hierarchy(leaves, ward_layers(colours, areas, shared_borders(leaves), LAYERS[1:]))


def scores(table: np.ndarray) -> dict[str, float]:
    return {
        "pri": metrics.rand_index(table),
        "voi": metrics.variation_of_information(table),
        "covering": metrics.covering(table),
        "purity": table.max(axis=1).sum() / table.sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds", type=Path)
    folder = parser.parse_args().bsds
    threadpool_limits(1)
    cv2.setNumThreads(0)
    rows = []
    for file in sorted(folder.glob("images/*/*.jpg")):
        picture = decode(file.read_bytes(), Weightless.read_side)
        truth = folder / "groundTruth" / file.parent.name / f"{file.stem}.mat"
        humans = [metrics.Partition(each) for each in read_segmentations(truth, picture.shape)]
        lab = to_lab(picture.fitted(Weightless.read_side))
        for method in (contours, slic_with_ward):
            start = time.process_time()
            hierarchy = method(lab)
            seconds = time.process_time() - start
            leaves = cv2.resize(
                hierarchy.leaves.astype(np.uint16),
                picture.shape[::-1],
                interpolation=cv2.INTER_NEAREST_EXACT,
            )
            ours = metrics.Partition(leaves)
            tables = [hierarchy.members @ metrics.contingency(ours, human) for human in humans]
            for index, count in enumerate(LAYERS[: len(hierarchy.layers)]):
                found = pd.DataFrame(scores(table[hierarchy.layer(index)]) for table in tables)
                names = {"regions": count, "method": method.__name__}
                rows.append({**names, **found.mean(), "cpu_seconds": seconds})
    print(pd.DataFrame(rows).groupby(["regions", "method"]).mean().round(3).to_string())


if __name__ == "__main__":
    main()
