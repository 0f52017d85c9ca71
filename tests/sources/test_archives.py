import gc
import struct
import subprocess
import tarfile
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cosegd
from cosegd.engine.summary import raise_if_failed
from cosegd.errors import CosegdError, ImageError, IncompleteClass, SourceError, UsageError
from cosegd.sources import members
from cosegd.sources.opening import open_source
from cosegd.sources.options import SourceOptions
from cosegd.sources.reading import read_bytes
from tests.sources.packing import (
    CLASSES,
    FILES,
    FLAT,
    SOLUTION,
    TARS,
    WNIDS,
    contents,
    tar,
    write,
    zipped,
)

WHOLE = {
    "tars.tar": tar(TARS),
    "folders.tar": tar(FILES),
    "mixed.tar": tar(dict(sorted(FILES.items(), key=lambda item: item[0][10:]))),
    "folders.zip": zipped(FILES, zipfile.ZIP_STORED),
    "zips.zip": zipped({f"{w}.zip": zipped(CLASSES[w], 0) for w in WNIDS}, zipfile.ZIP_STORED),
}
SECOND_CLASS = next(iter(CLASSES[WNIDS[1]].values()))


def whole_classes(source):
    found = {}
    for label in source.labels():
        try:
            entries = source.listing(label).entries
        except IncompleteClass:
            continue
        found[label] = {entry.path: read_bytes(entry.locator) for entry in entries}
    return found


def link(kind, target):
    header = tarfile.TarInfo()
    header.type, header.linkname = kind, target
    return header


@pytest.fixture
def reads(monkeypatch):
    """The sizes of all that is read while archives are indexed."""
    sizes, read = [], members.Window.read

    def counting(self, size=-1):
        sizes.append(len(data := read(self, size)))
        return data

    monkeypatch.setattr(members.Window, "read", counting)
    return sizes


@pytest.mark.parametrize("name", ["tars.tar", "folders.tar", "folders.zip"])
def test_a_cut_archive_keeps_its_whole_classes_and_names_the_cut(tmp_path, name):
    cut = WHOLE[name].index(SECOND_CLASS) + 100
    source = open_source(str(write(tmp_path, {name: WHOLE[name][:cut]}) / name))
    (fault,) = source.faults
    assert fault.startswith(f"{tmp_path / name} is cut off at byte {cut:,}")
    assert whole_classes(source) == {WNIDS[0]: CLASSES[WNIDS[0]]}
    with pytest.raises(IncompleteClass, match="cut off"):
        source.listing(WNIDS[1])


@pytest.mark.parametrize("name", WHOLE)
@given(share=st.floats(0, 1), on_block=st.booleans())
def test_wherever_the_cut_falls_no_class_shrinks(tmp_path_factory, name, share, on_block):
    cut = int(share * len(WHOLE[name]))
    cut -= cut % 512 * on_block
    root = write(tmp_path_factory.mktemp("cut"), {name: WHOLE[name][:cut]})
    source = open_source(str(root / name))
    found = whole_classes(source)
    assert source.faults or found == CLASSES
    # Until a class comes round again, nothing shows that the classes take turns.
    if name != "mixed.tar" or cut > WHOLE[name].index(list(FLAT.values())[3]):
        assert all(files == CLASSES[label] for label, files in found.items())


@pytest.mark.parametrize("name", WHOLE)
@given(place=st.floats(0, 1, exclude_max=True), noise=st.binary(min_size=1, max_size=8))
def test_damage_anywhere_gives_only_our_own_errors(tmp_path_factory, name, place, noise):
    data = bytearray(WHOLE[name])
    start = int(place * len(data)) // 512 * 512 if "tar" in name else len(data) - int(place * 900)
    data[start : start + len(noise)] = noise
    root = write(tmp_path_factory.mktemp("damage"), {name: bytes(data)})
    try:
        found = whole_classes(open_source(str(root / name)))
    except CosegdError:
        return
    if "zip" in name:  # which has checksums
        assert {data for files in found.values() for data in files.values()} <= {*FILES.values()}


def test_a_cut_job_fails_and_the_cut_class_keeps_its_results(tmp_path, run_scripted):
    file, store = write(tmp_path, WHOLE) / "tars.tar", tmp_path / "store"
    run_scripted(file, store)
    file.write_bytes(WHOLE["tars.tar"][: WHOLE["tars.tar"].index(SECOND_CLASS)])
    summary = run_scripted(file, store)
    assert summary["images"] == len(CLASSES[WNIDS[0]])
    with pytest.raises(CosegdError, match=r"tars\.tar.* cut off at byte"):
        raise_if_failed(summary, strict=False)
    assert len(cosegd.open(store).images()) == len(FILES)


