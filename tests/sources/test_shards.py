import contextlib
import gc
import io
import json
import random

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cosegd
from cosegd.errors import CosegdError, SourceError, UsageError
from cosegd.sources import snappy
from cosegd.sources.opening import open_source
from cosegd.sources.options import SourceOptions
from cosegd.sources.reading import read_bytes
from cosegd.sources.selection import choose_classes
from tests.sources.packing import CLASSES, FILES, WNIDS, classes_of, contents, tar, under, write

# Name, bytes and the class's number, with the classes taking turns.
SAMPLES = sorted((name, data, n) for n, w in enumerate(WNIDS) for name, data in CLASSES[w].items())


def shard(samples, sidecars=lambda n: {"cls": str(n), "json": json.dumps({"label": WNIDS[n]})}):
    files = {}
    for name, data, number in samples:
        key = name.rpartition(".")[0]
        files |= {name: data} | {f"{key}.{k}": v.encode() for k, v in sidecars(number).items()}
    return tar(files)


def parquet(samples, names=WNIDS, **options):
    rows = [{"image": {"bytes": data, "path": name}, "label": n} for name, data, n in samples]
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": list(names)}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return saved(pyarrow.Table.from_pylist(rows).replace_schema_metadata(metadata), **options)


def saved(table, **options):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(table, buffer, **options)
    return buffer.getvalue()


def in_two(pack, extension, samples=SAMPLES, **options):
    half = len(samples) // 2
    parts = samples[:half], samples[half:]
    return {f"train-0000{n}.{extension}": pack(part, **options) for n, part in enumerate(parts)}


SHARDS = {"tar": in_two(shard, "tar"), "parquet": in_two(parquet, "parquet", row_group_size=2)}


@pytest.mark.parametrize("kind", SHARDS)
@pytest.mark.parametrize("remote", [False, True])
def test_shards_give_what_folders_give_however_they_are_named(tmp_path, web, kind, remote):
    write(
        tmp_path,
        under("set/data", SHARDS[kind]) | {"set/README.md": "", "all.tar": tar(SHARDS[kind])},
    )
    top = web.url if remote else tmp_path
    for name in ("set", "all.tar", f"set/data/*.{kind}", f"set/data/train-{{00000..00001}}.{kind}"):
        assert contents(f"{top}/{name}") == CLASSES, name
    first, second = (contents(f"{top}/set/data/{name}") for name in SHARDS[kind])
    assert {wnid: first[wnid] | second[wnid] for wnid in WNIDS} == CLASSES


def test_shards_give_the_masks_that_folders_give(tmp_path, run_scripted):
    found = []
    for name, files in {"folders": FILES, **SHARDS}.items():
        root = write(tmp_path / name, files)
        run_scripted(sorted(root.iterdir()) if name == "tar" else root, tmp_path / f"{name}.store")
        results = cosegd.open(tmp_path / f"{name}.store").images()
        found.append({f"{r.label}/{r.path}": (r.mask, r.read_bytes()) for r in results})
    assert found[0].keys() == FILES.keys()
    np.testing.assert_equal(found[1:], found[:1] * 2)


WRITERS = {
    "pyarrow": {},
    "plain": {"use_dictionary": False, "data_page_size": 1, "write_batch_size": 7},
    "dictionary, then plain": {"dictionary_pagesize_limit": 50_000, "write_batch_size": 4},
    "uncompressed": {"compression": "none", "write_page_index": True},
    "second version": {"data_page_version": "2.0", "use_dictionary": False},
    "zstd": {"compression": "zstd"},
    "delta": {"use_dictionary": False, "column_encoding": {"image.bytes": "DELTA_BYTE_ARRAY"}},
}


