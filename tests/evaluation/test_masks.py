"""What the values of truth masks are taken to mean."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import cosegd
from cosegd.errors import CosegdError, UsageError
from cosegd.evaluation.truth.masks import read_mask
from cosegd.evaluation.truth.vocabularies import colour_of
from tests.results.stores import Photo, add_run, block

OBJECT, OTHER, RIM = block(8, 8, 24, 16), block(0, 0, 4, 4), block(8, 16, 24, 17)
VOC_PALETTE = [channel for index in range(256) for channel in colour_of(index)]


def paletted(indices, palette=VOC_PALETTE):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    return image


def painted(inside, outside=0, other=None):
    rgb = np.full((*OBJECT.shape, np.size(inside)), outside, np.uint8)
    rgb[OBJECT], rgb[OTHER] = inside, outside if other is None else other
    return Image.fromarray(rgb.squeeze())


MASKS = {
    "bits.png": Image.fromarray(OBJECT),
    "ones.png": painted(1),
    "grey.bmp": painted(255),
    "grey.gif": painted(255),
    "lossy.jpg": painted((255, 255, 255)),
    "deep.tif": Image.fromarray(OBJECT * np.uint16(65535)),
    "white.png": painted((255, 255, 255)),
    "white.bmp": painted((255, 255, 255)),
    "red.png": painted((255, 0, 0)),
    "red.bmp": painted((128, 0, 0)),
    "alpha.png": painted((0, 0, 0, 255), (9, 9, 9, 0)),
    "opaque.png": painted((255, 255, 255, 255), (0, 0, 0, 255)),
    "soft.png": Image.fromarray(np.where(OBJECT, 255, np.arange(32) * 2).astype(np.uint8)),
    "white-first.png": paletted(~OBJECT, [255, 255, 255, 0, 0, 0]),
    "blue-first.png": paletted(~OBJECT, [9, 9, 200, 0, 0, 0]),
    "no-palette.png": paletted(OBJECT, [0] * 768),
    "one-index.png": paletted(OBJECT),
    "voc.png": paletted(OBJECT * 8 + OTHER * 15),
    "voc-grey.png": painted(8, other=15),
    "voc-rgb.png": painted((64, 0, 0), other=(192, 128, 128)),
    "15_1_s_GT.bmp": painted((0, 192, 128), (0, 128, 0), (0, 0, 0)),
    "15_2_s_GT.bmp": painted((0, 192, 128), (0, 128, 0), (64, 0, 0)),  # VOC's cat is a mountain
    "msrc.png": painted((0, 192, 128), (128, 64, 128)),
}


@pytest.mark.parametrize("name", MASKS)
def test_every_form_gives_the_same_mask(tmp_path, name):
    MASKS[name].save(tmp_path / name)
    inside, scored = read_mask(tmp_path / name, "Cats")
    assert np.array_equal(inside, OBJECT)
    assert scored is None


def test_vocs_outline_is_not_scored_and_another_class_is_no_object(tmp_path):
    paletted(OBJECT * 14 + RIM * 255).save(tmp_path / "a.png")
    inside, scored = read_mask(tmp_path / "a.png", "mbike")
    assert np.array_equal(inside, OBJECT)
    assert np.array_equal(scored, ~RIM)
    with pytest.raises(CosegdError, match="values 0, 14, 255"):
        read_mask(tmp_path / "a.png", "cat")


def grown(steps):
    grow = ndimage.maximum_filter if steps > 0 else ndimage.minimum_filter
    return grow(OBJECT, 2 * abs(steps) + 1)


def levels(*pairs, background=0):
    values = np.full(OBJECT.shape, background, np.uint8)
    for mask, value in pairs:
        values[mask] = value
    return Image.fromarray(values)


@pytest.fixture
def score(tmp_path):
    """The Jaccard of OBJECT, as a cat's mask, against the truth in each of three files."""
    photos = {f"{n}.jpg": Photo(OBJECT, data=bytes([n])) for n in range(3)}
    add_run(tmp_path / "store", {"cat": photos})
    (folder := tmp_path / "set/truth").mkdir(parents=True)

    def jaccard(image, files=(), **options):
        for n in range(3):
            (image[n] if isinstance(image, list) else image).save(folder / f"{n}.png")
        for name, text in dict(files).items():
            (folder.parent / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return cosegd.evaluate(tmp_path / "store", folder, **options)["jaccard"]

    return jaccard


@pytest.mark.parametrize("objects", [None, "any"])
@pytest.mark.parametrize(
    ("inside", "outside", "border"), [(1, 2, 3), (0, 1, 2), (1, 0, 2), (255, 0, 128), (1, 0, 255)]
)
def test_a_trimaps_border_is_not_scored(score, inside, outside, border, objects):
    trimap = levels((grown(1), border), (grown(-1), inside), background=outside)
    assert score(trimap, objects=objects) == 100


def test_what_is_not_scored_can_be_named(score):
    trimap = levels((grown(1), 3), (grown(-1), 1), background=2)
    assert score(trimap, objects=1) == 100
    assert score(trimap, objects=1, ignore="none") == pytest.approx(100 * 84 / 128, abs=0.01)
    assert score(trimap, objects=[1, 3]) == pytest.approx(100 * 128 / 180, abs=0.01)
    assert score(levels((grown(1), 40), (grown(-1), 7)), ignore=40) == 100


@pytest.mark.parametrize("objects", [None, "any", "128-255", [153, 204, 255]])
def test_annotators_votes_go_to_the_majority(score, objects):
    votes = levels(*((grown(2 - n), 51 * (n + 1)) for n in range(5)))
    assert score(votes, objects=objects) == 100


def test_classes_in_spread_greys_are_not_votes_and_255_is_one_of_them(score):
    classes = levels((block(0, 0, 32, 8), 170), (block(0, 16, 32, 24), 255), (OBJECT, 85))
    with pytest.raises(CosegdError, match="values 0, 85, 170, 255"):
        score(classes)
    assert score(classes, objects=85) == 100
    assert score(classes, objects="any") == 20


def test_many_classes_are_no_soft_edge(score):
    many = np.where(OBJECT, 7, 100 + np.arange(24)[:, None] // 4 * 4 + np.arange(32) // 8)
    image = Image.fromarray(many.astype(np.uint8))
    assert score(image, objects=7) == 100
    for objects in (None, "any"):  # and none of them is known to be the background
        with pytest.raises(CosegdError, match="nothing says") as error:
            score(image, objects=objects)
        assert "--object any" not in str(error.value)


def test_a_black_object_on_white_is_not_taken_the_wrong_way_round(score):
    with pytest.raises(CosegdError, match="values 0, 255"):
        score(levels((OBJECT, 0), background=255))
    assert score(levels((OBJECT, 0), background=255), objects=0) == 100


def test_files_of_ones_and_of_255_may_be_mixed(score):
    assert score([painted(1), painted(255), painted((255, 0, 0))]) == 100


def test_several_values_are_never_guessed(score):
    two = paletted(OBJECT * 1 + OTHER * 2)
    with pytest.raises(CosegdError, match=r"0\.png, hold the values 0, 1, 2.*--object instances"):
        score(two)
    assert [score(two, objects=each) for each in ([1], {"cat": [2]}, "any")] == [100, 0, 88.89]
    on_transparent = painted((200, 0, 0, 255), (0, 0, 0, 0), (0, 0, 200, 255))
    with pytest.raises(CosegdError, match="#0000c8, #c80000"):
        score(on_transparent)
    assert score(on_transparent, objects="#C80000") == 100


def test_numbered_instances_are_not_vocs_classes(score):
    numbered = levels(*((block(4 * n, 0, 4 * n + 4, 4), n + 1) for n in range(8)))
    with pytest.raises(CosegdError, match="nothing says"):
        score(numbered)


@pytest.mark.parametrize(
    "options", [{"objects": [48, 112, 32]}, {"objects": {"cat": [1, 9]}}, {"ignore": 9}]
)
def test_a_value_that_no_mask_holds_is_an_error(score, options):
    with pytest.raises(CosegdError, match=r"no truth mask of cat holds .*: they hold 0, 1"):
        score(painted(1), **options)


def test_a_value_need_not_be_in_the_images_that_a_filter_keeps(score):
    assert score([painted(1), painted(2), painted(2)], objects=2, path="0.jpg") == 0
    with pytest.raises(UsageError, match="class 'kat'"):
        score(painted(1), objects={"kat": [1]})


COLOURED = painted((50, 110, 30), other=(64, 0, 0))
INDEXED = painted(2, other=8)  # VOC's cat is 8
NAMES = ["background", "a", "cat", "b", "c", "d", "e", "f", "fence"]


@pytest.mark.parametrize(
    ("image", "name", "text"),
    [
        (COLOURED, "labelmap.txt", "# label:rgb\nbackground:0,0,0::\ncat:50,110,30::\nx:64,0,0::"),
        (COLOURED, "label_colors.txt", "64 0 0\tFence\r\n50 110 30\tCats\r\n0 0 0\tVoid\r\n"),
        (COLOURED, "class_dict.csv", "Key\nname;r;g;b\n\ncat;50;110;30\nfence;64;0;0\n"),
        (COLOURED, "classes.csv", "b,g,r,name,id\n30.0,110.0,50.0,cat,1\n0,0,64,fence,2\n"),
        (COLOURED, "colours.json", {"cat": "#326e1e", "fence": [64, 0, 0]}),
        (COLOURED.quantize(), "labelmap.txt", "cat:50,110,30::\nfence:64,0,0::"),
        (INDEXED, "_classes.csv", "Pixel Value, Class\n0, background\n2, cat\n8, fence\n"),
        (INDEXED, "classes.json", NAMES),
        (INDEXED, "classes.txt", "\n".join(NAMES[1:])),
        (INDEXED, "labels.txt", "\n".join(["__ignore__", "_background_", *NAMES[1:]])),
        (INDEXED, "id2label.json", {"2": "cat", "8": "fence"}),
        (paletted(OBJECT * 2 + OTHER * 8), "class_names.txt", "\n".join(NAMES)),
        (levels((OBJECT, 0), background=1), "labels.txt", "cat 0\nbackground 1\n"),
        (painted(2, other=8), "labels.txt", "0 background\n2 foreground\n8 unknown\n"),
        # Lists that are not about the masks.
        (painted(255), "classes.txt", "1 dog\n2 cat\n"),
        (painted(1), "classes.txt", "dog\ncat\n"),
        (painted(1), "labels.csv", "0.jpg,1\n1.jpg,2\n"),
    ],
)
def test_a_label_file_says_what_the_values_mean(score, image, name, text):
    assert score(image, {name: text}) == 100


def test_nothing_is_assumed_against_a_label_file(score):
    labelmap = {"labelmap.txt": "background:0,0,0::\ncat:50,110,30::\nfence:64,0,0::\n"}
    fence = painted((64, 0, 0))
    assert score([COLOURED, COLOURED, fence], labelmap) == 66.67
    with pytest.raises(CosegdError, match=r"labelmap.txt.*fence \(8\), and no object is cat"):
        score(fence)
    assert score(fence, objects={"cat": "fence"}) == 100
    with pytest.raises(CosegdError, match=r"labelmap\.txt does not fit"):
        score(painted(8, other=15))


def test_a_classifiers_list_never_makes_the_background_the_object(score):
    with pytest.raises(CosegdError, match="no object is cat"):
        score(painted(1), {"classes.txt": "0 cat\n1 dog\n"})
    assert score(painted(1), objects="any") == 100
