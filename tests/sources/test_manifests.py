import pytest

from cosegd.errors import IncompleteClass, UsageError
from cosegd.sources.opening import open_source
from cosegd.sources.solution import read_classes
from tests.sources.packing import contents, write

FILES = {"cat/a 1.jpg": b"a", "cat/é.jpg": b"b", "007/c.jpg": b"c"}
EXPECTED = {"cat": {"a 1.jpg": b"a", "é.jpg": b"b"}, "007": {"c.jpg": b"c"}}
ROWS = "cat/a 1.jpg,cat\ncat/é.jpg,cat\n007/c.jpg,007\n"
CLEAN = "path,class\n" + ROWS
SAVED = {
    "clean": CLEAN,
    "Excel": ("\ufeff" + CLEAN.replace("\n", "\r\n")),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and empty rows": f"Images, by class\n\n,\n{CLEAN},\n\n",
    "other headers": " File Name , LABEL \n" + ROWS.replace(",", " , "),
    "no header": ROWS,
    "pandas index": ",path,class\n" + "".join(f"0,{row}\n" for row in ROWS.splitlines()),
    "swapped": "cat,cat/a 1.jpg\ncat,cat/é.jpg\n007,007/c.jpg",
    "quoted": '"path","class"\n"cat/a 1.jpg","cat"\n"cat/é.jpg", "cat"\n"007/c.jpg","007"',
    "spaces": '"cat/a 1.jpg" cat\ncat/é.jpg  cat\n007/c.jpg 007\n',
    "Windows paths": CLEAN.replace("cat/", ".\\cat\\"),
    "two files joined": CLEAN + CLEAN,
    "comments": f"# made by a script, today\n{CLEAN}# the end\n",
}


def opened(tmp_path, text, files=FILES):
    return open_source(str(write(tmp_path, files | {"list.csv": text}) / "list.csv"))


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, form):
    source = opened(tmp_path, SAVED[form])
    assert contents(source) == EXPECTED
    assert not source.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("cp1252"), "line 3: this is not UTF-8"),
        (CLEAN + "d,1.jpg,cat\n", "line 5: more cells"),
        (CLEAN + '"d.jpg,cat\ne.jpg,cat\n', "line 5: a quote is never closed"),
        ("path,class,Class\n", "two columns named class"),
        (
            "a.jpg,cat,blurry\n",
            r"no header; .* 1 \(a.jpg\), 2 \(cat\), 3 \(blurry\).*--label-column",
        ),
        ("a 1.jpg\nb 2.jpg\n", "which holds the classes"),
        ("1 cat/a.jpg\n2 cat/b.jpg\n", "which holds the classes"),
        ("", "is empty"),
        ("id,has_cactus\na.jpg,0\nb.jpg,1\n", "columns id, has_cactus"),
        ("a.jpg,fox,blurry\nb.jpg,\nc.jpg,fox\nd.jpg,badger\n", "line 1: more cells"),
        ("a.jpg fox 2 3\nc.jpg fox\nd.jpg badger\n", "line 1: more cells"),
        ("a.jpg,fox\n" + CLEAN, "line 1: a row above the header"),
        ("path,noisy_labels_0,noisy_labels_5\na.jpg,x,y\n", "columns path, noisy_labels_0, noisy_"),
        ("path,class\na.jpg,cat\nb.jpg,dog\nc.jpg,cat dog\n", "'cat dog' one class or several"),
        ("id,breed\nnowhere,pug\n", "such as nowhere; .*--image-folder"),
        ("a.jpg,cat\nb.jpg,Cat\n", "line 2: is 'Cat' the class 'cat' of line 1"),
        ("a.jpg,red fox\nb.jpg,red_fox.\n", "line 2: .* Spell them alike"),
        (CLEAN + "https://127.0.0.1/a.jpg?signature=s3cr3t,cat\n", "line 5: .* may not hold"),
    ],
)
def test_an_ambiguous_manifest_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=message) as caught:
        opened(tmp_path, text)
    assert "s3cr3t" not in str(caught.value)


def test_rows_that_cannot_be_used_are_reported(tmp_path):
    source = opened(tmp_path, CLEAN + "cat/gone.jpg,cat\nunlabelled.jpg,\nlost/a.jpg,dog\n")
    assert source.listing("cat").unreadable == {"gone.jpg": "the file does not exist"}
    assert "1 row with no path or no class, first on line 6" in source.notes[0]
    with pytest.raises(IncompleteClass, match="does not exist"):
        source.listing("dog")


def test_spellings_that_look_the_same_are_one_class(tmp_path):
    rows = "a.jpg,red fox\nb.jpg,red\u00a0 fox\nc.jpg,caf\u00e9\nd.jpg,cafe\u0301\n"
    assert opened(tmp_path, rows).labels() == ["caf\u00e9", "red fox"]


def test_paths_stay_distinct_and_inside_their_class(tmp_path):
    write(tmp_path, {"a/cat/1.jpg": b"a", "b/cat/1.jpg": b"b", "c/2.jpg": b"c"})
    rows = f"../a/cat/1.jpg,cat\n{tmp_path}/b/cat/1.jpg,cat\n../c/2.jpg,cat\n"
    files = contents(opened(tmp_path / "lists", rows))["cat"]
    assert sorted(files.values()) == [b"a", b"b", b"c"]
    assert not any({"", ".."} & set(path.split("/")) for path in files)


@pytest.mark.parametrize(
    "header", ["ImageId;PredictionString\n", "image id;prediction string\n", ""]
)
def test_a_solution_file_reads_the_same_however_it_was_saved(header):
    text = header + "Val_1;n01440764 1 2 3 4\n;\nval_2.JPEG;N02012849 1 2 3 4 \n"
    assert read_classes(text.encode(), "x") == {"val_1": "n01440764", "val_2": "n02012849"}


def test_a_solution_file_with_two_classes_for_an_image_is_refused():
    with pytest.raises(UsageError, match="line 2: a already has another class"):
        read_classes(b"a,n01440764\na,n02012849\n", "x")
