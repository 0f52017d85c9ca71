"""Refine a store's masks in this process, and score them before and after.

    python -m benchmarks.refine SET STORE [--per-class N] [--part tuned|sealed] [--preset P]

SET has images/, masks/ and perhaps instances/, each with a folder a class. STORE is a run on its
images with no refiner. Every third class, in sorted order, is sealed: no setting was chosen on it.
--per-class takes the images with the lowest content hashes.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.stats import spearmanr

import cosegd
from benchmarks.measure import yardstick
from cosegd.evaluation.metrics import jaccard
from cosegd.methods.options import Options
from cosegd.methods.refiner import sam
from cosegd.methods.refiner.outcomes import unrefined
from cosegd.methods.stages import Member, Outcome

_RIM = 0.02  # of the diagonal (Cheng et al. 2021)
_NEEDED = 0.005  # of the image: a smaller instance need not be found
_CROWD = 255


def rim(mask: np.ndarray) -> np.ndarray:
    side = 2 * max(1, round(_RIM * np.hypot(*mask.shape))) + 1
    return mask > cv2.erode(mask.view(np.uint8), np.ones((side, side)), borderValue=0)


def instance_counts(found: np.ndarray, true: np.ndarray) -> tuple[int, int, int]:
    """Hits, instances found and true ones. Finding a small one, or part of a crowd, is no error."""
    numbers = np.unique(true[(true > 0) & (true != _CROWD)])
    needed = {number for number in numbers if np.mean(true == number) > _NEEDED}
    hits = wrong = 0
    for mask in (found == k + 1 for k in range(found.max())):
        matches = {number for number in numbers if jaccard(mask, true == number) > 0.5}
        hits += bool(matches & needed)
        wrong += not matches and np.mean(true[mask] == _CROWD) <= 0.5
    return hits, hits + wrong, len(needed)


def scored(outcome: Outcome, folder: Path, label: str, stem: str) -> dict:
    true = np.array(Image.open(folder / "masks" / label / f"{stem}.png")) > 0
    mask = outcome.maps["mask"]
    row = {"label": label, "confidence": outcome.confidence, "jaccard": jaccard(mask, true)}
    if (file := folder / "instances" / label / f"{stem}.png").exists():
        row["counts"] = instance_counts(outcome.maps["instances"], np.array(Image.open(file)))
    return row | {"boundary": jaccard(rim(mask), rim(true))}


def summary(rows: list[dict]) -> dict[str, float]:
    figures, labels = {}, {row["label"] for row in rows}
    for measure in ("jaccard", "boundary"):
        means = [np.mean([r[measure] for r in rows if r["label"] == label]) for label in labels]
        figures[measure] = 100 * np.mean(means)
    if counts := [row["counts"] for row in rows if "counts" in row]:
        for name, least in (("f1", 0), ("f1_several", 2)):
            hits, found, true = np.sum([c for c in counts if c[2] >= least], axis=0)
            figures[name] = 200 * hits / (found + true)
    ranked = [(row["confidence"], row["jaccard"]) for row in rows if row["confidence"]]
    figures["confidence_spearman"] = 100 * spearmanr(ranked).statistic
    return {name: round(float(value), 1) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("--per-class", type=int)
    parser.add_argument("--part", choices=["tuned", "sealed"])
    parser.add_argument("--preset")
    arguments = parser.parse_args()
    cv2.setNumThreads(0)
    stage = sam.build(Options(preset=arguments.preset)).stage()
    stage.warm_up()
    classes, before, after, seconds = defaultdict(list), [], [], 0.0
    for result in cosegd.open(arguments.store).images():
        classes[result.label].append(result)
    for number, label in enumerate(sorted(classes), 1):
        if arguments.part == ("sealed" if number % 3 else "tuned"):
            continue
        for result in sorted(classes[label], key=lambda r: r.hash)[: arguments.per_class]:
            picture = result.picture(stage.read_side)
            member = Member(result.hash, dict(result.description), lambda p=picture: p)
            ours = Outcome({"mask": result.mask}, result.confidence, result.present)
            start = time.process_time()
            (theirs,) = stage.work([member], [ours])
            seconds += time.process_time() - start
            for rows, outcome in ((before, unrefined(ours)), (after, theirs)):
                rows.append(scored(outcome, arguments.set, label, Path(result.path).stem))
    # The recipe's confidence has to be judged on the same, refined masks.
    own = [row | {"confidence": old["confidence"]} for old, row in zip(before, after, strict=True)]
    final = summary(after) | {"recipe_confidence_spearman": summary(own)["confidence_spearman"]}
    cost = {"images": len(after), "yardsticks": round(seconds / len(after) / yardstick(), 2)}
    print(json.dumps({**cost, "before": summary(before), "after": final}))


if __name__ == "__main__":
    main()
