"""Whatever happened before, a run ends with the results of a fresh one."""

import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from cosegd.cli._filters import named_classes
from cosegd.store import upkeep
from tests.engine.driving import contents
from tests.scripted import write_classes, write_image

LABELS = st.sampled_from(["cat", "dog"])
# So few that copies, shared photos and reverted edits are common.
NUMBERS = st.integers(0, 7)
PICK = st.integers(0, 99)


def test_any_history_ends_like_a_fresh_run(run_scripted, fresh, tmp_path):
    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.root = Path(tempfile.mkdtemp(dir=tmp_path))
            self.photos = write_classes(self.root / "photos", cat=range(5), dog=range(3, 6))
            self.store = self.root / "store"
            run_scripted(self.photos, self.store)

        def pick(self, label, position):
            files = sorted((self.photos / label).iterdir())
            return files[position % len(files)]

        @rule(label=LABELS, name=NUMBERS, number=NUMBERS)
        def add_or_edit(self, label, name, number):
            write_image(self.photos / label / f"{name:03}.png", number)

        @rule(label=LABELS, position=PICK)
        def remove(self, label, position):
            if len(list((self.photos / label).iterdir())) > 1:
                self.pick(label, position).unlink()

        @rule(label=LABELS, position=PICK, name=NUMBERS)
        def rename(self, label, position, name):
            self.pick(label, position).replace(self.photos / label / f"{name:03}.png")

        @rule(label=LABELS, position=PICK)
        def truncate(self, label, position):
            self.pick(label, position).write_bytes(b"\x89PNG")

        @rule()
        def move_data_set(self):
            run_scripted(self.photos, self.store)
            self.photos = self.photos.rename(f"{self.photos}+")
            assert run_scripted(self.photos, self.store)["described"] == 0

        @rule(superseded=st.booleans())
        def prune(self, superseded):
            upkeep.prune(self.store, superseded=superseded)

        @rule()
        def keep_models(self):
            run_scripted(self.photos, self.store, keep_models=True)

        @precondition(lambda self: any((self.store / "arrays").iterdir()))
        @rule()
        def lose_a_batch(self):
            min((self.store / "arrays").iterdir()).unlink()

        @rule(label=LABELS)
        def forget_and_return(self, label):
            upkeep.forget(self.store, named_classes(self.store, [label]).values())
            run_scripted(self.photos, self.store, classes=[label])

        @rule(label=LABELS, limit=st.sampled_from([None, 2]), prune=st.booleans())
        def run_one_class(self, label, limit, prune):
            run_scripted(self.photos, self.store, classes=[label], limit=limit, prune=prune)

        def teardown(self):
            assert run_scripted(self.photos, self.store)["faults"] == []
            assert contents(self.store) == fresh(self.photos)
            assert run_scripted(self.photos, self.store, client=object())["described"] == 0

    run_state_machine_as_test(History, settings=settings(max_examples=8, stateful_step_count=10))
