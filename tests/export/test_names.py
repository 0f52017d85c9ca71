import pytest
from hypothesis import given
from hypothesis import strategies as st

import cosegd
from cosegd.export import FORMATS
from cosegd.export.names import folder_names, ignoring_case, is_safe, stems
from cosegd.markers import EXPORT_LIST
from tests.export.reading import files, listed
from tests.results.stores import Photo, add_run


def test_colliding_files_keep_their_extension_whatever_the_filter(tmp_path, out):
    photos = {"a.jpg": Photo(confidence=0.9), "a.png": Photo(confidence=0.1), "b.jpg": Photo()}
    add_run(tmp_path / "store", {"cat": photos})
    cosegd.open(tmp_path / "store").export(out, min_confidence=0.3)
    assert files(out) == ["cat/a.jpg.png", "cat/b.png"]


@pytest.mark.parametrize(
    ("paths", "fold", "expected"),
    [
        ("a.jpg a.png a.jpg.png", str, "a.jpg a.png a.jpg.png"),
        ("a.jpg a.png/b.jpg", str, "a.jpg a.png/b"),
        ("A.jpg a.png", str, "A a"),
        ("A.jpg a.png", ignoring_case, "A.jpg a.png"),
    ],
)
def test_stems(paths, fold, expected):
    assert list(stems(paths.split(), [".png"], fold).values()) == expected.split()


PARTS = st.sampled_from(
    ["a", "A", "a.jpg", "a.JPG", "a.png", "a.jpg.png", "a.png.png", "..", "", "é" * 200]
)


@given(st.sets(st.lists(PARTS, min_size=1, max_size=3).map("/".join), max_size=30), st.booleans())
def test_names_are_safe_and_never_shared(paths, ignore_case):
    fold = ignoring_case if ignore_case else str
    names = stems(sorted(paths), [".png"], fold)
    assert names == stems(sorted(paths, reverse=True), [".png"], fold)
    written = {fold(f"{name}.png") for name in names.values()}
    assert len(written) == len(paths)
    assert all(is_safe(part) for name in written for part in name.split("/"))
    assert not any(other.startswith(f"{name}/") for name in written for other in written)
    folders = folder_names(paths, ["a"], fold).values()
    assert len({fold(name) for name in folders if is_safe(name)} - {"a"}) == len(paths)


@pytest.mark.parametrize("format", [name for name in FORMATS if name not in ("parts", "regions")])
def test_no_name_leads_out_of_the_folder(tmp_path, format):
    paths = [
        "../../up.jpg",
        f"{tmp_path}/abs.jpg",
        "x" * 255,
        "d/" * 1500 + "e.jpg",
        "\udcff\n.jpg",
        "\ud800\0",
    ]
    labels = ["..", "a/b", EXPORT_LIST, "classes.json"]
    add_run(tmp_path / "store", {label: dict.fromkeys(paths, Photo()) for label in labels})
    before, out = files(tmp_path), tmp_path / "1/2/out"
    for _ in range(2):
        assert cosegd.open(tmp_path / "store").export(out, format).images == 24
    assert files(out) == sorted(entry["file"] for entry in listed(out)[1:-1])
    assert [name for name in files(tmp_path) if not name.startswith("1/2/out/")] == before
