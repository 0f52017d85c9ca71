"""Stages that the engine has never heard of."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from sqlalchemy import func, select

import cosegd
from cosegd.engine.schedule import Schedule
from cosegd.methods.stages import ImageStage, MaskStage, Outcome
from cosegd.store import schema, upkeep
from cosegd.store.index import Index
from tests.engine.driving import contents, threaded_client
from tests.scripted import Scripted


def invert(script, members, masks):
    for member, mask in zip(members, masks, strict=True):
        script.enter("invert", int(member.picture().rgb[0, 0, 0]))
        yield ~mask


@pytest.fixture
def inverting(script):
    stage = MaskStage(
        name="invert",
        settings={},
        batch_size=3,
        at_once=2,
        ask=lambda outcome: outcome.maps["mask"],
        answer=partial(invert, script),
        conclude=lambda member, outcome, mask: Outcome({"mask": mask}, outcome.confidence),
    )
    return Scripted(script, added=(stage,))


def inverted(found):
    return {
        key: ((~np.frombuffer(mask, bool)).tobytes(), *rest) for key, (mask, *rest) in found.items()
    }


def rows(store, table):
    return Index(store).rows(select(func.count()).select_from(table))[0][0]


def test_a_stage_added_to_a_finished_store_is_all_that_runs(run_scripted, photos, store, inverting):
    run_scripted(photos, store)
    before = contents(store)
    summary = run_scripted(photos, store, inverting)
    assert (summary["stages"], summary["fitted"]) == ({"describe": 0, "solve": 0, "invert": 18}, 0)
    assert (contents(store), summary["changed"]) == (inverted(before), 18)


def test_it_resumes(run_scripted, photos, store, inverting, script, fresh):
    script.plan("invert", 3, "raise", once=True)
    stopped = run_scripted(photos, store, inverting)
    assert (stopped["pending"], "invert on worker" in stopped["faults"][0]) == (9, True)
    assert cosegd.open(store).status()["stages"]["invert"] == 1
    assert upkeep.prune(store, superseded=True).batches  # of the other class
    resumed = run_scripted(photos, store, inverting)["stages"]
    assert resumed == {"describe": 0, "solve": 0, "invert": 18 - stopped["stages"]["invert"]}
    assert resumed["invert"] < 9
    assert contents(store) == inverted(fresh(photos))


def test_it_is_blamed(run_scripted, photos, store, inverting, script, fresh):
    script.plan("invert", 3, "kill")
    assert run_scripted(photos, store, inverting)["refused"] == 1
    assert cosegd.open(store).refused() == [
        ("cat", "003.png", "it killed its worker, twice when alone")
    ]
    (photos / "cat/003.png").unlink()
    assert contents(store) == inverted(fresh(photos))


def test_with_a_resource_its_steps_are_tasks_that_give_the_same_and_resume(
    run_scripted, photos, store, inverting, script, fresh
):
    (stage,) = inverting.added
    apart = replace(inverting, added=(replace(stage, resource="LENS"),))
    script.plan("invert", 3, "raise", once=True)
    with threaded_client(resources={"LENS": 1}) as equipped:
        (fault,) = run_scripted(photos, store, apart, client=equipped)["faults"]
        assert "invert_answer on worker" in fault
        assert run_scripted(photos, store, apart, client=equipped)["stages"]["invert"] <= 9
    assert contents(store) == inverted(fresh(photos))


def test_it_is_pruned(run_scripted, photos, store, inverting):
    run_scripted(photos, store, inverting, prune=True)
    before = contents(store)
    assert (list((store / "arrays").iterdir()), rows(store, schema.outcomes)) == ([], 36)
    upkeep.prune(store, superseded=True)
    assert (rows(store, schema.outcomes), contents(store)) == (18, before)
    assert run_scripted(photos, store, inverting, client=object())["done"] == 18


@dataclass(frozen=True)
class Split(Scripted):
    resource: str | None = None

    def image_stages(self):
        return (
            ImageStage(
                name="embed", settings={}, resource=self.resource, at_once=2, work=self._embed
            ),
            ImageStage(name="describe", settings={}, work=self._rest),
        )

    def _embed(self, members):
        for member in members:
            whole = Scripted().describe(member.picture())
            self._enter("embed", whole)
            yield {"number": whole["number"]}

    def _rest(self, members):
        for member in members:
            self._enter("describe", member.description)
            whole = Scripted().describe(member.picture())
            yield {name: whole[name] for name in ("summary", "grey")}


def test_a_job_that_began_with_a_resource_resumes_without_it(
    run_scripted, photos, store, script, fresh
):
    script.plan("describe", 3, "raise", once=True)
    with threaded_client(resources={"LENS": 1}) as equipped:
        assert run_scripted(photos, store, Split(script, resource="LENS"), client=equipped)[
            "faults"
        ]
    assert run_scripted(photos, store, Split(script))["stages"]["embed"] == 0
    assert script.calls("embed") == [*range(9), *range(20, 29)]
    assert contents(store) == fresh(photos)
    assert rows(store, schema.descriptions) == 18
    assert set(cosegd.open(store)[0].description) == {"number", "summary", "grey"}


def test_a_key_holds_the_settings_of_its_stage_and_of_those_before(inverting):
    keys = Schedule.of(inverting).keys
    for change, same in (
        ({"group_size": 2}, {"describe", "fit"}),
        ({"fit_sample": 2}, {"describe"}),
    ):
        others = Schedule.of(replace(inverting, **change)).keys
        assert {name for name in keys if keys[name] == others[name]} == same
    with pytest.raises(ValueError, match="stages of scripted"):
        Schedule.of(replace(inverting, added=inverting.added * 2))
