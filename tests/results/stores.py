"""Stores with known masks, made by the store's own writer."""

import io
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from cosegd.store import outcomes, records, schema
from cosegd.store.keys import content_hash, digest
from cosegd.store.runs import Basis, Placed, begin_run
from cosegd.store.settings import Settings
from cosegd.store.writer import open_writer


def block(x0, y0, x1, y1, shape=(24, 32)):
    mask = np.zeros(shape, bool)
    mask[y0:y1, x0:x1] = True
    return mask


@dataclass
class Photo:
    mask: np.ndarray | None = field(default_factory=lambda: block(4, 6, 20, 18))
    confidence: float | None = 0.5
    present: bool = True
    group: int = 0
    orientation: int = 1
    maps: dict = field(default_factory=dict)
    data: bytes | None = None
    instances: np.ndarray | None = None  # numbers the mask's pixels, as a refiner does
    scores: list | None = None

    def all_maps(self):
        if self.instances is not None:
            return {"mask": self.instances > 0, "instances": self.instances, **self.maps}
        return self.maps if self.mask is None else {"mask": self.mask, **self.maps}

    def encoded(self):
        """Red where the mask is, and blue elsewhere."""
        if self.data is not None:
            return self.data
        inside = next(iter(self.all_maps().values())) > 0
        rgb = np.where(inside[..., None], (200, 30, 30), (30, 30, 200)).astype(np.uint8)
        buffer = io.BytesIO()
        Image.fromarray(rgb).save(buffer, "PNG")
        return buffer.getvalue()


def add_run(
    store, classes, *, recipe="toy", kind="masks", limited=False, pending=None, source=None
):
    """`classes` maps labels to paths to a Photo, or to the cause of a refusal.

    `pending` maps the labels of unfinished classes to their stage and size. The photos are
    written under `source` by their own names, or else beside the store by their hashes.
    """
    with open_writer(store, create=True) as writer, writer.transaction():
        parameters = {"describe": {"side": 32}, "solve": {"group_size": 4}}
        call = {"sources": [str(source)], "limit": 1 if limited else None}
        settings = Settings(digest(recipe), "described", kind, recipe, parameters, {})
        run = begin_run(writer, settings, call=call, environment={})
        if source:
            writer.id_of(schema.sources, location=str(source), flat=False)
        for label, (stage, images) in (pending or {}).items():
            class_id = writer.id_of(schema.classes, label=label)
            run.enrol(class_id, images)
            run.update_class(class_id, stage=stage)
        for label, photos in classes.items():
            class_id = writer.id_of(schema.classes, label=label)
            run.enrol(class_id, len(photos))
            causes = {path: photo for path, photo in photos.items() if isinstance(photo, str)}
            placed = {}
            for number, (path, photo) in enumerate(photos.items()):
                if path in causes:
                    continue
                data = photo.encoded()
                key, solution = content_hash(data), f"{run.id}/{class_id}/{number}"
                file = source / label / path if source else store.parent / "originals" / key
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
                facts = photo.confidence, photo.present, photo.orientation, photo.scores
                record = records.record(photo.all_maps(), *facts)
                outcomes.add(writer, solution, {key: photo.group}, {key: record})
                solved = outcomes.solved_among(writer, solution, [key])[key]
                placed[path] = Placed(str(file), *solved)
            run.publish(class_id, placed, causes, Basis(None, limited))
        if not pending:
            run.update(state="finished")
    return run.id


def pets():
    two_pieces = block(0, 0, 4, 4) | block(10, 10, 30, 20)
    return {
        "cat": {
            "a.jpg": Photo(confidence=0.9),
            "b.jpg": Photo(two_pieces, 0.4, group=1),
            "deep/c.jpg": Photo(block(1, 1, 3, 3), 0.1, present=False, group=1),
            "cut.jpg": "the file is empty",
        },
        "dog": {
            "a.jpg": Photo(block(0, 0, 32, 24), 0.7),
            "none.jpg": Photo(block(0, 0, 0, 0), 0.2),
        },
    }
