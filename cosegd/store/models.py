"""Class models, and the reference images that they are fitted against. Both outlive pruning."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import select

from cosegd.errors import CosegdError, UsageError
from cosegd.store.index import Index
from cosegd.store.keys import digest
from cosegd.store.runs import Run
from cosegd.store.schema import (
    draws,
    latest,
    matches,
    models,
    reference_images,
    run_classes,
    runs,
    shown,
    snapshots,
)
from cosegd.store.writer import Writer, among
from cosegd.text import listed


class Inputs(NamedTuple):
    """Digests of all that a model depends on."""

    fit_key: str
    images: str
    corrections: str
    reference: str


class Model(NamedTuple):
    id: int
    key: str
    data: bytes


class Portable(NamedTuple):
    """A model outside its store."""

    inputs: Inputs
    data: bytes
    words: str | None  # of its class


_MODELS = select(*models.c[*Model._fields])


def find(writer: Writer, **inputs: str) -> Model | None:
    """Of those with these inputs, the one that was chosen last."""
    found = writer.rows(_MODELS.filter_by(**inputs).order_by(models.c.used.desc()).limit(1))
    return Model(*found[0]) if found else None


def add(writer: Writer, inputs: Inputs, data: bytes, **facts: int) -> Model:
    key = digest(inputs)
    with writer.transaction():  # two classes may hold the same images
        return find(writer, key=key) or Model(
            writer.add(models, key=key, data=data, **inputs._asdict(), **facts), key, data
        )


def add_portable(writer: Writer, model: Portable, run_id: int) -> Model:
    unknown = dict.fromkeys(("reference_images", "reference_wanted", "other_images"), 0)
    return add(writer, model.inputs, model.data, used=run_id, **unknown)


def portable(index: Index, model_id: int, words: str | None) -> Portable:
    found = index.rows(select(*models.c[*Inputs._fields, "data"]).filter_by(id=model_id))
    if not found:
        raise CosegdError("the model is no longer in the store")
    return Portable(Inputs(*found[0][:-1]), found[0].data, words)


def check_fit_key(given: Mapping[str, Portable], fit_key: str) -> None:
    if others := [label for label, model in given.items() if model.inputs.fit_key != fit_key]:
        raise UsageError(
            f"{listed(others)} was fitted with other settings or weights, or by another version of "
            "cosegd: name its weights, choose classes of one preset, or run its job again"
        )


def update(writer: Writer, model: Model, **facts: int) -> None:
    writer.execute(models.update().filter_by(id=model.id).values(**facts))


def load(writer: Writer, model_id: int) -> Model:
    return Model(*writer.rows(_MODELS.filter_by(id=model_id))[0])


def kept_ids(writer: Writer, fit_key: str) -> dict[int, int]:
    """By class id: the model of the masks that are shown or, failing that, of earlier ones."""
    found: dict[int, int] = {}
    for table in (latest, shown):
        found |= writer.pairs(
            select(table.c.class_id, models.c.id)
            .join_from(table, snapshots)
            .join(models, models.c.id == snapshots.c.model_id)
            .where(models.c.fit_key == fit_key)
            .order_by(snapshots.c.limited.desc(), snapshots.c.id)
        )
    return found


def record_draw(run: Run, hashes: Sequence[str]) -> None:
    writer, key = run.writer, digest(hashes)
    with writer.transaction():
        known = writer.values(select(draws.c.id).filter_by(key=key))
        run.update(draw_id=known[0] if known else writer.add(draws, key=key, hashes=hashes))


def resume_draw(run: Run) -> None:
    """A run that takes up one that stopped has the same reference, whatever changed meanwhile."""
    writer = run.writer
    query = select(runs).filter_by(settings_id=run.settings_id).order_by(runs.c.id.desc()).limit(2)
    if len(found := writer.rows(query)) == 2:
        now, last = (
            (
                each.call,
                set(writer.values(select(run_classes.c.class_id).filter_by(run_id=each.id))),
            )
            for each in found
        )
        if now == last and found[1].state != "finished":
            run.update(draw_id=found[1].draw_id)


def draw_of(writer: Writer, run_id: int) -> list[str] | None:
    query = select(draws.c.hashes).join(runs, runs.c.draw_id == draws.c.id)
    return next(iter(writer.values(query.where(runs.c.id == run_id))), None)


def reference_data(writer: Writer, fit_key: str, hashes: Iterable[str]) -> dict[str, bytes]:
    query = select(reference_images.c.hash, reference_images.c.data).filter_by(fit_key=fit_key)
    return writer.pairs(query.where(among(reference_images.c.hash, hashes)))


def add_reference_data(writer: Writer, fit_key: str, found: Mapping[str, bytes]) -> None:
    rows = [{"fit_key": fit_key, "hash": key, "data": data} for key, data in found.items()]
    writer.put(reference_images, rows)


Found = Sequence[tuple[int, float]]


def matches_among(writer: Writer, key: str, hashes: Iterable[str]) -> dict[str, Found]:
    query = select(matches.c.hash, matches.c.found).filter_by(models_key=key)
    return writer.pairs(query.where(among(matches.c.hash, hashes)))


def add_matches(writer: Writer, key: str, found: Mapping[str, Found]) -> None:
    writer.put(matches, [{"models_key": key, "hash": h, "found": f} for h, f in found.items()])