@pytest.mark.parametrize("writer", ["tar", *WRITERS])
def test_a_job_reads_each_byte_a_few_times(tmp_path, web, writer):
    """As a job does: each class is listed three times, and each image is read three times."""
    noise, header = random.Random(0).randbytes, bytes(range(150)) * 4  # JPEGs begin alike
    samples = [(f"{n}.jpg", header + noise(30_000 + 97 * n), n % 3) for n in range(60)]
    if writer == "tar":
        files = in_two(shard, "tar", samples)
    else:
        files = in_two(parquet, "parquet", samples, **WRITERS[writer])
    write(tmp_path / "set", files)
    total, cache = sum(map(len, files.values())), tmp_path / "store"

    def listed():
        source = open_source(f"{web.url}/set", cache=cache)
        return [entry for label in source.labels() * 3 for entry in source.listing(label).entries]

    entries = listed()
    assert sum(web.sent) < (0.3 if writer == "tar" else 1.5) * total
    web.sent.clear()
    data = {name: data for name, data, _ in samples}
    assert len(entries) == 3 * len(data)
    assert all(read_bytes(entry.locator) == data[entry.path] for entry in entries)
    assert sum(web.sent) < 3 * 1.2 * total
    assert bool(list(cache.glob("*.images"))) == (writer in ("zstd", "delta"))

    gc.collect()
    web.sent.clear()
    assert listed() == entries
    assert sum(web.sent) < 0.1 * total


def test_unpacked_images_are_announced_and_come_back_if_deleted(tmp_path):
    write(tmp_path / "set", in_two(parquet, "parquet", compression="gzip"))
    for _ in range(2):
        source = open_source(str(tmp_path / "set"), cache=tmp_path / "cache")
        assert contents(source) == CLASSES
        assert f"unpacked into {tmp_path / 'cache'}" in source.notes[0]
        next((tmp_path / "cache").glob("*.images")).unlink()


@given(seed=st.integers(0, 10**6), start=st.floats(0, 1), size=st.integers(1, 90_000))
def test_any_extract_of_a_snappy_stream_is_right(seed, start, size):
    draw, data = random.Random(seed), b"x"
    for _ in range(draw.randrange(40)):
        length, place = draw.choice([3, 70, 900, 20_000]), draw.randrange(len(data))
        data += draw.choice([draw.randbytes(length), data[place:][:length], data[-2:] * length])
    first = int(start * (len(data) - 1))
    wanted = data[first : first + size]
    packed = pyarrow.compress(data, "snappy", asbytes=True)
    offset, length, *numbers = snappy.Stream(packed).extract(first, len(wanted))
    assert snappy.unpack((packed + b"PAR1")[offset : offset + length], *numbers) == wanted


@pytest.mark.parametrize("writer", WRITERS)
def test_rows_may_repeat_or_lack_their_image_name_or_class(tmp_path, writer):
    png = SAMPLES[0][1]
    rows = [("a.jpg", b"1", 0), ("x/a.jpg", b"2", 0), ("b.jpg", None, 0), (None, png, 1)]
    rows += [(f"{n}.jpg", png, 2) for n in range(20)] + [("c.jpg", b"3", -1), ("d.jpg", b"4", None)]
    file = write(tmp_path, {"s.parquet": parquet(rows, "abc", **WRITERS[writer])}) / "s.parquet"
    source = open_source(str(file))
    found = contents(source)
    assert found["a"] == {"s/a.jpg": b"1", "s/2/a.jpg": b"2"}
    assert source.listing("a").unreadable == {"b.jpg": "its row holds no image"}
    assert (found["b"], set(found["c"].values())) == ({"s-000003.png": png}, {png})
    assert "2 images" in source.notes[0]
    assert len(contents(file, flat=True)["s"]) == len(rows) - 1


def test_synsets_words_are_classes_that_any_of_them_selects(tmp_path):
    write(tmp_path, in_two(parquet, "parquet", names=["tench, Tinca tinca", "crane", "crane"]))
    labels = open_source(str(tmp_path)).labels()
    assert labels == ["crane (1)", "crane (2)", "tench, Tinca tinca"]
    for name in (["tench"], ["tinca tinca"], ["tench", " Tinca tinca"]):
        assert choose_classes(name, set(labels), {}) == {labels[2]}
    with pytest.raises(UsageError, match=r"crane \(1\), crane \(2\)"):
        choose_classes(["crane"], set(labels), {})


def test_columns_of_any_parquet_are_chosen_or_listed(tmp_path):
    columns = {"jpg": [b"1", b"2"], "coat": ["red", "red"], "kinds": [["cat"], ["cat", "dog"]]}
    write(tmp_path, {"s.parquet": saved(pyarrow.table(columns))})
    with pytest.raises(UsageError, match=r"columns jpg, coat, kinds; .*--label-column"):
        classes_of(tmp_path)
    names = ["s-000000.jpg", "s-000001.jpg"]
    assert classes_of(tmp_path, label_column="kinds") == {"cat": names, "dog": names[1:]}


