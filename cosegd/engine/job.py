"""A job from start to end: open the store, see what has changed, and compute that."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from itertools import chain, pairwise
from pathlib import Path
from typing import cast

from cosegd.engine import placement, survey, unlabelled
from cosegd.engine.dashboard.reporting import Reporter
from cosegd.engine.describing import Describer
from cosegd.engine.dispatch import Dispatcher, Plan
from cosegd.engine.environment import environment
from cosegd.engine.guarding import Changed, Context
from cosegd.engine.membership import Catalogue, Conflict
from cosegd.engine.pipeline import ClassPipeline, Shared
from cosegd.engine.progress import Progress
from cosegd.engine.reference import Reference
from cosegd.engine.renames import Renames
from cosegd.engine.request import Request
from cosegd.engine.schedule import Schedule
from cosegd.engine.statistics import Statistics
from cosegd.engine.summary import Summary
from cosegd.engine.task_wrapper import TaskBug
from cosegd.engine.workers import Workers
from cosegd.errors import CosegdError, IncompleteClass, UsageError
from cosegd.methods.recipe import Recipe
from cosegd.sources.listing import Source
from cosegd.sources.opening import open_source
from cosegd.sources.options import SourceOptions
from cosegd.sources.selection import choose_classes, select_classes
from cosegd.store import models, upkeep
from cosegd.store.models import Portable
from cosegd.store.runs import Run, begin_run
from cosegd.store.writer import ARCHIVE_CACHE, open_writer
from cosegd.text import counted, listed

_LONG_JOB = 1000  # images; from here on, what the summary will remark is also said at the start
# Bugs in class after class mean that something is wrong with the whole job.
_MOST_BUGS_IN_A_ROW = 3


def _explain(error: BaseException) -> str:
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    return f"{error}{notes}"


def _no_images(sources: Sequence[Source]) -> UsageError:
    others = "; ".join(dict.fromkeys(filter(None, (source.passed_over() for source in sources))))
    found = [f"no images in {', '.join(source.location for source in sources)}"]
    found += [f"passed over: {others}"] if others else []
    found += dict.fromkeys(note for source in sources for note in source.notes)
    return UsageError("; ".join(found))


class _Job:
    def __init__(
        self, request: Request, schedule: Schedule, run: Run, catalogue: Catalogue, stack: ExitStack
    ) -> None:
        self.request, self.schedule, self.run, self.catalogue = request, schedule, run, catalogue
        self.progress = Progress(request.progress)
        self.statistics = Statistics(run, schedule, self.progress)
        context = Context(schedule.recipe, run.writer.batches, request.image_timeout)
        self.reporter = Reporter(self.statistics, request.store)
        self.workers = Workers(
            request, run, context, schedule.stages, stack, self.progress.say, self.reporter
        )
        describer = Describer(run, schedule, context, self.statistics, self.workers)
        reference = Reference(describer, catalogue)
        self.shared = Shared(request, describer, catalogue, reference, Renames(run))
        self._bugs_in_a_row = 0

    def _tick(self) -> None:
        self.statistics.tick()
        self.reporter.tick()

    def _dispatch(self, plans: Iterable[Plan], images: int, stages: Iterable[str]) -> None:
        first, self.workers.images = not self.workers.images, max(self.workers.images, images, 1)
        if first:
            self.schedule = self.shared.describer.schedule = self.workers.place(self.schedule)
            self.statistics.device = self.workers.placement.device
        # Stages that run as one task share a bar.
        fused = {s.name for s, t in pairwise(self.schedule.images) if s.resource == t.resource}
        self.statistics.shown = [name for name in stages if name not in fused]
        self.progress.start(self.statistics.shown, images)
        try:
            Dispatcher(self.workers, self.run.writer.transaction, self._tick).run(plans)
        finally:
            self.progress.close()

    def _plan(self, label: str, class_id: int) -> Plan:
        """A fault that is one class's own fails the job, but only once the others are done."""
        self.statistics.begin(class_id, label)
        try:
            yield from ClassPipeline(self.shared, label, class_id).plan()
        except (IncompleteClass, Conflict, Changed, TaskBug) as error:
            self._bugs_in_a_row += isinstance(error, TaskBug | Changed)
            if self._bugs_in_a_row >= _MOST_BUGS_IN_A_ROW:
                raise
            self.statistics.fail(class_id, f"{label}: {_explain(error)}")
            return
        self._bugs_in_a_row = 0
        if self.request.prune:
            in_use = chain.from_iterable(self.shared.in_use.values())
            upkeep.prune_class(self.run.writer, class_id, self.run.describe_key, in_use)

    def _match(self, sources: Sequence[Source], given: Mapping[str, Portable]) -> int:
        """Find the classes of unlabelled images. Returns the id of the class that holds them."""
        matches = unlabelled.Matches(self.shared.describer, self.catalogue, given)
        if not (files := matches.members.files):
            raise _no_images(sources)
        self.progress.say(
            f"Found {counted(matches.members.images, 'image')}, to search for "
            f"{counted(len(given), 'class')}: {listed(given)}"
        )
        self.statistics.totals["other_files"] += matches.members.other_files
        self.workers.samples |= {file.source_id: file.locator for file in files}
        plan, stages = matches.plan(self.request.retry_refused), self.schedule.images
        self._dispatch([plan], matches.members.images, [stage.name for stage in stages])
        self.shared.lister, self.shared.scores = matches, matches.scores
        return matches.class_id

    def _look_at_the_other_classes(self, found: Mapping[str, survey.Listed]) -> None:
        ours = {each.class_id for each in found.values()}
        others = {
            id: facts for id, facts in survey.shown_classes(self.run).items() if id not in ours
        }
        renames = self.shared.renames
        renames.look(self.catalogue, [(id, label) for id, (label, *_) in others.items()])
        for class_id, (_, images, *_) in others.items():
            if not ((gone := renames.vanished.get(class_id)) and gone.for_certain):
                self.shared.reference.offer_stored(class_id, images)

    def _begin(
        self, found: Mapping[str, survey.Listed], given: Mapping[str, Portable] | None
    ) -> dict[str, int]:
        """Say what is about to happen, and return the classes that need work."""
        run, statistics = self.run, self.statistics
        if found and not self.request.unlabelled:
            images = counted(sum(each.images for each in found.values()), "image")
            self.progress.say(f"Found {images} in {counted(len(found), 'class')}: {listed(found)}")
        if given is not None:
            survey.import_models(self.shared, found, given)
        elif self.request.keep_models:
            survey.keep_models(self.shared, found)
        if run.kind == "masks":
            for note in survey.settings_changes(run, found, self.schedule.settings):
                statistics.announce(note)
        if self.catalogue.has_classes:
            self._look_at_the_other_classes(found)
        changed = survey.settle_unchanged(self.shared, found)
        models.resume_draw(run)
        return changed

    def execute(
        self,
        sources: Sequence[Source],
        labels: Mapping[str, str | None],
        given: Mapping[str, Portable] | None,
    ) -> None:
        run, statistics = self.run, self.statistics
        upkeep.sweep(run.writer)
        helpers = {self._match(sources, given)} if given and self.request.unlabelled else set()
        found = survey.list_classes(self.shared, labels, self.progress)
        for source in sources:
            statistics.notes += source.notes
            statistics.faults += source.faults
            statistics.totals["other_files"] += source.other_files
        if not (found or helpers or statistics.faults):
            raise _no_images(sources)
        remarks = dict.fromkeys([*statistics.notes, *statistics.faults])
        changed = self._begin(found, given)
        if (images := sum(statistics.waiting.values())) >= _LONG_JOB:
            for remark in remarks:
                self.progress.say(remark)
        if changed:
            plans = (self._plan(*item) for item in changed.items())
            self._dispatch(plans, images, statistics.through)
            upkeep.sweep(run.writer)
        if gone := [
            each.label for each in self.shared.renames.vanished.values() if each.for_certain
        ]:
            statistics.notes.append(
                f"No longer in the sources, and kept until `cosegd forget`: {listed(gone)}"
            )
        if self.request.prune:
            upkeep.prune_run(run.writer, run.id, run.describe_key)
            helpers |= self.shared.reference.described_for - statistics.waiting.keys()
            for class_id in helpers:
                upkeep.prune_class(run.writer, class_id, run.describe_key, ())