def test_a_cut_validation_tar_has_no_whole_class(tmp_path):
    write(tmp_path, {"val.tar": tar(FLAT)[:20_000], "LOC_val_solution.csv": SOLUTION})
    source = open_source(str(tmp_path / "val.tar"))
    assert source.faults
    assert source.labels() == list(WNIDS)
    assert not whole_classes(source)


@pytest.mark.parametrize("tail", [bytes(5 << 20), tar(FLAT)], ids=["unfilled", "appended"])
def test_a_tar_that_ends_before_its_file_does_is_a_fault(tmp_path, tail):
    write(tmp_path, {"a.tar": tar(FILES) + tail})
    assert "ends early" in open_source(str(tmp_path / "a.tar")).faults[0]


@pytest.mark.parametrize(
    ("name", "mode"), [("a b.tar.gz", "gz"), ("a b.tar", "gz"), ("a b.tbz2", "bz2")]
)
def test_a_compressed_tar_is_refused_with_a_command_that_works(tmp_path, name, mode):
    write(tmp_path, {name: tar(FILES, f"w:{mode}")})
    with pytest.raises(UsageError, match="compressed") as caught:
        open_source(str(tmp_path / name))
    if mode == "gz":
        subprocess.run(str(caught.value).partition("run: ")[2], shell=True, check=True)
        (made,) = (file for file in tmp_path.iterdir() if file.name != name)
        assert contents(made) == CLASSES


def test_a_compressed_synset_is_a_fault_and_a_backup_is_not(tmp_path):
    packed = tar(FLAT, "w:gz")
    source = open_source(str(write(tmp_path, TARS | {"n00000001.tgz": packed, "old.tgz": packed})))
    assert source.labels() == ["n00000001", *WNIDS]
    assert "old.tgz is left out" in source.notes[0]
    with pytest.raises(IncompleteClass, match="gzip -dc"):
        source.listing("n00000001")


@pytest.mark.parametrize(("name", "pack"), [("cat.tar", tar), ("cat.zip", zipped)])
def test_no_name_leads_out_of_its_class(tmp_path, name, pack):
    names = ["../../a.jpg", "x/../../b.jpg", "/c.jpg", "C:/d.jpg", "./e//f.jpg", "é猫.jpg"]
    write(tmp_path, {name: pack(dict.fromkeys(names, b"x"))})
    listing = open_source(str(tmp_path)).listing("cat")
    assert sorted(e.path for e in listing.entries) == ["c.jpg", "d.jpg", "e/f.jpg", "é猫.jpg"]
    assert sorted(listing.unreadable) == names[:2]


def test_links_in_a_tar_stay_inside_it(tmp_path):
    files = {
        "a.jpg": b"x",
        "hard.jpg": link(tarfile.LNKTYPE, "a.jpg"),
        "sub/soft.jpg": link(tarfile.SYMTYPE, "../hard.jpg"),
        "out.jpg": link(tarfile.SYMTYPE, str(write(tmp_path, {"b.jpg": b"y"}) / "b.jpg")),
        "loop.jpg": link(tarfile.SYMTYPE, "loop.jpg"),
    }
    source = open_source(str(write(tmp_path, {"cat.tar": tar(files)}) / "cat.tar"), flat=True)
    assert contents(source) == {"cat": dict.fromkeys(["a.jpg", "hard.jpg", "sub/soft.jpg"], b"x")}
    assert source.listing("cat").unreadable.keys() == {"out.jpg", "loop.jpg"}


def test_zip_names_as_windows_and_macos_write_them(tmp_path):
    data = zipped({"cat\\XX.jpg": b"x", "dog/YY.jpg": b"y"})
    data = data.replace(b"XX", "é".encode()).replace(b"YY", "üe".encode("cp437"))
    assert contents(write(tmp_path, {"a.zip": data}) / "a.zip") == {
        "cat": {"é.jpg": b"x"},
        "dog": {"üe.jpg": b"y"},
    }


