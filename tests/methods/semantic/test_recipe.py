"""The default recipe, whole, with the real backbone."""

import io
import tracemalloc
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

import cosegd
from benchmarks.backdrops import centred, frames, reframed
from benchmarks.labelled import true_mask
from cosegd.engine import tasks
from cosegd.engine.schedule import Schedule
from cosegd.errors import UsageError
from cosegd.evaluation.metrics import jaccard
from cosegd.image.decoding import decode, from_array
from cosegd.image.pieces import without_specks
from cosegd.methods.options import Options
from cosegd.methods.registry import build
from cosegd.methods.running import solve_class
from cosegd.methods.stages import Guidance, Member
from cosegd.sources.composed import compose
from cosegd.store.batches import pack
from cosegd.store.folder import BatchFolder


def recipe(preset=None):
    return build("semantic", Options(preset=preset))


def described(images, preset=None):
    pictures = {f"{n:02}": from_array(image, 500) for n, image in enumerate(images)}
    return {key: recipe(preset).describe(each) for key, each in pictures.items()}, pictures


def outcomes(descriptions, pictures, preset=None):
    found = dict(solve_class(recipe(preset), descriptions, pictures))
    return [found[key] for key in sorted(found)]


def members_of(descriptions, pictures):
    return [Member(key, each, partial(pictures.get, key)) for key, each in descriptions.items()]


def overlaps(found, truths):
    return [jaccard(o.maps["mask"], true) for o, true in zip(found, truths, strict=True)]


@pytest.fixture(scope="module")
def cats():
    composed = list(compose(["cat"], 8))
    return composed, *described([each.rgb for each in composed])


def test_the_masks_are_accurate_and_the_descriptions_small(cats):
    composed, descriptions, pictures = cats
    found = outcomes(descriptions, pictures)
    assert min(overlaps(found, [each.mask for each in composed])) > 0.9
    assert all(each.present and 0.6 < each.confidence <= 1 for each in found)
    assert len(pack(descriptions)) / len(descriptions) < 190_000


@pytest.mark.parametrize(("name", "least"), [("voc/images/mbike", 0.7), ("msrc/images/cow", 0.8)])
def test_accuracy_on_real_photographs(shared, name, least):
    files = sorted((shared / "data" / name).iterdir())[:10]
    masks = cosegd.cosegment([Image.open(file) for file in files])
    assert np.mean(list(map(jaccard, masks, map(true_mask, files)))) > least
    assert all(np.array_equal(mask, without_specks(mask)) for mask in masks)


def test_a_wrong_photo_is_absent_unless_the_class_is_too_small_to_judge(cats):
    _, descriptions, pictures = cats
    wrong, shown = described([data.rocket(), data.coffee()])
    descriptions = {**descriptions, "x": wrong["00"], "y": wrong["01"]}
    pictures = {**pictures, "x": shown["00"], "y": shown["01"]}
    found = outcomes(descriptions, pictures)
    assert [each.present for each in found] == [True] * 8 + [False] * 2
    assert found[-1].maps["mask"].any() and found[-1].confidence == 0
    few = {key: descriptions[key] for key in ("00", "01", "02", "y")}
    assert all(each.present for each in outcomes(few, pictures))


def test_near_copies_count_once_though_they_fill_the_first_of_the_sample(cats):
    _, descriptions, pictures = cats
    logo = Image.fromarray(data.logo()[..., :3])
    wrong, shown = described([logo, logo.resize((120, 120)), logo.crop((15, 0, 500, 485))])
    sample = {f"-{n:03}": wrong[f"{n % 3:02}"] for n in range(130)} | descriptions
    model = recipe().fit(sample, Guidance())
    members = [*members_of(descriptions, pictures), *members_of(wrong, shown)]
    assert [each.present for each in recipe().solve(members, model)] == [True] * 8 + [False] * 3


def test_a_stored_model_is_small_and_finds_its_class_in_a_new_photo(cats):
    composed, descriptions, pictures = cats
    cups = described([each.rgb for each in compose(["cup"], 3)])[0]
    fitted_on = [dict(list(descriptions.items())[:7]), dict(list(cups.items())[:2])]
    models = [recipe().fit(sample, Guidance()) for sample in fitted_on]
    assert sum(array.nbytes for array in models[0].values()) < 5000
    (outcome,) = recipe().solve(members_of(descriptions, pictures)[7:], models[0])
    assert jaccard(outcome.maps["mask"], composed[7].mask) > 0.9
    new = descriptions["07"], cups["02"], described([data.rocket()])[0]["00"]
    matches = np.array([recipe().match(description, models) for description in new])
    assert (matches > 0).tolist() == [[True, False], [False, True], [False, False]]
    assert matches.max() <= 1 and not len(recipe().match(new[0], []))


def test_the_mask_follows_the_class_where_two_objects_share_a_photo(cats):
    composed, descriptions, pictures = cats
    cups = list(compose(["cup"], 3))
    both = described([np.hstack([composed[7].rgb, cups[2].rgb])])
    nothing = np.zeros_like(cups[2].mask)
    for others, true in (
        ((dict(list(descriptions.items())[:4]), pictures), np.hstack([composed[7].mask, nothing])),
        (described([cup.rgb for cup in cups[:2]]), np.hstack([nothing, cups[2].mask])),
    ):
        found = outcomes({**others[0], "z": both[0]["00"]}, {**others[1], "z": both[1]["00"]})
        assert jaccard(found[-1].maps["mask"], true) > 0.8


