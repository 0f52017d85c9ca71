import errno
import os
import shutil

import pytest

from cosegd.errors import ImageError, IncompleteClass, SourceError, UsageError
from cosegd.markers import EXPORT_LIST, INDEX_FILE
from cosegd.sources import reading
from cosegd.sources.opening import open_source
from cosegd.sources.options import SourceOptions
from cosegd.sources.reading import read_bytes
from tests.sources.packing import contents, write


def paths(root, **options):
    return {label: sorted(files) for label, files in contents(root, **options).items()}


def touch(root, *names):
    return write(root, dict.fromkeys(names, b"x"))


def test_images_are_found_by_extension_at_any_depth(tmp_path):
    images = ["a.JPG", "b.Heic", "deep/er/c.avif", 'it\'s "猫".png', "x.jpg/d.tif", "\udcff.gif"]
    hidden = [".a.jpg", "._a.jpg", "__MACOSX/a.jpg", ".git/a.png", "Thumbs.db", "@eaDir/a.jpg"]
    touch(tmp_path / "cat", *images, *hidden, "notes.txt", "deep/raw.cr2")
    source = open_source(str(touch(tmp_path, "README")))
    assert paths(source) == {"cat": sorted(images)}
    assert (source.other_files, source.listing("cat").other_files) == (1, 2)


def test_loose_images_are_one_more_class(tmp_path):
    source = open_source(str(touch(tmp_path / "pets", "cat/a.jpg", "b.jpg")))
    assert paths(source) == {"cat": ["a.jpg"], "pets": ["b.jpg"]}
    assert "1 loose image" in source.notes[0]


def test_loose_images_join_a_folder_of_the_same_name(tmp_path):
    root = touch(tmp_path / "cat", "cat/a.jpg", "b.jpg")
    assert paths(root) == {"cat": ["a.jpg", "b.jpg"]}
    with pytest.raises(IncompleteClass, match=r"a\.jpg is both in"):
        paths(touch(root, "a.jpg"))


def test_a_flat_source_and_a_single_file(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path / "pets", "cat/a.jpg", "b.jpg"))
    assert paths(".", flat=True) == {"pets": ["b.jpg", "cat/a.jpg"]}
    assert paths("cat/a.jpg") == paths("cat/") == paths((tmp_path / "pets/cat").as_uri())
    assert paths("cat/a.jpg") == {"cat": ["a.jpg"]}


@pytest.mark.parametrize("marker", [INDEX_FILE, EXPORT_LIST])
def test_our_own_output_is_never_input(tmp_path, marker):
    touch(tmp_path, "cat/a.jpg", "out/a.png", f"out/{marker}", "cat/o/a.png", f"cat/o/{marker}")
    assert open_source(str(tmp_path)).labels() == ["cat"]
    assert paths(tmp_path) == {"cat": ["a.jpg"]}
    with pytest.raises(UsageError, match="never input"):
        open_source(str(tmp_path / "out"))


def test_links_are_followed_and_loops_end(tmp_path):
    touch(tmp_path, "pets/cat/real/a.jpg", "far/b.jpg", "dogs/c.jpg", "private/secret.jpg")
    links = {
        "pets/dog": "dogs",
        "pets/again": "pets",
        "pets/cat/more": "far",
        "pets/cat/one.jpg": "far/b.jpg",
        "pets/cat/alias": "pets/cat/real",
        "pets/cat/real/up": "pets/cat",
        "pets/cat/source": "pets",
        "pets/cat/above": ".",
        "far/back": "pets/cat",
        "far/source": "pets",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    expected = {"cat": ["more/b.jpg", "one.jpg", "real/a.jpg"], "dog": ["c.jpg"]}
    assert paths(tmp_path / "pets") == expected


def test_folders_that_all_link_to_each_other_are_read_once(tmp_path):
    touch(tmp_path, *(f"cat/{n}/a.jpg" for n in range(15)))
    for n in range(15):
        for other in range(15):
            (tmp_path / f"cat/{n}/to{other}").symlink_to(f"../{other}")
    found = paths(tmp_path, options=SourceOptions(class_level=1))
    assert found == {"cat": sorted(f"{n}/a.jpg" for n in range(15))}


def test_what_cannot_be_read_is_named_and_never_blocks(tmp_path):
    cat = touch(tmp_path / "cat", "a.jpg")
    (cat / "gone.jpg").symlink_to("nowhere")
    (cat / "mount").symlink_to("nowhere")
    (cat / "loop.jpg").symlink_to("loop.jpg")
    os.mkfifo(cat / "pipe.jpg")
    unreadable = open_source(str(tmp_path)).listing("cat").unreadable
    assert unreadable.keys() == {"gone.jpg", "mount", "loop.jpg", "pipe.jpg"}
    with pytest.raises(ImageError, match="not a regular file"):
        read_bytes(str(cat / "pipe.jpg"))
    with pytest.raises(FileNotFoundError):
        read_bytes(str(cat / "gone.jpg"))


@pytest.mark.parametrize(
    ("code", "expected"), [(errno.EACCES, IncompleteClass), (errno.EIO, SourceError)]
)
def test_a_subfolder_that_cannot_be_read_never_shrinks_a_class(
    tmp_path, monkeypatch, code, expected
):
    source = open_source(str(touch(tmp_path, "cat/a.jpg", "cat/closed/b.jpg")))
    scandir = os.scandir

    def refusing(path):  # file modes do not bind root, whom containers run tests as
        if path.endswith("closed"):
            raise OSError(code, os.strerror(code), path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(SourceError, match="closed") as caught:
        source.listing("cat")
    assert caught.type is expected


def test_a_stamp_changes_even_if_size_and_time_are_put_back(tmp_path):
    file = touch(tmp_path, "a.jpg") / "a.jpg"
    source, before = open_source(str(tmp_path)), file.stat()
    (first,) = source.listing(tmp_path.name).entries
    assert source.listing(tmp_path.name).entries == [first]
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_bytes(b"y")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source.listing(tmp_path.name).entries[0].stamp != first.stamp


@pytest.mark.parametrize("mount_point_stays", [False, True])
@pytest.mark.parametrize(("file", "label"), [("cat/a.jpg", "cat"), ("a.jpg", "pets")])
def test_a_source_that_vanishes_is_no_empty_class(tmp_path, mount_point_stays, file, label):
    root = touch(tmp_path / "pets", file)
    source = open_source(str(root))
    shutil.rmtree(root)
    if mount_point_stays:
        root.mkdir()
    with pytest.raises(SourceError, match="can no longer be read"):
        source.listing(label)


def test_a_class_that_vanishes_is_empty(tmp_path):
    source = open_source(str(touch(tmp_path, "cat/a.jpg", "dog/a.jpg")))
    shutil.rmtree(tmp_path / "cat")
    assert paths(source) == {"dog": ["a.jpg"]}


@pytest.mark.parametrize("name", ["absent", "a.pdf", "a.pdf/b", "pipe.tar", "pipe.csv"])
def test_what_is_no_source_is_a_wrong_call(tmp_path, name):
    for pipe in ("pipe.tar", "pipe.csv"):
        os.mkfifo(tmp_path / pipe)
    with pytest.raises(UsageError, match=name):
        open_source(str(touch(tmp_path, "a.pdf") / name))


def test_a_huge_file_is_refused_unread(tmp_path):
    file = touch(tmp_path, "a.jpg") / "a.jpg"
    os.truncate(file, reading.MAX_FILE_BYTES + 1)
    with pytest.raises(ImageError, match="over the limit"):
        read_bytes(str(file))