def test_a_zip_that_does_not_tell_its_encoding_says_so_and_takes_one(tmp_path):
    data = zipped({"XXXX/1.jpg": b"x"}).replace(b"XXXX", "表示".encode("cp932"))
    file = write(tmp_path, {"a.zip": data}) / "a.zip"
    source = open_source(str(file), cache=tmp_path / "cache")
    assert "--encoding" in source.notes[-1]
    assert "表示/1.jpg in cp932" in source.notes[-1]
    source = open_source(
        str(file), cache=tmp_path / "cache", options=SourceOptions(encoding="sjis")
    )
    assert (contents(source), source.notes) == ({"表示": {"1.jpg": b"x"}}, [])
    with pytest.raises(UsageError, match="no encoding is named"):
        SourceOptions(encoding="base64")


def test_a_zip_may_give_a_name_again_in_unicode(tmp_path):
    member, raw, name = zipfile.ZipInfo("XX/1.jpg"), "猫/1.jpg".encode("gbk"), "猫/1.jpg".encode()
    member.extra = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(raw)) + name
    write(tmp_path, {"a.zip": zipped({member: b"x"}).replace(b"XX/1.jpg", raw)})
    assert contents(tmp_path / "a.zip") == {"猫": {"1.jpg": b"x"}}


def test_deflate64_is_read_and_checked(tmp_path):
    plain = b"cosegd" + bytes(40_000) + b"cosegd"
    packed = bytes.fromhex("4bce2f4e4d4f6118e5e104c9f9c5a9e92900")
    with pytest.raises(zlib.error):
        zlib.decompress(packed, -15)
    write(tmp_path, {"a.zip": zipped({"a.jpg": packed}, zipfile.ZIP_STORED)})
    rest = f"{len(plain)}:9:{zlib.crc32(plain)}:{tmp_path / 'a.zip'}"
    assert read_bytes(f"zip:0:{len(packed)}:{rest}") == plain
    with pytest.raises(ImageError, match="damaged"):
        read_bytes(f"zip:0:{len(packed) - 9}:{rest}")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_damaged_zip_member_is_that_images_fault(tmp_path, method):
    data = bytearray(zipped({"a.jpg": SECOND_CLASS, "b.jpg": b"b"}, method))
    data[500] ^= 1
    first, second = open_source(str(write(tmp_path, {"x.zip": bytes(data)}))).listing("x").entries
    with pytest.raises(ImageError, match="damaged in its zip"):
        read_bytes(first.locator)
    assert read_bytes(second.locator) == b"b"


@pytest.mark.parametrize("name", ["tars.tar", "folders.zip"])
def test_an_archive_that_goes_is_no_images_fault(tmp_path, name):
    source = open_source(str(write(tmp_path, WHOLE) / name))
    entry = source.listing(WNIDS[2]).entries[0]
    (tmp_path / name).write_bytes(WHOLE[name][:1000])
    with pytest.raises(SourceError, match="has changed"):
        read_bytes(entry.locator)
    (tmp_path / name).unlink()
    with pytest.raises(SourceError):
        read_bytes(entry.locator)
    with pytest.raises(SourceError):
        source.listing(WNIDS[2])


def test_indexing_reads_headers_only_and_only_the_classes_asked_for(tmp_path, reads):
    big = tar({f"{n}.jpg": bytes(100_000) for n in range(10)})
    write(tmp_path, {"a.tar": tar({f"{wnid}.tar": big for wnid in WNIDS})})
    assert len(open_source(str(tmp_path / "a.tar")).listing(WNIDS[1]).entries) == 10
    assert sum(reads) < 512 * (2 + 3 + 10) + 2 * 2500  # and each tar's two ends


def test_an_archive_is_indexed_once(tmp_path, reads):
    file, cache = write(tmp_path, WHOLE) / "tars.tar", tmp_path / "store/archives"
    source = open_source(str(file), cache=cache)
    assert not cache.parent.exists()  # it may yet turn out not to be a store
    assert contents(source) == CLASSES
    del source
    gc.collect()
    reads.clear()
    assert contents(file, cache=cache) == CLASSES
    assert sum(reads) < 1024  # the first header, which shows that it is no shard

    gc.collect()
    for kept in cache.iterdir():
        kept.write_bytes(kept.read_bytes()[:-9] + bytes(9))
    assert contents(file, cache=cache) == CLASSES
    assert sum(reads) > 1024

    file.write_bytes(tar({f"{WNIDS[0]}.tar": tar(FLAT)}))
    assert contents(file, cache=cache) == {WNIDS[0]: FLAT}