def _choose(
    request: Request, catalogue: Catalogue, given: Mapping[str, Portable] | None
) -> dict[str, str | None]:
    """The labels to do, with their words."""
    words = {label: model.words for label, model in (given or {}).items() if model.words}
    if given is not None and request.unlabelled:
        chosen = choose_classes(request.classes, set(given), words) if request.classes else given
        return {label: words.get(label) for label in sorted(chosen)}
    labels = select_classes(
        request.classes,
        list(catalogue.by_label),
        locations=list(catalogue.named),
        words_file=os.fspath(request.words) if request.words else None,
    )
    if given is not None and (lacking := labels.keys() - given.keys()):
        raise UsageError(
            f"there is no model for {listed(lacking)}, only for {listed(given)}: choose with "
            "--classes, or pass --unlabelled if the folders are no classes"
        )
    return {label: own or words.get(label) for label, own in labels.items()}


def run_job(request: Request, build: Callable[[], Recipe], *, flat: bool = False) -> Summary:
    """Run a job to its end and return its summary; `raise_if_failed` judges that.

    The recipe is built last, so that a wrong call is refused before any download.
    `flat` takes each source for one class.
    """
    return _execute(request, lambda labels: build(), flat, None)


def predict_job(
    request: Request, build: Callable[[Collection[str]], Recipe], given: Mapping[str, Portable]
) -> Summary:
    """The same with another store's models, by label. `build` is told which of them are used."""
    return _execute(request, build, request.unlabelled, given)


