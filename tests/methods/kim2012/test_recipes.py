"""The paper and classic recipes, whole."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from skimage import data

import cosegd
from cosegd import cli
from cosegd.errors import UsageError
from cosegd.evaluation.metrics import jaccard
from cosegd.image.decoding import from_array
from cosegd.methods.kim2012.histograms import Regions
from cosegd.methods.options import Options
from cosegd.methods.registry import build
from cosegd.methods.running import solve_class

DEFAULTS = {"paper": build("paper", Options()), "classic": build("classic", Options())}
ALL = {
    **DEFAULTS,
    "literal": build("paper", Options(literal=True)),
    "parts": build("paper", Options(parts=5)),
}
ROWS, COLUMNS = np.indices((80, 160))


def scene(x, y, radius, seed):
    """A red ball on grass."""
    ball = np.hypot(COLUMNS - x, ROWS - y) < radius
    grass = data.grass()[80 * seed :][:80, :160, None] * [0.3, 0.6, 0.2] + 40
    return np.where(ball[..., None], [200, 50, 40], grass).astype(np.uint8), ball


def described(images):
    pictures = {key: from_array(image, 320) for key, image in images.items()}
    return {key: ALL["paper"].describe(each) for key, each in pictures.items()}, pictures


def solved(recipe, descriptions, pictures, keys=None):
    return dict(solve_class(recipe, {key: descriptions[key] for key in keys or pictures}, pictures))


@pytest.fixture(scope="module")
def balls():
    places = [(28, 24, 14), (130, 54, 17), (80, 40, 32), (30, 58, 9)]
    images, truths = zip(*(scene(*place, seed) for seed, place in enumerate(places)), strict=True)
    return images, truths, described(dict(enumerate(images)))


@pytest.fixture(scope="module")
def odd():
    noise = np.random.default_rng(0).integers(0, 256, (3000, 2, 3), np.uint8)
    speck = np.full((100, 200, 3), 230, np.uint8)
    speck[46:54, 96:104] = 20
    return described(
        {
            "pixel": noise[:1, :1],
            "flat": np.full((20, 90, 3), 77, np.uint8),
            "row": noise[None, :50, 0],
            "column": noise,
            "two colours": np.repeat(np.array([[0, 255]], np.uint8), 40, axis=1).repeat(9, axis=0),
            "speck": speck,
        }
    )


@pytest.mark.parametrize("group_size", [1, 15])
@pytest.mark.parametrize("name", DEFAULTS)
def test_the_mask_follows_the_object(name, group_size, balls):
    _, truths, stored = balls
    outcomes = solved(build(name, Options(group_size=group_size)), *stored)
    for key, truth in enumerate(truths):
        assert jaccard(outcomes[key].maps["mask"], truth) > 0.8
        assert 0.5 < outcomes[key].confidence <= 1


@pytest.mark.parametrize("name", ALL)
def test_odd_images_work_alone_and_together(name, odd):
    pictures = odd[1]
    for keys in (list(pictures), ["pixel", "flat"], *([key] for key in pictures)):
        for key, outcome in solved(ALL[name], *odd, keys).items():
            assert all(each.shape == pictures[key].shape for each in outcome.maps.values())
            assert 0 <= outcome.confidence <= 1
            mask = outcome.maps["mask"]
            if key in ("pixel", "flat"):
                assert not mask.any()
            if key == "speck" and name in DEFAULTS:
                assert mask[50, 100] and mask.mean() < 0.01


@pytest.mark.parametrize("side", [5, 20, 90])
def test_classic_finds_an_object_on_a_plain_background(side):
    truth = np.zeros((120, 320), bool)
    truth[20 : 20 + side, 150 : 150 + side] = True
    (mask,) = cosegd.cosegment([np.where(truth, 20, 230).astype(np.uint8)], "classic")
    assert jaccard(mask, truth) > 0.9


def test_two_parts_are_the_mask_and_its_complement(balls):
    for outcome in solved(build("paper", Options(parts=2)), *balls[2]).values():
        assert np.array_equal(outcome.maps["parts"] == 1, outcome.maps["mask"])


def test_parts_mean_the_same_in_each_image():
    images, truths = {}, {}
    for key, (x, horizon) in enumerate([(45, 25), (115, 35), (80, 45)]):
        ground, ball = scene(x, 42, 20 + key, key)
        truths[key] = np.where(ball, 2, horizon > ROWS)
        images[key] = np.where(truths[key][..., None] == 1, np.uint8([120, 170, 240]), ground)
    outcomes = solved(build("paper", Options(parts=3)), *described(images))
    parts = np.array([outcomes[key].maps["parts"] for key in images])
    truth = np.array(list(truths.values()))
    assert all(jaccard(parts == label, truth == label) > 0.9 for label in range(3))


def test_groups_gather_images_that_look_alike(balls):
    images = {str(key): image for key, image in enumerate(balls[0])}
    for key in "13":
        images[key] = images[key][..., [2, 0, 1]]
    order = list(solved(build("classic", Options(group_size=2)), *described(images)))
    assert sorted(order[:2]) in (["0", "2"], ["1", "3"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("paper", Options(parts=1)),
        ("paper", Options(parts=17)),
        ("paper", Options(weights="x")),
        ("classic", Options(preset="fast")),
        ("classic", Options(parts=3)),
        ("classic", Options(literal=True)),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(name, options):
    with pytest.raises(UsageError):
        build(name, options)


def test_neither_recipe_opens_a_connection_or_loads_a_model():
    program = """
