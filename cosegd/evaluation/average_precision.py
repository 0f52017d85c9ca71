"""COCO's mask AP for one class, computed by pycocotools."""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cosegd.image.coco_masks import Rle


@dataclass
class Detections:
    images: list[dict[str, Any]] = field(default_factory=list)
    true: list[dict[str, Any]] = field(default_factory=list)
    found: list[dict[str, Any]] = field(default_factory=list)

    def add(self, true: Iterable[tuple[Rle, bool]], found: Iterable[tuple[Rle, float]]) -> None:
        """One image: its instances with whether each is a crowd, and ours with their scores."""
        # COCO reads an image's size only for polygons, and an area only to sort by size.
        self.images.append({"id": len(self.images), "height": 0, "width": 0})
        shared = {"image_id": len(self.images) - 1, "category_id": 1, "area": 1}
        for kept, pairs, key in ((self.true, true, "iscrowd"), (self.found, found, "score")):
            for rle, value in pairs:
                kept.append({"id": len(kept) + 1, "segmentation": rle, key: value, **shared})

    def average_precision(self) -> dict[str, float]:
        """In 0..1, over overlaps from 0.5 to 0.95, and at 0.5 and 0.75. Nothing without truth."""
        if all(each["iscrowd"] for each in self.true):
            return {}
        with redirect_stdout(io.StringIO()):
            scorer = COCOeval(self._dataset(self.true), self._dataset(self.found), "segm")
            scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [100]
            scorer.evaluate()
            scorer.accumulate()
        by_overlap = scorer.eval["precision"].mean(axis=(1, 2, 3, 4)).tolist()
        return {"ap": sum(by_overlap) / 10, "ap50": by_overlap[0], "ap75": by_overlap[5]}

    def _dataset(self, annotations: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": self.images,
            "annotations": annotations,
            "categories": [{"id": 1}],
        }
        coco.createIndex()
        return coco