@pytest.mark.parametrize("kind", SHARDS)
def test_the_training_shards_are_taken_and_flat_takes_all(tmp_path, kind):
    other = {
        f"test-00000.{kind}": parquet([("z.jpg", b"z", -1)])
        if kind != "tar"
        else tar({"z.jpg": b"z"})
    }
    source = open_source(str(write(tmp_path, SHARDS[kind] | other)))
    assert contents(source) == CLASSES
    assert f"left out, unless named as a source: test-00000.{kind}" in source.notes[0]
    (everything,) = contents(tmp_path, flat=True).values()
    assert sorted(everything.values()) == sorted([b"z", *FILES.values()])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "\n".join(WNIDS)),
        ("classes.json", json.dumps({wnid: n for n, wnid in enumerate(WNIDS)})),
        ("LOC_synset_mapping.txt", "".join(f"{wnid} some, words\n" for wnid in WNIDS)),
    ],
)
def test_numbered_classes_take_their_names_from_a_list(tmp_path, name, text):
    folder = write(tmp_path / "set", in_two(shard, "tar", sidecars=lambda n: {"cls": f"{n}\n"}))
    assert list(classes_of(folder)) == ["0", "1", "2"]
    assert contents(write(folder, {name: text})) == CLASSES
    with pytest.raises(UsageError, match="no name for the class 2"):
        classes_of(write(folder, {"classes.txt": "a\nb\n"}))


def test_shards_without_classes_are_never_taken_for_classes(tmp_path):
    write(
        tmp_path,
        in_two(shard, "tar", sidecars=lambda n: {"json": f'{{"sort": "{WNIDS[n]}"}}', "txt": "A"}),
    )
    with pytest.raises(UsageError, match=r"samples have json, sort, txt; .*--label-column"):
        classes_of(tmp_path)
    assert contents(tmp_path, options=SourceOptions(label_column="sort")) == CLASSES


def test_a_bare_shard_is_no_class_unless_the_user_says_so(tmp_path):
    file = write(tmp_path, {"shard-01.tar": tar({"1.jpg": b"x"})}) / "shard-01.tar"
    with pytest.raises(UsageError, match="--class-level 0 if it is a class"):
        classes_of(file)
    assert classes_of(file, class_level=0) == {"shard-01": ["1.jpg"]}


def test_keys_may_repeat_and_a_samples_mask_is_no_image(tmp_path):
    sample = {"./0.jpg": b"x", "./0.mask.png": b"mask", "./0.cls": b"cat"}
    write(tmp_path, {"a.tar": tar(sample), "b.tar": tar(sample | {"./0.jpg": b"y"})})
    assert contents(tmp_path) == {"cat": {"a/0.jpg": b"x", "b/0.jpg": b"y"}}


def test_a_tar_for_each_class_may_hold_json_too(tmp_path):
    files = {"1.jpg": b"x", "1.json": b'{"category": "animal"}'}
    assert list(classes_of(write(tmp_path, {"cat.tar": tar(files), "dog.tar": tar(files)}))) == [
        "cat",
        "dog",
    ]


@pytest.mark.parametrize("kind", SHARDS)
def test_a_cut_shard_stops_the_job(tmp_path, kind):
    name = f"train-00001.{kind}"
    write(tmp_path, SHARDS[kind] | {name: SHARDS[kind][name][:7000]})
    with pytest.raises(SourceError, match=f"{name} is cut off"):
        contents(tmp_path)


@given(place=st.floats(0, 1, exclude_max=True), noise=st.binary(min_size=1, max_size=4))
def test_damage_to_parquet_gives_only_our_own_errors(tmp_path_factory, place, noise):
    data = bytearray(parquet([(f"{n}.jpg", bytes([n]) * 30, n % 3) for n in range(9)]))
    start = int(place * 700)
    data[start : start + len(noise)] = noise
    with contextlib.suppress(CosegdError):
        source = open_source(
            str(write(tmp_path_factory.mktemp("damage"), {"s.parquet": bytes(data)}))
        )
        assert sum(len(source.listing(label).entries) for label in source.labels()) <= 9
