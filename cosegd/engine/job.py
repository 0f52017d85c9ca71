"""A job from start to end: open the store, see what has changed, and compute that."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from distributed import performance_report
from sqlalchemy import select
from threadpoolctl import threadpool_limits

from cosegd.engine import cluster
from cosegd.engine.dispatch import Dispatcher, Plan
from cosegd.engine.environment import environment
from cosegd.engine.membership import Catalogue, Conflict
from cosegd.engine.pipeline import ClassPipeline, Shared
from cosegd.engine.preflight import prepare_workers, worker_kinds
from cosegd.engine.progress import Progress
from cosegd.engine.request import Request
from cosegd.engine.statistics import Tally
from cosegd.engine.task_wrapper import TaskBug
from cosegd.engine.tasks import Changed, Context
from cosegd.errors import CosegdError, IncompleteClass, UsageError
from cosegd.methods.recipe import Recipe
from cosegd.sources.listing import Source
from cosegd.sources.opening import open_source
from cosegd.sources.selection import select_classes
from cosegd.store import descriptions, schema, upkeep
from cosegd.store.runs import Run, begin_run
from cosegd.store.writer import ARCHIVE_CACHE, Writer, open_writer
from cosegd.text import counted

_LARGEST_BATCH = 32
_LONG_JOB = 1000  # images; from here on, what the summary will remark is also said at the start
_MOST_SAMPLED_SOURCES = 16
# Bugs in class after class mean that something is wrong with the whole job.
_MOST_BUGS_IN_A_ROW = 3


def _explain(error: BaseException) -> str:
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    return f"{error}{notes}"


class _Job:
    def __init__(self, request: Request, recipe: Recipe, run: Run, catalogue: Catalogue) -> None:
        self.request, self.recipe, self.run, self.catalogue = request, recipe, run, catalogue
        self.progress = Progress(request.progress)
        self.tally = Tally(run, self.progress)
        self._samples: dict[int, str] = {}  # one locator a source, for checking workers
        self._bugs_in_a_row = 0

    def survey(self, labels: Mapping[str, str | None]) -> dict[str, int]:
        """List every class, and settle those that have not changed. Returns the others' ids."""
        writer, classes = self.run.writer, schema.classes
        ids = writer.pairs(select(classes.c.label, classes.c.id))
        damaged = descriptions.classes_to_repair(writer, self.run.describe_key)
        listed = {}
        for position, label in enumerate(labels):
            self.progress.waiting(f"Listing: {position:,} of {counted(len(labels), 'class')}")
            try:
                members = self.catalogue.list(label, ids.get(label))
            except IncompleteClass as error:
                self.tally.faults.append(f"{label}: {error}")
                continue
            self.tally.totals["other_files"] += members.other_files
            if members.files:
                listed[label] = members.images, members.digest
                self._samples.setdefault(members.files[0].source_id, members.files[0].locator)
        changed = {}
        with writer.transaction():
            for label, (images, listing) in listed.items():
                class_id = ids.get(label) or writer.add(classes, label=label)
                if words := labels[label]:
                    writer.execute(classes.update().filter_by(id=class_id).values(words=words))
                self.tally.enrol(class_id, images)
                snapshot = self.run.unchanged(class_id, listing)
                retry = snapshot and snapshot.refused and self.request.retry_refused
                if snapshot is None or retry or class_id in damaged:
                    changed[label] = class_id
                else:
                    self.run.adopt(class_id, snapshot)
                    causes = self.run.causes(snapshot) if snapshot.refused else {}
                    self.tally.finish_class(class_id, label, snapshot, causes)
        return changed

    def _plan(self, shared: Shared, label: str, class_id: int) -> Plan:
        """A fault that is one class's own fails the job, but only once the others are done."""
        try:
            yield from ClassPipeline(shared, label, class_id).plan()
        except (IncompleteClass, Conflict, Changed, TaskBug) as error:
            self._bugs_in_a_row += isinstance(error, TaskBug | Changed)
            if self._bugs_in_a_row >= _MOST_BUGS_IN_A_ROW:
                raise
            self.tally.faults.append(f"{label}: {_explain(error)}")
            self.tally.expect(class_id, describe=0, solve=0)
            return
        self._bugs_in_a_row = 0
        if self.request.prune:
            in_use = chain.from_iterable(shared.in_use.values())
            upkeep.prune_class(self.run.writer, class_id, self.run.describe_key, in_use)

    def compute(self, changed: Mapping[str, int]) -> None:
        request, writer = self.request, self.run.writer
        images = sum(self.tally.waiting.values())
        context = Context(self.recipe, writer.batches, request.image_timeout)
        with ExitStack() as stack:
            client = stack.enter_context(cluster.connect(request, images))
            if client.dashboard_link:
                self.progress.say(f"Dashboard: {client.dashboard_link}")
            if request.client is not None or request.scheduler:
                samples = list(self._samples.values())[:_MOST_SAMPLED_SOURCES]
                prepare_workers(client, context, samples, self.progress.say)
                self.run.update(environment={**environment(), "workers": worker_kinds(client)})
                # Workers that are threads of this process pin its BLAS. This undoes that.
                stack.enter_context(threadpool_limits(1))
            if request.performance_report:
                stack.enter_context(client.as_current())
                report = os.fspath(request.performance_report)
                stack.enter_context(performance_report(report, mode="inline"))  # opens offline
            # A small job gets small batches, so that every worker has a share.
            threads = max(1, sum(client.nthreads().values()))
            batch_size = min(_LARGEST_BATCH, math.ceil(images / (2 * threads)))
            shared = Shared(
                self.run, self.catalogue, context, self.tally, batch_size, request.retry_refused
            )
            self.progress.start(images)
            stack.callback(self.progress.close)
            plans: Iterator[Plan] = (self._plan(shared, *item) for item in changed.items())
            Dispatcher(client, writer.transaction, self.tally.tick).run(plans)

    def execute(self, sources: Sequence[Source], labels: Mapping[str, str | None]) -> None:
        writer, tally = self.run.writer, self.tally
        upkeep.sweep(writer)
        changed = self.survey(labels)
        for source in sources:
            tally.notes += source.notes
            tally.faults += source.faults
            tally.totals["other_files"] += source.other_files
        if not (changed or tally.totals["classes"] or tally.faults):
            writer.execute(schema.runs.delete().filter_by(id=self.run.id))
            raise _no_images(sources)
        if sum(tally.waiting.values()) >= _LONG_JOB:
            for remark in (*tally.notes, *tally.faults):
                self.progress.say(remark)
        if changed:
            self.compute(changed)
            upkeep.sweep(writer)
        if self.request.prune:
            upkeep.prune_run(writer, self.run.id, self.run.describe_key)


