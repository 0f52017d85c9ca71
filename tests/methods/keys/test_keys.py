"""A change to the mathematics must change the keys of the results that it changes.

Results differ between machines, so only `record.py` compares them. The first test, which any
machine passes, makes sure that it has seen today's code.
"""

import ast
import json
from dataclasses import replace

import pytest

from cosegd.methods.kim2012 import classic
from cosegd.methods.options import RECIPES
from tests.methods.keys import record
from tests.methods.keys.fingerprint import outline


@pytest.mark.parametrize("name", sorted({*record.CASES, *RECIPES}))
def test_the_record_has_seen_this_code_and_these_keys(name):
    if not (case := record.CASES[name]).runs_here:
        pytest.skip("needs PyTorch")
    recorded = json.loads((record.RECORDS / f"{name}.json").read_text())
    now = {"code": case.code(), "keys": record.keys(case.build())}
    assert now == {part: recorded[part] for part in now}, (
        "the code or the settings changed: run `python -m tests.methods.keys.record`, "
        "which checks that no result changed under its old key"
    )


def test_changed_results_are_recorded_only_under_a_new_key(monkeypatch, tmp_path):
    case = record.CASES["classic"]
    monkeypatch.setattr(record, "_files", lambda files=record._files: files()[:2])
    assert record.refresh("classic", tmp_path) is None

    monkeypatch.setattr(record, "code_digest", lambda *_: "edited")
    monkeypatch.setattr(classic, "_refined", lambda score, *_: score)
    assert "`solve` changed and its key did not" in record.refresh("classic", tmp_path)
    assert "edited" not in (tmp_path / "classic.json").read_text()

    retuned = replace(case.build(), seeding=replace(case.build().seeding, smoothing=0))
    monkeypatch.setitem(record.CASES, "classic", case._replace(build=lambda: retuned))
    assert record.refresh("classic", tmp_path) is None
    assert "edited" in (tmp_path / "classic.json").read_text()


def test_the_fingerprint_follows_what_code_does_and_not_how_it_is_written():
    def of(source):
        return outline(ast.parse(source))

    plain = of("def f(x, k=0): return 2 * x[k:]")
    assert plain == of('def f(x: list, k=0) -> list:\n  "Twice."\n  return (2 * x[k:])  # why')
    for old, new in (("2", "2.5"), ("*", "+"), ("k:", ":k"), ("0", "None"), ("0", "False")):
        assert plain != of("def f(x, k=0): return 2 * x[k:]".replace(old, new))
