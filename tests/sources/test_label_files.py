import io
import json
from itertools import pairwise

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosegd.errors import UsageError
from cosegd.sources.manifests import open_table, read_manifest
from cosegd.sources.opening import open_source
from cosegd.sources.options import SourceOptions
from tests.sources.packing import classes_of, contents, under, write, zipped

IMAGES = {"01.jpg": b"a", "02.png": b"b", "03.JPEG": b"c"}
ONE = {"cat": ["01.jpg", "02.png"], "dog": ["03.JPEG"]}
SEVERAL = {"cat": ["01.jpg", "02.png"], "dog": ["02.png", "03.JPEG"]}
RECORDS = [{"file_name": name, "label": label} for label in ONE for name in ONE[label]]
LISTS = [{"id": n, "tags": tags} for n, tags in enumerate([["cat"], ["cat", "dog"], ["dog"]], 1)]
COCO = {
    "images": [{"id": n, "file_name": name} for n, name in enumerate(IMAGES)],
    "annotations": [{"image_id": i, "category_id": c} for i, c in [(0, 5), (1, 5), (1, 6), (2, 6)]],
    "categories": [{"id": 5, "name": "cat"}, {"id": 6, "name": "dog"}],
}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(records):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), buffer)
    return buffer.getvalue()


TABLES = {
    "ids.csv": ("id,breed\n01,cat\n02,cat\n03,dog\n", ONE),
    "no zeros.csv": ("Image list, 2024\nImageId,kind\n1,cat\n2,cat\n3,dog\n", ONE),
    "boxes.txt": ("01.jpg\tcat\t0\t1\n02.png\tcat\t5\t6\n03.JPEG\tdog\t0\t1\n", ONE),
    "metadata.jsonl": (lines(RECORDS), ONE),
    "records.json": (json.dumps(RECORDS, indent=1), ONE),
    "by name.json": (json.dumps({r["file_name"]: r["label"] for r in RECORDS}), ONE),
    "metadata.parquet": (parquet(RECORDS), ONE),
    "lists.jsonl": (lines(LISTS), SEVERAL),
    "lists.parquet": (parquet(LISTS), SEVERAL),
    "coco.json": (json.dumps(COCO), SEVERAL),
    "printed.csv": ("""id,label\n01,['cat']\n02,"['cat', 'dog']"\n03,[dog]\n""", SEVERAL),
    "spaces.csv": ("image_name,tags\n01,cat\n02,cat dog\n03,dog\n", SEVERAL),
    "bars.csv": ("id,label\n01,cat\n02,cat|dog\n03,dog\n", SEVERAL),
    "a row each.csv": ("id,label\n01,cat\n02,cat\n02,dog\n03,dog\n", SEVERAL),
    "_classes.csv": ("filename, cat, dog\n01.jpg, 1, 0\n02.png, 1, 1\n03.JPEG, 0, 1\n", SEVERAL),
    "floats.csv": ("image,cat,dog,fold\n01,1.0,0.0,3\n02,1.0,1.0,4\n03,-1,1.0,5\n", SEVERAL),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_label_file_is_read_whether_it_or_its_folder_is_named(tmp_path, name):
    table, expected = TABLES[name]
    files = under("train", IMAGES) | {name: table}
    write(tmp_path, under("a", files) | {"a.zip": zipped(files, 0)})
    for source in (f"a/{name}", "a/train", "a", "a.zip"):
        assert classes_of(tmp_path / source) == expected, source


def test_a_download_from_kaggle_gives_its_labelled_split(tmp_path):
    table = "id,label\n01,cat\n02,cat\n03,dog\n"
    files = {"train.zip": zipped(under("train", IMAGES)), "test/01.jpg": b"other"}
    write(tmp_path, files | {"trainLabels.csv": table, "sample_submission.csv": table})
    source = open_source(str(tmp_path))
    assert contents(source)["cat"] == {"01.jpg": b"a", "02.png": b"b"}
    assert "1 image not in it, such as test/01.jpg" in source.notes[-1]
    assert classes_of(tmp_path / "test") == {"test": ["01.jpg"]}


def test_options_choose_the_columns_and_the_folder(tmp_path):
    table = "ref;größe;art;alt\n01;x;cat;dog\n02;y;cat;\n".encode("cp1252")
    write(tmp_path, under("a", IMAGES) | under("b", dict.fromkeys(IMAGES, b"")) | {"t.csv": table})
    options = {}
    for option, value in {
        "encoding": "cp1252",
        "path_column": "ref",
        "label_column": "art,4",
        "image_folder": "a",
    }.items():
        with pytest.raises(UsageError, match="--" + option.replace("_", "-")):
            classes_of(tmp_path / "t.csv", **options)
        options[option] = value
    found = contents(tmp_path / "t.csv", options=SourceOptions(**options))
    assert found == {"cat": {"01.jpg": b"a", "02.png": b"b"}, "dog": {"01.jpg": b"a"}}
    with pytest.raises(UsageError, match="columns ref, größe, art, alt, and none named kind"):
        classes_of(tmp_path / "t.csv", **options | {"label_column": "kind"})


@pytest.mark.parametrize(
    ("separator", "labels"), [("space", ["dog", "hot"]), ("none", ["dog", "hot", "hot dog"])]
)
def test_an_option_says_whether_a_cell_is_a_list(tmp_path, separator, labels):
    write(tmp_path, IMAGES | {"t.csv": "id,class\n01,hot\n02,dog\n03,hot dog\n"})
    assert list(classes_of(tmp_path / "t.csv", label_separator=separator)) == labels


def test_names_of_several_words_are_no_lists(tmp_path):
    write(tmp_path, IMAGES | {"t.csv": 'id,class\n01,red fox\n02,fox\n03,"crib, cot"\n'})
    assert list(classes_of(tmp_path / "t.csv")) == ["crib, cot", "fox", "red fox"]


def test_a_folder_never_ignores_its_label_file_in_silence(tmp_path):
    folder = write(tmp_path / "pets", IMAGES | {"metadata.csv": "file_name,text\n01.jpg,A cat\n"})
    assert list(classes_of(folder)) == ["pets"]
    write(folder, {"metadata.csv": "file_name,coat,kind\n01.jpg,red,cat\n02.png,red,dog\n"})
    with pytest.raises(UsageError, match="columns file_name, coat, kind"):
        classes_of(folder)
    assert list(classes_of(folder, label_column="kind")) == ["cat", "dog"]
    with pytest.raises(UsageError, match="none named sort"):
        classes_of(folder, label_column="sort")
    write(folder, {"metadata.csv": TABLES["ids.csv"][0], "old.csv": TABLES["bars.csv"][0]})
    with pytest.raises(UsageError, match=r"several tables .*metadata\.csv, .*old\.csv"):
        classes_of(folder)


@pytest.mark.parametrize("table", ["path\n01.jpg\n02.png\n", "id,label\n01,cat\n02,\n"])
def test_a_flat_table_lists_images_that_have_no_class(tmp_path, table):
    found = contents(write(tmp_path, IMAGES | {"t.csv": table}) / "t.csv", flat=True)
    assert found == {"t": {"01.jpg": b"a", "02.png": b"b"}}


def test_rows_without_a_header_are_all_read(tmp_path):
    write(
        tmp_path,
        {"a.txt": "1.jpg red fox\n2.jpg red fox\n3.jpg elk\n", "b.csv": "Survey,\n1.jpg,elk\n"},
    )
    assert manifest(tmp_path / "a.txt").rows == {"red fox": ["1.jpg", "2.jpg"], "elk": ["3.jpg"]}
    assert "1 row taken for a title or header" in manifest(tmp_path / "b.csv").notes[0]


def manifest(file):
    return read_manifest(open_table(str(file), str(file), None), SourceOptions())


@given(
    separator=st.sampled_from(",;\t| "),
    rows=st.lists(
        st.tuples(
            st.sampled_from([".jpg", ".cr2", ""]),
            st.lists(st.sampled_from(["fox", "elk", "7", ""]), max_size=3),
        ),
        max_size=4,
    ),
)
def test_no_leading_row_is_dropped_uncounted(tmp_path_factory, separator, rows):
    rows = [*rows, *[(".jpg", ["fox"])] * 2]
    text = "".join(
        separator.join([f"p{n}{end}", *rest]) + "\n" for n, (end, rest) in enumerate(rows)
    )
    try:
        found = manifest(write(tmp_path_factory.mktemp("rows"), {"t.txt": text}) / "t.txt")
    except UsageError as error:
        assert "line" in str(error) or "column" in str(error) or "--label" in str(error)
    else:
        counts = [
            int(word)
            for note in found.notes
            for word, after in pairwise(note.split())
            if after.startswith("row")
        ]
        assert len(found.paths()) + sum(counts) == len(rows)