def _no_images(sources: Sequence[Source]) -> UsageError:
    return UsageError(f"no images in {', '.join(source.location for source in sources)}")


def _begin(writer: Writer, request: Request, recipe: Recipe, sources: Sequence[Source]) -> Run:
    return begin_run(
        writer,
        recipe=recipe.name,
        kind=recipe.kind,
        parameters={"describe": recipe.describe_settings(), "solve": recipe.solve_settings()},
        call={"sources": [source.location for source in sources], "limit": request.limit},
        environment=environment(),
    )


def run_job(request: Request, build: Callable[[], Recipe], *, flat: bool = False) -> dict[str, Any]:
    """Run a job to its end and return its summary; `raise_if_failed` judges that.

    The recipe is built last, so that a wrong call is refused before any download.
    `flat` takes each source for one class.
    """
    cache = Path(request.store).expanduser().absolute() / ARCHIVE_CACHE
    opened = [open_source(os.fspath(place), cache=cache, flat=flat) for place in request.sources]
    sources = list({source.location: source for source in opened}.values())
    with open_writer(request.store, create=True, arrays=request.arrays) as writer:
        catalogue = Catalogue(
            writer, sources, flat=flat, limit=request.limit, only_named=request.only_named
        )
        if not catalogue.by_label and not any(source.faults for source in sources):
            raise _no_images(sources)
        labels = select_classes(
            request.classes,
            list(catalogue.by_label),
            locations=[source.location for source in sources],
            words_file=os.fspath(request.words) if request.words else None,
        )
        recipe = build()
        job = _Job(request, recipe, _begin(writer, request, recipe, sources), catalogue)
        try:
            job.execute(sources, labels)
        except BaseException as error:
            state = "failed" if isinstance(error, Exception) else "interrupted"
            with suppress(CosegdError):  # the index itself may be what failed
                job.tally.save(state=state, message=_explain(error) or None)
            if isinstance(error, CosegdError | OSError) and not isinstance(error, UsageError):
                raise CosegdError(f"the job stopped: {_explain(error)}") from error
            raise
        faults = job.tally.faults
        job.tally.save(state="failed" if faults else "finished", message="; ".join(faults) or None)
        return job.tally.summary()


def raise_if_failed(summary: Mapping[str, Any], *, strict: bool) -> None:
    if faults := summary["faults"]:
        more = f" (and {counted(len(faults) - 1, 'more fault')})" if faults[1:] else ""
        raise CosegdError(f"the job is not complete: {faults[0]}{more}")
    if not summary["done"]:
        raise CosegdError("no image could be done")
    if strict and summary["refused"]:
        raise CosegdError(f"refused {counted(summary['refused'], 'image')}")
