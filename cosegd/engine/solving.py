"""Planning the work that is keyed by a class: its model, its groups, and the stages after them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from cosegd.engine import mask_tasks, tasks
from cosegd.engine.describing import Describer, Owned, even_parts
from cosegd.engine.dispatch import Plan, Step, Task
from cosegd.engine.guarding import Changed, Context, Image
from cosegd.engine.reference import Reference
from cosegd.methods.stages import MaskStage, Stage
from cosegd.store import corrections, descriptions, models, outcomes
from cosegd.store.corrections import Steering
from cosegd.store.keys import digest
from cosegd.store.models import Model
from cosegd.store.outcomes import Solved
from cosegd.store.records import Record


class Computed(NamedTuple):
    parts: list[dict[str, Solved]]  # each numbers its groups by itself
    refused: dict[str, str]
    model: Model | None


@dataclass
class _Part:
    """Images that are grouped among themselves. The lists have an item a stage, from the solve."""

    hashes: list[str]
    solutions: list[str]
    solved: list[dict[str, Solved]]
    left: list[list[str]]


@dataclass
class ClassSolver:
    """Asks the index what is missing and computes only that."""

    describer: Describer
    reference: Reference
    class_id: int
    locators: Mapping[str, str]  # by hash
    steering: Steering
    refit: bool
    kept: Model | None = None  # a model to use as it is,
    carried: Mapping[str, Solved] = field(default_factory=dict)  # and the masks that it has given
    scores: Mapping[str, float] = field(default_factory=dict)  # in place of the confidences

    def __post_init__(self) -> None:
        self._run, self._schedule = self.describer.run, self.describer.schedule
        self._writer, self._statistics = self._run.writer, self.describer.statistics
        self._stages: list[Stage] = [self._schedule.solve, *self._schedule.later]

    def compute(self) -> Step[Computed]:
        """A refusal changes the class, so it all comes round."""
        writer, describer = self._writer, self.describer
        scopes = self._run.describe_key, self._run.settings_key
        while True:
            refused = descriptions.refused_among(writer, scopes, self.locators)
            usable = sorted(self.locators.keys() - refused.keys())
            if not usable:
                return Computed([], refused, self.kept)
            fitted = [key for key in usable if key not in self.steering.rejected] or usable
            model = self.kept or (yield from self._known_model(fitted))
            # Rejected images keep a mask, in case a person thinks again, and influence no other.
            parts = [
                self._part([key for key in keys if key not in self.carried], model)
                for keys in (fitted, sorted(set(usable).difference(fitted)))
            ]
            needed = {key for part in parts for key in self._to_read(part)}
            batch_of = describer.located(needed)
            damaged = descriptions.locate(writer, self._run.describe_key, usable, damaged=True)
            missing = {*needed, *damaged} - batch_of.keys()
            left = {stage.name: len(missing) for stage in self._schedule.images}
            for number, stage in enumerate(self._stages):
                left[stage.name] = sum(len(part.left[number]) for part in parts)
            self._statistics.expect(self.class_id, left)
            if missing:
                self._statistics.enter(self.class_id, self._schedule.images[-1].name)
                owned = {key: Owned(self.class_id, self.locators[key]) for key in missing}
                yield from describer.describe(owned)
            elif self._schedule.fit and model is None:
                yield from self._fit(fitted, batch_of)
            elif needed:
                yield from self._next_stage(parts, model, batch_of)
            else:
                carried = {key: self.carried[key] for key in usable if key in self.carried}
                return Computed([carried, *(part.solved[-1] for part in parts)], refused, model)

    def _corrected(self, fitted: Sequence[str]) -> list[str]:
        found = [key for key in fitted if key in self.steering.masks]
        return found[: self._schedule.recipe.corrections_used]

    def _inputs(self, fitted: Sequence[str]) -> dict[str, str]:
        masks = [(key, self.steering.masks[key].digest) for key in self._corrected(fitted)]
        fit_key = self._schedule.fit_key
        return {"fit_key": fit_key, "images": digest(fitted), "corrections": digest(masks)}

    def _facts(self) -> dict[str, int]:
        others = self.reference.images - self._statistics.waiting[self.class_id]
        return {"other_images": others, "used": self._run.id}

    def _known_model(self, fitted: Sequence[str]) -> Step[Model | None]:
        """A class's model holds whatever its reference was, unless the run is to refit."""
        if not self._schedule.fit:
            return None
        inputs = self._inputs(fitted)
        if not self.refit and (model := models.find(self._writer, **inputs)):
            models.update(self._writer, model, used=self._run.id)
            return model
        yield from self.reference.drawn()
        reference = digest(list(self.reference.of(self.locators)))
        if model := models.find(self._writer, **inputs, reference=reference):
            models.update(self._writer, model, **self._facts())
        return model

    def _fit(self, fitted: Sequence[str], batch_of: Mapping[str, str]) -> Plan:
        assert self._schedule.fit
        stage, reference = self._schedule.fit, self.reference.of(self.locators)
        inputs = models.Inputs(**self._inputs(fitted), reference=digest(list(reference)))
        sizes = {"reference_images": len(reference), "reference_wanted": self.reference.wanted}

        def record(data: bytes) -> None:
            models.add(self._writer, inputs, data, **sizes, **self._facts())
            self._statistics.totals["fitted"] += 1

        corrected = self._corrected(fitted)
        given = tasks.FitInput(
            # Hashes fall at random, so the first ones are a fair sample.
            {key: batch_of[key] for key in fitted[: stage.batch_size]},
            list(reference.values()),
            {key: batch_of[key] for key in corrected},
            corrections.masks_of(self._writer, (self.steering.masks[key].id for key in corrected)),
        )
        self._statistics.enter(self.class_id, stage.name)
        task = self.describer.task(stage.name, partial(tasks.fit, stage, given), 1, record)
        task.resource = stage.resource
        yield [task]

    def _part(self, hashes: list[str], model: Model | None) -> _Part:
        """A stage is needed only for the images that the next one lacks."""
        basis = digest(model.key, hashes) if model else None
        keys = self._schedule.keys
        part = _Part(hashes, [digest(keys[stage.name], basis) for stage in self._stages], [], [])
        for solution in reversed(part.solutions):
            solved = outcomes.solved_among(self._writer, solution, hashes)
            hashes = [key for key in hashes if key not in solved]
            part.solved.insert(0, solved)
            part.left.insert(0, hashes)
        return part

    def _to_read(self, part: _Part) -> list[str]:
        """Grouping takes every image's description."""
        return part.hashes if part.left[0] and self._schedule.fit else part.left[-1]

    def _next_stage(
        self, parts: Sequence[_Part], model: Model | None, batch_of: Mapping[str, str]
    ) -> Plan:
        number, part = next(
            (number, part)
            for number in range(len(self._stages))
            for part in parts
            if part.left[number]
        )
        stage, data = self._stages[number], model.data if model else None
        self._statistics.enter(self.class_id, stage.name)

        def images(hashes: Sequence[str]) -> list[Image]:
            return [Image(key, self.locators[key], batch_of[key]) for key in hashes]

        if isinstance(stage, MaskStage):
            yield self._improving(stage, part, number, images)
            return
        groups = [[key] for key in part.left[0]]
        if data is not None:
            rows: list[list[int]] = []
            described = {key: batch_of[key] for key in part.hashes}
            call = partial(tasks.group, stage.batch_size, data, described)
            yield [self.describer.task("group", call, len(described), rows.extend)]
            groups = [[part.hashes[row] for row in group] for group in rows]

        def record(group: int, result: mask_tasks.Solved) -> None:
            self._record(stage, part.solutions[0], dict.fromkeys(result.records, group), result)
            if result.refused and model:
                raise Changed(f"an image was refused: {min(result.refused.values())}")

        work = partial(mask_tasks.solve, self.describer.context, self._schedule.solve, data)
        left = set(part.left[0])
        yield (
            Task(
                stage.name,
                partial(work, images(group)),
                partial(record, n if model else 0),
                stage.resource,
            )
            for n, group in enumerate(groups)
            if not left.isdisjoint(group)
        )

    def _improving(
        self,
        stage: MaskStage,
        part: _Part,
        number: int,
        images: Callable[[Sequence[str]], list[Image]],
    ) -> Iterator[Task]:
        before = part.solved[number - 1]
        groups = {key: solved.group_number for key, solved in before.items()}
        record = partial(self._record, stage, part.solutions[number], groups)
        for some in even_parts(part.left[number], self.describer.workers.batch_size(stage)):
            earlier = {key: outcomes.load(self._writer, before[key].outcome_id) for key in some}
            yield _improvement(self.describer.context, stage, images(some), earlier, record)

    def _record(
        self, stage: Stage, solution: str, groups: Mapping[str, int], result: mask_tasks.Solved
    ) -> None:
        for key, found in result.records.items():
            if key in self.scores:
                found.columns.update(confidence=self.scores[key], present=True)
        outcomes.add(self._writer, solution, groups, result.records)
        descriptions.refuse(self._writer, self._run.settings_key, result.refused)
        self._statistics.computed(self.class_id, stage.name, len(result.records))
        self._statistics.refusing(self.class_id, result.refused)
        self._statistics.show(self.class_id, stage.name, result.records, self.locators)


def _improvement(
    context: Context,
    stage: MaskStage,
    images: Sequence[Image],
    earlier: Mapping[str, Record],
    record: Callable[[mask_tasks.Solved], None],
) -> Task:
    """One task, or the first of three if the stage needs a resource, which is then held briefly."""

    def last(answered: mask_tasks.Passed | None) -> list[Task]:
        work = partial(mask_tasks.improve, context, stage, images, earlier, answered)
        return [Task(stage.name, work, record)]

    def second(asked: mask_tasks.Passed) -> list[Task]:
        work = partial(mask_tasks.answer, context, stage, images, asked)
        return [Task(f"{stage.name}_answer", work, resource=stage.resource, then=last)]

    if stage.resource:
        return Task(f"{stage.name}_ask", partial(mask_tasks.ask, stage, earlier), then=second)
    return last(None)[0]
