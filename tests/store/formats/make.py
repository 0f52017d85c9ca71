"""Write this release's sample store, once, when a format is released. Never replace one.

python -m tests.store.formats.make
"""

import hashlib
import json
from functools import partial
from pathlib import Path

import fsspec
from PIL import Image

import cosegd
from cosegd.engine.job import run_job
from cosegd.engine.request import Request
from cosegd.methods import registry
from cosegd.methods.kim2010 import segmenter
from cosegd.methods.options import Options
from cosegd.store.corrections import Decision, decide, drawn, undo
from cosegd.store.schema import FORMAT_VERSION
from cosegd.store.writer import open_beside_a_job
from tests.engine.driving import threaded_client
from tests.scripted import Scripted, write_classes

FORMATS = Path(__file__).parent


def _digest(array):
    return f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"


def _facts(result):
    names = ("label", "path", "hash", "width", "height", "confidence", "present", "group", "box")
    facts = {name: getattr(result, name) for name in names}
    facts["regions"] = [_digest(result.regions(k)) for k in result.ks]
    for key, read in {
        "guess": lambda: _digest(result.guess),
        "parts": lambda: _digest(result.parts),
        "description": lambda: {name: _digest(a) for name, a in result.description.items()},
    }.items():
        try:
            facts[key] = read()
        except cosegd.CosegdError:
            facts[key] = None
    return facts


def everything(store):
    """All that a reader can get from a store, as JSON."""
    runs = [run["id"] for run in cosegd.open(store).status()["runs"]]
    views = {str(run): cosegd.open(store, run=run) for run in (None, *runs)}
    found = {
        name: {"images": [_facts(result) for result in view], "refused": view.refused()}
        for name, view in views.items()
    }
    return json.loads(json.dumps(found))


def _write_photos(photos):
    write_classes(photos, cat=range(3), **{"pruned \u732b": range(2, 4)})
    (photos / "cat/empty.png").touch()
    (photos / "disc").mkdir()
    sky = Image.linear_gradient("L").resize((96, 24)).convert("RGB")
    sky.paste(
        "red", (38, 2), Image.radial_gradient("L").resize((20, 20)).point(lambda v: 255 * (v < 150))
    )
    sky.save(photos / "disc/1.png")


def _correct(store):
    first, second, third = cosegd.open(store).images("cat")
    decisions = [drawn(first.subject, ~first.mask), Decision(second.subject, "accept")]
    with open_beside_a_job(store) as writer:
        decide(writer, decisions)
        undo(writer, decide(writer, [Decision(third.subject, "reject")]))


def write(folder):
    folder.mkdir()
    _write_photos(folder / "photos")
    # A store records where its sources were, so they are read from a place on no machine.
    fsspec.filesystem("memory").put(str(folder / "photos"), "/photos", recursive=True)
    with threaded_client() as client:

        def run(build, source="memory://photos", flat=False, **options):
            request = Request([source], folder / "store", client=client, **options)
            assert run_job(request, build, flat=flat)["faults"] == []

        run(Scripted, classes=["cat"], limit=2)
        run(Scripted, classes=["cat", "disc"])
        run(Scripted, classes=["pruned \u732b"], prune=True)
        for name, options in (("semantic", {"preset": "fast"}), ("paper", {"parts": 3})):
            run(partial(registry.build, name, Options(**options)), classes=["disc"])
        run(partial(segmenter.build, [2, "auto"]), "memory://photos/disc", flat=True)
    _correct(folder / "store")
    for name in ("writer.lock", "reserve"):
        (folder / "store" / name).unlink()
    (folder / "expected.json").write_text(json.dumps(everything(folder / "store")) + "\n")


if __name__ == "__main__":
    write(FORMATS / str(FORMAT_VERSION))
