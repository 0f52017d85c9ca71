"""A cheap recipe for testing the engine, with faults that a test can script.

Its masks depend on the image, the class and the group, so any mix-up changes them.
`python -m tests.scripted SCRIPT_DIR ARGS...` is the `cosegd` command with this recipe.
"""

import ctypes
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Outcome

SIDE = 24


def write_image(path, number):
    """A noise image that carries its number in its first pixel."""
    pixels = np.random.default_rng(number).integers(0, 256, (SIDE, SIDE + 8, 3), np.uint8)
    pixels[0, 0] = number % 256, number // 256, 0
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG")
    with open(path, "ab") as file:  # noise does not compress, so all would have one size
        file.write(bytes(number % 50))


def write_classes(root, **classes):
    for label, numbers in classes.items():
        for number in numbers:
            write_image(root / label / f"{number:03}.png", number)
    return root


@dataclass(frozen=True)
class Script:
    """A folder through which a test watches and disturbs tasks in other processes."""

    folder: Path

    def plan(self, stage, number, action, *, once=False):
        (self.folder / f"{stage}-{number}").write_text(f"{action} {once}")

    def clear(self, stage, number):
        (self.folder / f"{stage}-{number}").unlink(missing_ok=True)

    def calls(self, stage):
        """The numbers of the images that entered a stage, repeats included."""
        log = self.folder / f"{stage}.log"
        return sorted(map(int, log.read_text().split())) if log.exists() else []

    def reset(self):
        for log in self.folder.glob("*.log"):
            log.unlink()

    def enter(self, stage, number):
        with open(self.folder / f"{stage}.log", "a") as log:
            log.write(f"{number}\n")
        order = self.folder / f"{stage}-{number}"
        if not order.exists():
            return
        action, once = order.read_text().split()
        if once == "True":
            order.unlink()
        if action == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        elif action == "hang":
            time.sleep(3600)
        elif action == "hang-with-gil":
            ctypes.PyDLL(None).sleep(3600)
        elif action == "raise":
            raise ZeroDivisionError("scripted")
        elif action == "wait":
            while order.exists():
                time.sleep(0.02)


@dataclass(frozen=True)
class Scripted(Recipe):
    name = "scripted"

    script: Script | None = None
    group_size: int = 4
    fit_sample: int = 6
    read_side: int = 64

    def _enter(self, stage, description):
        if self.script and description["number"] >= 0:
            self.script.enter(stage, int(description["number"]))

    def describe_settings(self):
        return {"version": 1}

    def solve_settings(self):
        return {"group_size": self.group_size}

    def describe(self, picture):
        low, high, _ = picture.rgb[0, 0].tolist()
        description = {
            "number": np.array(low + 256 * high if picture.shape[0] == SIDE else -1),
            "summary": picture.rgb[:4, :4].mean((0, 1), np.float32),
            "grey": picture.rgb[..., 1],
        }
        self._enter("describe", description)
        return description

    def fit(self, sample, guidance):
        for description in sample.values():
            self._enter("fit", description)
        return {"level": np.mean([d["summary"][0] for d in sample.values()], keepdims=True)}

    def solve(self, members, model):
        level = (model["level"][0] + np.mean([m.description["summary"][1] for m in members])) / 2
        for member in members:
            self._enter("solve", member.description)
            mask = Image.fromarray(member.description["grey"] > level)
            mask = np.array(mask.resize(member.picture().shape[::-1]))
            yield Outcome({"mask": mask}, confidence=level / 255)


@dataclass(frozen=True)
class Guided(Scripted):
    """Its model depends on its reference and corrections, and tells classes by their numbers."""

    name = "guided"

    reference: int = 6

    @property
    def reference_size(self):
        return self.reference

    @property
    def corrections_used(self):
        return 3

    def fit_settings(self):
        return {"reference": self.reference}

    def as_reference(self, description):
        return {"number": description["number"]}

    def fit(self, sample, guidance):
        reference = np.array([each["number"] for each in guidance.reference], int)
        shift = 3 * (reference @ np.arange(1, len(reference) + 1) % 11)
        shift += 50 * sum(each.mask().mean() for each in guidance.corrected)
        return {
            "level": super().fit(sample, guidance)["level"] + shift,
            "reference": reference,
            "tens": np.unique([each["number"] // 10 for each in sample.values()]),
        }

    def match(self, description, models):
        return np.array(
            [(description["number"] // 10 in m["tens"]) / len(m["tens"]) for m in models]
        )


if __name__ == "__main__":
    from cosegd import cli
    from cosegd.methods import registry
    from tests import scripted

    script = scripted.Script(Path(sys.argv.pop(1)))
    registry.build = lambda name, options: scripted.Scripted(script, options.group_size or 4)
    cli.main()
