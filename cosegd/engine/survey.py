"""The start of a job: list every class, and settle those that have not changed."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import select

from cosegd.engine.pipeline import Shared
from cosegd.engine.progress import Progress
from cosegd.errors import IncompleteClass, UsageError
from cosegd.store import corrections, descriptions, models, schema
from cosegd.store.models import Portable
from cosegd.store.runs import Run, Snapshot
from cosegd.store.settings import COLUMNS, Settings
from cosegd.text import counted, listed


class Listed(NamedTuple):
    class_id: int
    images: int
    digest: str
    limited: bool


class Shown(NamedTuple):
    label: str
    images: int
    limited: bool
    settings: Settings


def list_classes(
    shared: Shared, labels: Mapping[str, str | None], progress: Progress
) -> dict[str, Listed]:
    """Those that have images."""
    describer, reference, classes = shared.describer, shared.reference, schema.classes
    writer, statistics = describer.run.writer, describer.statistics
    ids = writer.pairs(select(classes.c.label, classes.c.id))
    found, firsts = {}, {}
    for position, label in enumerate(labels):
        progress.waiting(f"Listing: {position:,} of {counted(len(labels), 'class')}")
        try:
            members = shared.lister.list(label, ids.get(label))
        except IncompleteClass as error:
            statistics.faults.append(f"{label}: {error}")
            continue
        statistics.totals["other_files"] += members.other_files
        if members.files:
            found[label] = members.images, members.digest, bool(members.beyond_limit)
            firsts[label] = reference.firsts(file.size for file in members.files)
            describer.workers.samples.setdefault(
                members.files[0].source_id, members.files[0].locator
            )
    with writer.transaction():
        for label in found:
            ids[label] = ids.get(label) or writer.add(classes, label=label)
            if words := labels[label]:
                writer.execute(classes.update().filter_by(id=ids[label]).values(words=words))
            reference.offer(ids[label], label, found[label][0], firsts[label])
    return {label: Listed(ids[label], *facts) for label, facts in found.items()}


def shown_classes(run: Run) -> dict[int, Shown]:
    """The classes that queries see, by id."""
    snapshots = schema.snapshots
    query = (
        select(*schema.classes.c["id", "label"], *snapshots.c["images", "limited"], *COLUMNS)
        .join_from(schema.shown, snapshots)
        .join(schema.classes, schema.classes.c.id == snapshots.c.class_id)
        .join(schema.settings, schema.settings.c.id == snapshots.c.settings_id)
        .where(schema.shown.c.kind == run.kind)
    )
    return {
        id: Shown(label, images, limited, Settings(*rest))
        for id, label, images, limited, *rest in run.writer.rows(query)
    }


def settings_changes(run: Run, found: Mapping[str, Listed], now: Settings) -> list[str]:
    """What to tell a user whose finished classes are about to get other settings."""
    shown, changing = shown_classes(run), defaultdict(list)
    for label, each in found.items():
        if each.class_id in shown:
            _, _, limited, before = shown[each.class_id]
            if before.key != now.key and (limited or not each.limited):
                changing[str(before), before.arguments].append(label)
    notes = []
    for (words, arguments), labels in changing.items():
        classes = f"{counted(len(labels), 'finished class')} ({listed(labels)})"
        if words == str(now):
            notes.append(
                f"This run redoes {classes}, made by another version of cosegd or its models. "
                "To keep them, stop it and leave them out with --classes"
            )
        else:
            notes.append(
                f"This run changes {classes} from {words} to {now}. To keep their settings, run "
                f"with {arguments or 'the default options'}"
            )
    return notes


def keep_models(shared: Shared, found: Mapping[str, Listed]) -> None:
    run, schedule = shared.describer.run, shared.describer.schedule
    shared.kept |= models.kept_ids(run.writer, schedule.fit_key)
    shown = shown_classes(run)
    lacking = {
        label: shown[each.class_id].settings
        for label, each in found.items()
        if each.class_id in shown
        and shown[each.class_id].images
        and each.class_id not in shared.kept
    }
    if lacking:
        settings = lacking[min(lacking)]
        remedy = "run once without it"
        if str(settings) != str(schedule.settings):
            remedy += f", or with {settings.arguments or 'the default options'}"
        raise UsageError(
            f"--keep-models: no model for these settings is stored for {listed(lacking)}: {remedy}"
        )


def import_models(
    shared: Shared, found: Mapping[str, Listed], given: Mapping[str, Portable]
) -> None:
    run = shared.describer.run
    with run.writer.transaction():
        for label, each in found.items():
            shared.kept[each.class_id] = models.add_portable(run.writer, given[label], run.id).id


def _is_current(shared: Shared, class_id: int, snapshot: Snapshot) -> bool:
    run, request, basis = shared.describer.run, shared.request, snapshot.basis
    if (snapshot.refused and request.retry_refused) or run.shown(class_id) is None:
        return False
    if class_id in shared.kept:
        newest = basis.limited or snapshot == run.latest(class_id)
        return newest and basis.model_id == shared.kept[class_id]
    if run.kind != "masks":
        return True
    steering = corrections.steering(run.writer, class_id)
    return not (request.refit or basis.kept) and basis.corrections == steering.digest


def settle_unchanged(shared: Shared, found: Mapping[str, Listed]) -> dict[str, int]:
    """Returns the ids of the other classes."""
    run, statistics = shared.describer.run, shared.describer.statistics
    damaged, changed = descriptions.classes_to_repair(run.writer, run.describe_key), {}
    with run.writer.transaction():
        for label, (class_id, images, listing, _) in found.items():
            statistics.enrol(class_id, images)
            snapshot = run.made_from(class_id, listing)
            if snapshot and class_id not in damaged and _is_current(shared, class_id, snapshot):
                before = run.shown(class_id)
                run.adopt(class_id, snapshot)
                if before != snapshot and run.kind == "masks":
                    corrections.carry_acceptances(run.writer, class_id, snapshot.id)
                statistics.finish_class(class_id, label, snapshot, before)
            else:
                changed[label] = class_id
    return changed