def test_a_fixed_cameras_scene_is_not_the_object(cats):
    objects = [(each.rgb, each.mask) for each in cats[0]]
    images, truths = zip(*frames(data.coffee(), objects, seed=0), strict=True)
    found = outcomes(*described(images, "fast"), "fast")
    assert np.mean(overlaps(found[:8], truths[:8])) > 0.75
    assert [each.present for each in found] == [True] * 8 + [False] * 3


def photographs(shared, label):
    for file in sorted((shared / "data" / "voc" / "images" / label).iterdir()):
        yield np.asarray(Image.open(file).convert("RGB")), true_mask(file)


@pytest.mark.parametrize("label", ["car", "dog"])
def test_a_hand_held_burst_is_no_fixed_camera(shared, label):
    photo = next(photographs(shared, label))
    images, truths = zip(*reframed(*photo, 8, 0.1, seed=0), strict=True)
    assert min(map(jaccard, cosegd.cosegment(images), truths)) > 0.7


@pytest.mark.parametrize("busy", [False, True], ids=["catalogue", "feeder"])
def test_objects_that_all_stand_in_one_place_are_not_its_background(shared, busy):
    background = data.coffee() if busy else np.full((375, 500, 3), 250, np.uint8)
    objects = [each for each in photographs(shared, "car") if each[1].mean() > 0.1][:10]
    images, truths = zip(*(centred(background, *each, 0.35) for each in objects), strict=True)
    scores = list(map(jaccard, cosegd.cosegment(images), truths))
    assert min(scores) > 0.3 and np.mean(scores) > 0.8


def test_a_few_products_of_one_shape_are_no_static_background(shared):
    plain = np.full((300, 400, 3), 230, np.uint8)
    objects = [each for each in photographs(shared, "mbike") if each[1].mean() > 0.1]
    descriptions = described([centred(plain, *each, 0.5)[0] for each in objects])[0]
    assert not [name for name in recipe().fit(descriptions, Guidance()) if "background" in name]


def test_fitting_a_full_sample_takes_little_more_memory_than_its_tokens(cats, tmp_path):
    shots = list(cats[1].values())
    sample = {
        f"{n:03}": {
            **shots[n % 8],
            "tokens": np.roll(shots[n % 8]["tokens"], 3 * n, axis=1),
            "summary": np.roll(shots[n % 8]["summary"], n),
        }
        for n in range(recipe().fitting.images)
    }
    folder = BatchFolder(str(tmp_path))
    batch = folder.write(pack(sample))
    tracemalloc.start()
    try:
        given = tasks.FitInput(dict.fromkeys(sample, batch), [], {}, {})
        tasks.fit(Schedule.of(recipe()).fit, given, tasks.Context(recipe(), folder, 60))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.1 * sum(each["tokens"].nbytes for each in sample.values())


def test_an_object_under_one_percent_does_not_flood_its_image():
    images, truths = [], []
    for n, photo in enumerate((data.grass(), data.gravel(), data.moon())):
        image, true = np.dstack([photo[:384]] * 3), np.zeros((384, 512), bool)
        place = np.s_[60 + 90 * n :, 80 + 130 * n :]
        image[place][:36, :48] = Image.fromarray(data.chelsea()[:, 20:400]).resize((48, 36))
        true[place][:36, :48] = True
        images.append(image), truths.append(true)
    assert truths[0].mean() < 0.01
    assert min(map(jaccard, cosegd.cosegment(images), truths)) > 0.6


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 700, 3), (3000, 2, 3), (9, 13)])
def test_any_shape_gets_a_mask(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    (mask,) = cosegd.cosegment([image], preset="default" if shape[0] == 3000 else "fast")
    assert mask.shape == shape[:2] and mask.dtype == bool


def test_one_colour_has_no_object():
    flat = [np.full((40, 60, 3), 25 * n, np.uint8) for n in range(8)]
    assert not np.any(cosegd.cosegment(flat, preset="fast"))
    assert cosegd.cosegment([]) == []


def test_order_and_copies_change_no_mask(cats):
    a, b, c = (each.rgb for each in cats[0][:3])
    masks = cosegd.cosegment([a, b, c], preset="fast")
    again = cosegd.cosegment([c, a, a.copy(), b], preset="fast")
    assert np.array_equal(again, [masks[n] for n in (2, 0, 0, 1)])


def test_every_form_of_a_picture_gives_its_mask(cats):
    def mask(image, kind, **options):
        image.save(file := io.BytesIO(), kind, **options)
        picture = decode(file.getvalue(), 500)
        description = recipe("fast").describe(picture)
        return outcomes({"a": description}, {"a": picture}, "fast")[0].maps["mask"]

    clean = Image.fromarray(cats[0][0].rgb)
    grey = ImageOps.grayscale(clean)
    (exif := Image.Exif())[0x0112] = 6
    expected = mask(clean, "PNG")
    assert np.array_equal(mask(clean.rotate(90, expand=True), "PNG", exif=exif), expected)
    assert np.array_equal(mask(clean.convert("RGBA"), "WEBP", lossless=True), expected)
    assert jaccard(mask(clean.convert("CMYK"), "JPEG", quality=95), expected) > 0.97
    assert jaccard(mask(clean.quantize(), "GIF"), expected) > 0.95
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert np.array_equal(mask(deep, "TIFF"), in_grey := mask(grey, "PNG"))
    assert jaccard(in_grey, expected) > 0.9


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ("photos", {}, "reads a folder"),
        (np.zeros((9, 9, 3)), {}, r"pass \[image\]"),
        ([np.zeros(4)], {}, "image 0"),
        ([], {"preset": "quick"}, "fast, default, best"),
    ],
)
def test_a_wrong_call_says_what_to_do(images, options, message):
    with pytest.raises(UsageError, match=message):
        cosegd.cosegment(images, **options)