import json, sys
events = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and events.append(event))
import numpy as np, cosegd
image = np.pad(np.full((10, 20), 200, np.uint8), ((5, 5), (30, 30)))
areas = [int(cosegd.cosegment([image], name)[0].sum()) for name in ("paper", "classic")]
print(json.dumps([events, areas, list(sys.modules)]))
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    events, areas, modules = json.loads(output.stdout)
    assert events == []
    assert areas == pytest.approx([200, 200], rel=0.2)
    assert not {"cosegd.models", "onnxruntime", "huggingface_hub", "safetensors"} & set(modules)


def test_a_job_stores_steps_and_parts_and_shares_its_descriptions(balls, tmp_path, client):
    images, truths, _ = balls
    (tmp_path / "ball").mkdir()
    for key, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"ball/{key}.png")
    job = {"sources": tmp_path / "ball", "store": tmp_path / "store", "client": client}
    results = cosegd.run(**job, recipe="paper", parts=3, progress=False)
    export = ["export", str(job["store"]), "--format", "parts", "--out", str(tmp_path / "out")]
    cli.cosegd.main(export, standalone_mode=False)
    for result, truth in zip(results.images(), truths, strict=True):
        assert jaccard(result.mask, truth) > 0.8
        assert np.array_equal(Image.open(tmp_path / "out/ball" / result.path), result.parts)
        regions = Regions.from_arrays(result.description, np.zeros((1, 64), np.float32), 8)
        assert np.diff(regions.hierarchy.starts).tolist() == [400, 100, 30, 10]
        assert regions.affinity.sum(axis=1).min() > 0
    assert max(result.parts.max() for result in results.images()) == 2
    assert cosegd.run(**job, recipe="classic", progress=False).summary["described"] == 0


def test_accuracy_on_photographs(shared):
    files = sorted((shared / "data/msrc/images/cow").iterdir())[::4]
    stored = described({file.stem: np.array(Image.open(file)) for file in files})
    for name, least in (("paper", 0.73), ("classic", 0.75)):
        overlaps = [
            jaccard(
                o.maps["mask"], np.array(Image.open(shared / f"data/msrc/masks/cow/{key}.png")) > 0
            )
            for key, o in solved(DEFAULTS[name], *stored).items()
        ]
        assert np.mean(overlaps) > least
