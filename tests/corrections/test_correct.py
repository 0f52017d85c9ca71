"""`cosegd correct`, given what people and their tools really hand back."""

import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import cosegd
from cosegd.corrections.telling import Known, Similarity, similarity
from cosegd.errors import UsageError
from cosegd.image import coco_masks
from cosegd.image.pieces import numbered_pieces
from cosegd.markers import EXPORT_LIST
from cosegd.store import upkeep
from cosegd.store.writer import open_writer
from tests.results.stores import Photo, add_run, block
from tests.scripted import write_classes

SHAPE = (90, 120)
EDITED = ["01.jpg", "04.jpg", "07.jpg"]
PATCH = block(2, 2, 14, 14, SHAPE)


def blob(seed, shift=0):
    """Several pieces, with holes and specks."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 6)
    mask = (noise > 0) & block(20, 20, 115, 85, SHAPE)
    mask[35:80, 45:90], mask[45:53, 70:78], mask[88, 3] = True, False, True
    return np.roll(mask, shift, 1)


def fitted(shift=0):
    """The same photographs each time, with other masks."""
    photos = {
        f"{n:02}.jpg": Photo(blob(n, shift), data=Photo(blob(n)).encoded()) for n in range(12)
    }
    photos["11.jpg"].present = False
    return {"cat": photos, "dog": {"01.jpg": Photo(blob(99))}}


@pytest.fixture
def store(tmp_path):
    add_run(tmp_path / "store", fitted(), source=tmp_path / "photos")
    return tmp_path / "store"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def export(store, out, format="png", **options):
    cosegd.open(store).export(out, format, progress=False, workers=1, **options)


def corrected(store):
    return [result.path for result in cosegd.open(store).images(corrected=True)]


def save(file, values):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values * np.uint8(255) if values.dtype == bool else values).save(file)


def edit_pngs(out, ink=255):
    for path in EDITED:
        file = (out / "cat" / path).with_suffix(".png")
        save(file, np.where(PATCH, np.uint8(ink), np.array(Image.open(file))))


def add_patches(whole):
    cat = next(each["id"] for each in whole["categories"] if each["name"] == "cat")
    for image in whole["images"]:
        if image["masks"][0]["label"] == "cat" and image["masks"][0]["path"] in EDITED:
            patch = {"segmentation": [[2, 2, 14, 2, 14, 14, 2, 14]], "category_id": cat}
            whole["annotations"].append(
                {"id": 9000 + image["id"], "image_id": image["id"], **patch}
            )


def as_cvat(whole):
    """Polygons are rounded, run lengths are lists, and our own keys are gone."""
    keys = ("id", "file_name", "width", "height")
    whole["images"] = [{key: image[key] for key in keys} for image in whole["images"]]
    for annotation in whole["annotations"]:
        shape = annotation["segmentation"]
        if isinstance(shape, dict):
            flat = coco_masks.decode(shape, *SHAPE).ravel("F")
            ends = np.flatnonzero(np.diff(flat, prepend=False))
            shape["counts"] = np.diff(ends, prepend=0, append=flat.size).tolist()
        else:
            annotation["segmentation"] = [[round(n) for n in ring] for ring in shape]


def as_label_studio(whole):
    """Outer contours only, an annotation for each, and uploads have a prefix and no folder."""
    as_cvat(whole)
    for image in whole["images"]:
        name = image["file_name"].rpartition("/")[2]
        image.update(file_name=f"images\\3fa85f64-{name}", width=None, height=None)
    traced = []
    for annotation in whole["annotations"]:
        mask = coco_masks.decode(annotation["segmentation"], *SHAPE).view(np.uint8)
        for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            traced.append(annotation | {"segmentation": [contour.ravel().tolist()]})
    whole["annotations"] = traced


def through(tool, out, edit=add_patches):
    """The path of the JSON that comes back."""
    file = next(out.glob("**/*.json"))
    whole = json.loads(file.read_text())
    edit(whole)
    if tool:
        tool(whole)
        file = out.parent / "back.json"
    file.write_text(json.dumps(whole))
    return file


@pytest.mark.parametrize("refitted", [False, True])
@pytest.mark.parametrize("with_list", [False, True])
@pytest.mark.parametrize(
    ("format", "options"), [("png", {"empty": True}), ("instances", {"guess": True})]
)
def test_a_whole_export_yields_its_edits(store, out, format, options, with_list, refitted):
    export(store, out, format, **options)
    edit_pngs(out, 255 if format == "png" else 40)
    if not with_list:
        (out / EXPORT_LIST).unlink()
    if refitted:
        add_run(store, fitted(shift=3))
    done = cosegd.correct(store, out)
    assert (done.masks, done.labels, corrected(store)) == (3, ("cat",), EDITED)
    given = np.array(Image.open(out / "cat/04.png")) > 0
    assert np.array_equal(cosegd.open(store).image("cat", "04.jpg").mask, given)
    assert cosegd.correct(store, out).revision is None


def as_masks(whole):
    """Polygons come back as run lengths."""
    for annotation in whole["annotations"]:
        mask = coco_masks.decode(annotation["segmentation"], *SHAPE)
        annotation["segmentation"] = coco_masks.encode(mask)
    as_cvat(whole)


@pytest.mark.parametrize("tool", [None, as_cvat, as_label_studio, as_masks])
@pytest.mark.parametrize("options", [{}, {"polygons": True}, {"polygons": True, "split": [1.0]}])
def test_coco_comes_back_through_tools_after_a_refit(store, out, options, tool):
    export(store, out, "coco", **options)
    add_run(store, fitted(shift=3))
    cosegd.correct(store, through(tool, out))
    assert corrected(store) == EDITED
    assert cosegd.open(store).image("cat", "01.jpg").mask[3:12, 3:12].all()


@pytest.mark.parametrize(
    ("format", "options", "tool", "told"),
    [
        ("png", {}, None, True),
        ("png", {}, "no list", False),
        ("coco", {}, None, True),
        ("coco", {}, as_cvat, False),
        ("coco", {"polygons": True}, None, False),
    ],
)
def test_it_asks_once_the_exported_masks_are_pruned(store, out, format, options, tool, told):
    export(store, out, format, **options)
    add_run(store, fitted(shift=3))
    upkeep.prune(store, superseded=True)
    if format == "png":
        edit_pngs(out)
        if tool:
            (out / EXPORT_LIST).unlink()
    back = out if format == "png" else through(tool, out)
    if not told:
        with pytest.raises(UsageError, match=r"prune --superseded.*--if-unsure take"):
            cosegd.correct(store, back)
        assert not corrected(store)
    chosen = {} if told else {"classes": "cat", "path": EDITED, "if_unsure": "take"}
    cosegd.correct(store, back, **chosen)
    assert corrected(store) == EDITED


def test_it_asks_where_most_masks_differ_a_little(store, out):
    for number in range(10):
        save(out / f"cat/{number:02}.png", blob(number) | block(0, 0, 2, 2, SHAPE))
    with pytest.raises(UsageError, match=r"00\.png \(and 9 more\).*a little"):
        cosegd.correct(store, out)
    assert cosegd.correct(store, out, if_unsure="skip").masks == 0
    assert cosegd.correct(store, out, path="03.jpg").masks == 1


@pytest.mark.parametrize("untouched", [0, 3])
def test_it_asks_about_even_one_mask_that_was_only_traced_again(store, out, untouched):
    for number in range(untouched):
        save(out / f"cat/{number:02}.png", blob(number))
    save(out / "cat/05.png", np.roll(blob(5), 1, axis=1))
    with pytest.raises(UsageError, match=r"05\.png.*along the outline"):
        cosegd.correct(store, out)
    for number in (6, 7):
        save(out / f"cat/{number:02}.png", ~blob(number))
    assert cosegd.correct(store, out, if_unsure="skip").masks == (2 if untouched else 3)


@pytest.mark.parametrize("polygons", [False, True])
def test_filling_one_masks_holes_is_an_edit_where_the_others_keep_theirs(store, out, polygons):
    export(store, out, "coco", polygons=polygons)

    def fill(whole):
        largest = whole["annotations"][0]
        mask = ndimage.binary_fill_holes(coco_masks.decode(largest["segmentation"], *SHAPE))
        rings = [ring.ravel().tolist() for ring in coco_masks.polygons(mask)]
        largest["segmentation"] = rings if polygons else coco_masks.encode(mask)

    cosegd.correct(store, through(as_cvat, out, fill))
    assert corrected(store) == ["00.jpg"]


def test_one_pixel_is_an_edit_and_so_is_a_cut(store, out):
    export(store, out, "instances")
    one, two = (np.array(Image.open(out / f"cat/0{n}.png")) for n in (1, 2))
    one[0, 0] = 1
    two[:45][two[:45] == 1] = 77
    save(out / "cat/01.png", one)
    save(out / "cat/02.png", two)
    before = len(cosegd.open(store).image("cat", "02.jpg").instances)
    assert cosegd.correct(store, out).masks == 2
    assert len(cosegd.open(store).image("cat", "02.jpg").instances) == before + 1


def test_a_deleted_object_is_an_empty_mask_and_an_untouched_task_is_not(store, out):
    export(store, out, "coco")

    def keep(wanted):
        def edit(whole):
            whole["annotations"] = [each for each in whole["annotations"] if wanted(each)]

        return edit

    cosegd.correct(store, through(as_cvat, out, keep(lambda each: each["image_id"] != 3)))
    result = cosegd.open(store).image("cat", "02.jpg")
    assert (corrected(store), result.present) == (["02.jpg"], False)

    def from_nothing(whole):
        add_patches(whole)
        keep(lambda each: each["id"] > 9000)(whole)

    done = cosegd.correct(store, through(as_cvat, out, from_nothing))
    assert done.masks == 3 and "no annotation" in done.notes[0]


def test_an_old_export_does_not_replace_newer_work(store, out):
    cosegd.correct(store, {"cat/00.jpg": PATCH})
    export(store, out)
    cosegd.correct(store, {("cat", "00.jpg"): ~PATCH})
    assert cosegd.correct(store, out).masks == 0
    (out / EXPORT_LIST).unlink()
    with pytest.raises(UsageError, match="an earlier correction"):
        cosegd.correct(store, out)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16", "ones", "soft", "layer"])
def test_a_png_may_be_saved_in_any_mode(store, out, mode):
    grey = PATCH * np.uint8(255)
    special = {
        "ones": PATCH.astype(np.uint8),
        "I;16": PATCH * np.uint16(65535),
        "soft": np.where(ndimage.binary_dilation(PATCH) ^ PATCH, np.uint8(60), grey),
        "layer": np.dstack([np.full_like(grey, 200), grey * 0, grey * 0, grey]),
    }
    image = (
        Image.fromarray(special[mode]) if mode in special else Image.fromarray(grey).convert(mode)
    )
    (out / "CAT").mkdir(parents=True)
    image.save(out / "CAT/11.PNG")
    cosegd.correct(store, out)
    result = cosegd.open(store).image("cat", "11.jpg")
    assert result.present and np.array_equal(result.mask, PATCH)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("cat/05.png", PATCH.T, "is 90x120, and the image cat/05.jpg is 120x90"),
        ("cat/nobody.png", PATCH, "is of no image"),
        ("cow/05.png", PATCH, "'cow' is no class"),
        ("cat/05.jpg", PATCH, "is no PNG"),
        ("cat/05.png", np.where(PATCH, 255, blob(5)).astype(np.uint8), "the values 1, 255"),
    ],
)
def test_a_bad_mask_is_named_and_nothing_is_taken(store, out, command, name, values, message):
    save(out / "cat/00.png", PATCH)
    save(out / name, values)
    (rejects := out.with_name("reject.txt")).write_text("cat/01.jpg")
    failed = command("correct", store, "--masks", out, "--reject", rejects)
    assert failed.returncode == 2 and str(out / name) in failed.stderr and message in failed.stderr
    assert not cosegd.open(store).corrections()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole["annotations"][0].update(segmentation=[]), "has no outline"),
        (lambda whole: whole["annotations"][0]["segmentation"].update(counts=[5]), "do not add up"),
        (lambda whole: whole["images"][0].update(width=7), "is 7x90"),
        (lambda whole: whole["images"][0].update(file_name="x.jpg"), "x.jpg.* is of no image"),
        (lambda whole: whole["categories"][0].update(name="chair"), "'chair' is no class"),
        (lambda whole: whole["images"][0].pop("file_name"), "'file_name' is missing"),
    ],
)
def test_bad_coco_is_named(store, out, damage, message):
    export(store, out, "coco")
    with pytest.raises(UsageError, match=f"back.json.*{message}"):
        cosegd.correct(store, through(lambda whole: (as_cvat(whole), damage(whole)), out))
    assert not corrected(store)


def test_rejecting_listing_clearing_and_undoing(store, tmp_path, command):
    file = tmp_path / "reject.txt"
    file.write_text('# blurred\r\ncat\\02.jpg\r\n\r\n "dog/01.jpg" \r\n', "utf-8-sig")
    with open_writer(store):  # as a running job does
        assert (
            "Rejected 2 images (revision 1)" in command("correct", store, "--reject", file).stdout
        )
    assert len(cosegd.open(store)) == 11
    first = command("correct", store).stdout.splitlines()[1]
    assert first.split()[:3] == ["cat/02.jpg", "rejected", "1"]
    assert command("correct", store, "--clear").returncode == 2
    assert "Cleared 1" in command("correct", store, "--clear", "--classes", "dog").stdout
    listed = json.loads(command("correct", store, "--json").stdout)
    assert [(each["label"], each["verdict"]) for each in listed] == [("cat", "reject")]
    assert "That undid revision 2" in command("correct", store, "--undo").stdout
    assert len(cosegd.open(store).corrections()) == 2
    command("correct", store, "--undo", 1)
    assert len(cosegd.open(store)) == 13
    file.write_text("cat/02.jpg\ncat/nobody.jpg\n")
    assert "line 2: there is no image" in command("correct", store, "--reject", file).stderr


def test_exported_corrections_go_into_another_store_with_other_names(store, out, tmp_path):
    two = PATCH * np.uint8(1) + block(14, 2, 30, 14, SHAPE) * np.uint8(2)
    masks = {"cat/00.jpg": PATCH, "cat/01.jpg": two, "cat/11.jpg": PATCH}
    cosegd.correct(store, masks, reject=["cat/03.jpg"], accept=["cat/04.jpg"])
    cosegd.open(store).corrections().export(out)
    renamed = fitted(shift=3)
    renamed["cat"]["new.jpg"] = renamed["cat"].pop("01.jpg")
    add_run(other := tmp_path / "other", renamed)
    done = cosegd.correct(other, out, reject=out / "rejected.txt", accept=out / "accepted.txt")
    assert (done.masks, done.rejected, done.accepted) == (3, 1, 1)
    assert np.array_equal(cosegd.open(other).image("cat", "new.jpg").instance_map, two)


def test_the_next_run_fits_only_the_corrected_class(tmp_path, run_scripted):
    photos = write_classes(tmp_path / "photos", cat=range(3), dog=range(3, 6))
    run_scripted(photos, store := tmp_path / "store")
    cosegd.correct(store, {"cat/001.png": block(2, 2, 9, 9)}, reject=["cat/002.png"])
    shutil.move(photos / "cat/001.png", photos / "cat/moved.png")
    assert run_scripted(photos, store)["fitted"] == 1
    assert [each.path for each in cosegd.open(store).corrections()] == ["002.png", "moved.png"]


@given(st.integers(0, 10**6), st.sampled_from([np.round, np.floor, np.ceil, np.asarray]))
def test_rounded_polygons_are_ours_and_a_small_patch_is_not(seed, rounding):
    mask = blob(seed)
    rings = [rounding(ring).ravel().tolist() for ring in coco_masks.polygons(mask)]
    back, known = coco_masks.decode(rings, *SHAPE), Known(mask, numbered_pieces(mask))
    assert similarity(back, known, polygons=True) is Similarity.SAME
    back[65:68, 55:58] = False
    assert similarity(back, known, polygons=True) is not Similarity.SAME
