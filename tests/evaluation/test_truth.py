import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import io

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.boxes import Annotation, read_solution, read_xml
from cosegd.evaluation.truth.catalogue import find_truths
from cosegd.evaluation.truth.matching import Subject, match
from cosegd.evaluation.truth.segmentations import read_segmentations
from tests.results.stores import block


def xml(objects, size=(100, 50)):
    sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    hand = f"<part><name>hand</name><bndbox>{sides.format(1, 1, 2, 2)}</bndbox></part>"
    body = "".join(
        f"<object><name>{name}</name>{hand}<bndbox>{sides.format(*box)}</bndbox></object>"
        for name, box in objects
    )
    head = "<filename>%s</filename><size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>{head}{body}</annotation>"


@pytest.mark.parametrize(
    ("label", "objects", "size", "expected"),
    [
        ("n00000001", [("n00000001", (10, 5, 30, 25))], (200, 25), [(5, 10, 15, 50)]),
        ("n00000001", [("wren", (30, 25, 10.0, 5))], (0, 0), [(10, 5, 30, 25)]),
        (
            "n00000001",
            [("n00000001", (-4, 5, 300, 25)), ("n00000002", (1, 1, 9, 9))],
            (100, 50),
            [(0, 5, 100, 25)],
        ),
        ("n00000001", [("n00000001", (7, 5, 7, 25))], (100, 50), []),
        (
            "aero",
            [("aeroplane", (1, 2, 3, 4)), ("person", (5, 6, 7, 8))],
            (100, 50),
            [(1, 2, 3, 4)],
        ),
        ("cat", [("person", (5, 6, 7, 8))], (100, 50), []),
        ("images", [("person", (5, 6, 7, 8))], (100, 50), [(5, 6, 7, 8)]),
    ],
)
def test_the_quirks_of_xml(tmp_path, label, objects, size, expected):
    (tmp_path / "a.xml").write_text(xml(objects, size))
    assert read_xml(tmp_path / "a.xml").boxes(label, 100, 50) == expected


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_without_exif_are_turned_upright(orientation):
    stored = Image.fromarray(block(3, 2, 10, 7))
    stored.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(stored)
    annotation = Annotation((("cat", (3, 2, 10, 7)),), stored.size)
    assert annotation.boxes("cat", *upright.size, orientation) == [upright.getbbox()]


@pytest.mark.parametrize(
    "text",
    ["<annotation>", xml([("cat", (1, 2, "nan", 4))]), '<!DOCTYPE a [<!ENTITY e "e">]><a>&e;</a>'],
)
def test_a_bad_annotation_is_named(tmp_path, text):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(CosegdError, match=r"a\.xml cannot be read"):
        read_xml(tmp_path / "a.xml")


def test_the_solution_as_a_spreadsheet_saves_it(tmp_path):
    text = "Boxes\r\n\r\nimageid;Prediction String\r\n"
    text += "v_1.JPEG;n00000001 1 2 3 4  n00000001 5 6 7 8 \r\n;\r\n"
    (file := tmp_path / "a.csv").write_text(text, "utf-16")
    assert read_solution(file)["v_1"].boxes("n00000001", 9, 9) == [(1, 2, 3, 4), (5, 6, 7, 8)]
    file.write_text("ImageId,PredictionString\nv_1,n00000001 1 2 3\n")
    with pytest.raises(CosegdError, match="line 2"):
        read_solution(file)


def test_berkeleys_two_formats(tmp_path):
    labels = np.array([[0, 0, 1], [2, 2, 2]])
    cells = np.array([[{"Segmentation": labels + 1}, {"Segmentation": labels * 2}]], object)
    io.savemat(tmp_path / "1.mat", {"groundTruth": cells})
    assert np.array_equal(read_segmentations(tmp_path / "1.mat", (2, 3)), [labels + 1, labels * 2])
    text = "format ascii cr\nheight 2 # rows\nwidth 3\ndata\n2 1 0 2\n0 0 0 1\n\n1 0 2 2\n"
    (tmp_path / "1.seg").write_text(text)
    assert np.array_equal(read_segmentations(tmp_path / "1.seg", (2, 3)), [labels])
    for name in ("1.mat", "1.seg"):
        with pytest.raises(CosegdError, match=f"{name}.* is 3x2, and its image 2x3"):
            read_segmentations(tmp_path / name, (3, 2))
        data = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(data[:-9])
        with pytest.raises(CosegdError, match=name):
            read_segmentations(tmp_path / name, (2, 3))


def matched(root, truths, images):
    for name in truths.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    subjects = [Subject(*image.split("/", 1), hash=image) for image in images.split()]
    found = match(find_truths(root).truths["mask"], subjects, {s.label for s in subjects})
    files = (
        found[s[:2]].files[0].relative_to(root).as_posix() if s[:2] in found else "-"
        for s in subjects
    )
    return " ".join(files)


@pytest.mark.parametrize(
    ("truths", "images", "expected"),
    [
        ("cat/1.png dog/1.png", "cat/1.jpg dog/1.jpg", "cat/1.png dog/1.png"),
        ("cat/1.png dog/2.png", "cat/1.jpg cat/2.jpg", "cat/1.png -"),
        ("masks/Cat/A.PNG images/cat/a.jpg", "cat/a.JPG", "masks/Cat/A.PNG"),
        ("1_GT.bmp 2.png ._2.png", "cat/1.bmp dog/x/2.jpg", "1_GT.bmp 2.png"),
        ("cat/a.jpg.png cat/a.png.png", "cat/a.jpg cat/a.png", "cat/a.jpg.png cat/a.png.png"),
        ("cat/x/1.png", "cat/x/1.jpg cat/y/1.jpg", "cat/x/1.png -"),
        ("cat/x/1.png cat/1.png", "cat/x/1.jpg cat/1.jpg", "cat/x/1.png cat/1.png"),
        ("x/1.png y/1.png", "all/x/1.jpg all/y/1.jpg", "x/1.png y/1.png"),
        ("a/cat/1.png b/2.png", "cat/1.jpg cat/2.jpg", "a/cat/1.png b/2.png"),
        ("images/a.png annotations/a.png", "cat/a.png", "annotations/a.png"),
        ("masks/cat/a.png instances/cat/a.png", "cat/a.jpg", "masks/cat/a.png"),
        ("1.jpg", "horse/1.jpg", "1.jpg"),
    ],
)
def test_layouts(tmp_path, truths, images, expected):
    assert matched(tmp_path, truths, images) == expected


@pytest.mark.parametrize(
    ("truths", "images"), [("1.png", "cat/1.jpg dog/1.jpg"), ("a/1.png b/1.png", "cat/1.jpg")]
)
def test_an_ambiguous_layout_is_an_error(tmp_path, truths, images):
    with pytest.raises(CosegdError, match="may be the truth of"):
        matched(tmp_path, truths, images)


def test_a_loop_of_links_ends(tmp_path):
    (tmp_path / "again").symlink_to(tmp_path)
    assert matched(tmp_path, "1.png", "cat/1.jpg") == "1.png"