def _execute(
    request: Request,
    build: Callable[[Collection[str]], Recipe],
    flat: bool,
    given: Mapping[str, Portable] | None,
) -> Summary:
    cache = Path(request.store).expanduser().absolute() / ARCHIVE_CACHE

    def opener(location: str, options: SourceOptions) -> Source:
        source = open_source(location, cache=cache, flat=flat, options=options)
        return cast(Source, unlabelled.AsOneClass(source)) if request.unlabelled else source

    opened = [opener(os.fspath(place), request.reading) for place in request.sources]
    sources = list({source.location: source for source in opened}.values())
    with open_writer(request.store, create=True, arrays=request.arrays) as writer:
        catalogue = Catalogue(writer, sources, opener, request, flat=flat)
        if not catalogue.by_label and (given or not any(source.faults for source in sources)):
            raise _no_images(sources)
        labels = _choose(request, catalogue, given)
        given = given and {label: given[label] for label in labels}
        matching = {"among": unlabelled.models_key(given)} if given and request.unlabelled else {}
        schedule = Schedule.of(build(labels), **matching)
        placement.check_request(request, schedule.recipe)
        models.check_fit_key(given or {}, schedule.fit_key)
        call = {
            "sources": [source.location for source in sources],
            "limit": request.limit,
            **{name: value for name, value in asdict(request.reading).items() if value is not None},
            **{name: True for name in ("refit", "keep_models") if getattr(request, name)},
        }
        run = begin_run(writer, schedule.settings, call=call, environment=environment())
        stack = ExitStack()
        job = _Job(request, schedule, run, catalogue, stack)
        try:
            with stack:
                job.execute(sources, labels, given)
        except BaseException as error:
            state = "failed" if isinstance(error, Exception) else "interrupted"
            with suppress(CosegdError):  # the index itself may be what failed
                job.statistics.save(state=state, message=_explain(error) or None)
                if isinstance(error, UsageError):
                    run.withdraw_if_idle()
            if isinstance(error, CosegdError | OSError) and not isinstance(error, UsageError):
                raise CosegdError(f"the job stopped: {_explain(error)}") from error
            raise
        faults = job.statistics.faults
        state = "failed" if faults else "finished"
        job.statistics.save(state=state, message="; ".join(faults) or None)
        return job.statistics.summary()
