import pytest

import cosegd
from cosegd.errors import UsageError
from cosegd.sources.selection import select_classes
from tests.sources.packing import FILES, LAYOUTS, WNIDS, WORDS, under, write

TENCH, BIRD, MACHINE = WNIDS


@pytest.fixture
def select(tmp_path):
    write(tmp_path, under("train", FILES) | {"words.txt": WORDS.replace(" ", "\t", 1)})

    def select(wanted, labels=WNIDS, words_file=None):
        locations = [str(tmp_path / "train")]
        return select_classes(wanted, labels, locations=locations, words_file=words_file)

    return select


@pytest.mark.parametrize(
    "wanted", [[TENCH], [TENCH.upper()], ["Tench"], ["tinca_tinca"], ["tench", "Tinca tinca", ""]]
)
def test_a_class_is_chosen_by_wnid_or_word(select, wanted):
    assert select(wanted) == {TENCH: "tench, Tinca tinca"}


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if "Kaggle's" in name])
def test_words_are_found_from_any_level(tmp_path, layout):
    files, name = LAYOUTS[layout]
    locations = [str(write(tmp_path, files) / name)]
    assert select_classes(None, WNIDS, locations=locations, words_file=None)[BIRD] == "crane"


def test_results_carry_the_words(tmp_path, run_scripted):
    files, name = LAYOUTS["Kaggle's top"]
    run_scripted(write(tmp_path, files) / name, tmp_path / "store", classes=["tench"])
    found = {(result.label, result.words) for result in cosegd.open(tmp_path / "store").images()}
    assert found == {(TENCH, "tench, Tinca tinca")}


def test_an_ambiguous_word_lists_its_wnids(select):
    with pytest.raises(UsageError, match=rf"crane is ambiguous.*{BIRD} \(crane\), {MACHINE}"):
        select(["crane"])
    assert list(select(["crane"], [TENCH, BIRD])) == [BIRD]


@pytest.mark.parametrize(
    "text",
    [
        f"{TENCH}\r\n{BIRD}\r\n\r\n",
        f"{BIRD},{TENCH}",
        f"{BIRD} {TENCH}",
        f"My synsets\nwnid;words\n{TENCH};tench\n{BIRD};crane\n",
        f"\ufeff# wanted\n{TENCH} tench, Tinca tinca\n{BIRD} crane\n",
        f"class\ntench, Tinca tinca\n{BIRD}\n",
    ],
)
def test_a_file_of_classes(select, tmp_path, text):
    assert list(select([str(write(tmp_path, {"c.txt": text}) / "c.txt")])) == [TENCH, BIRD]


def test_a_misspelt_line_in_a_file_is_never_skipped(select, tmp_path):
    with pytest.raises(UsageError, match="line 1: no class is named tenhc"):
        select([str(write(tmp_path, {"c.txt": f"tenhc\n{BIRD}\n"}) / "c.txt")])


def test_labels_come_before_looser_matches(select):
    labels = ["Cat", "cat", "nuts, bolts", "a", "b", "a,b"]
    assert list(select(["cat", "nuts", "bolts", "a", "b"], labels)) == ["a", "b", "cat", labels[2]]


@pytest.mark.parametrize(
    ("wanted", "labels", "message"),
    [
        (["tenhc"], WNIDS, rf"no class is named tenhc; near it: {TENCH} \(tench"),
        (["zebra"], ["cat", "dog"], "the classes are: cat, dog"),
        (["tench"], ["n00000001"], "words need LOC_synset_mapping.txt or words.txt"),
        (["wnids.txt"], WNIDS, "and no file is"),
        ([" "], WNIDS, "empty"),
    ],
)
def test_an_unknown_class_gets_a_hint(select, wanted, labels, message):
    with pytest.raises(UsageError, match=message):
        select(wanted, labels)


def test_a_named_words_file_comes_first_and_must_fit(select, tmp_path):
    write(tmp_path, {"de.csv": f'wnid;words\n{BIRD};"Kranich, Grus";\n', "other.txt": "a b\n"})
    assert select(["kranich"], words_file=str(tmp_path / "de.csv")) == {BIRD: "Kranich, Grus"}
    for name in ("other.txt", "absent.txt"):
        with pytest.raises(UsageError, match=name):
            select(None, words_file=str(tmp_path / name))
