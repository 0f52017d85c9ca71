"""The real model. These tests skip without PyTorch, but for the one about that."""

import shutil
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cosegd.errors import CosegdError
from cosegd.models import delivery, sam
from cosegd.models.sam import Prompt

SHAPE = (150, 260)


@pytest.fixture(scope="module")
def model():
    if not sam.is_installed():
        pytest.skip("no PyTorch")
    return sam.prepare(side=224)


@pytest.fixture(scope="module")
def scene():
    """A disc and a block on a noisy ground, and their label map."""
    labels = np.zeros(SHAPE, np.uint8)
    cv2.circle(labels, (60, 70), 35, 1, -1)
    labels[30:120, 160:230] = 2
    colours = np.array([(90, 140, 80), (220, 40, 30), (30, 50, 200)])
    noise = np.random.default_rng(0).integers(-12, 12, (*SHAPE, 3))
    return (colours[labels] + noise).astype(np.uint8), labels


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


def test_a_point_or_a_box_in_the_images_pixels_gives_its_object(model, scene):
    rgb, labels = scene
    encoded = model.encode(rgb)
    assert overlap(encoded.mask(Prompt(inside=[(60, 70)])), labels == 1) > 0.9
    assert overlap(encoded.mask(Prompt(box=(160, 30, 230, 120))), labels == 2) > 0.9


def test_answers_come_in_the_order_of_prompts_of_mixed_kinds(model, scene):
    encoded = model.encode(scene[0])
    prompts = [Prompt(box=(160, 30, 230, 120)), Prompt(inside=[(60, 70)])] * 5
    together = encoded.answer(prompts).levels > 0
    for k in (0, 1, 8, 9):
        assert overlap(together[k], encoded.answer([prompts[k]]).levels[0] > 0) > 0.97


def test_an_image_gets_the_same_bits_among_any_mates_or_padding(model, scene):
    rgb, prompts = scene[0], [Prompt(inside=[(60, 70)])]
    batched = replace(model, batches=sam.Batches(images=2, prompts=4))
    mate, first, padded = batched.encode_all([255 - rgb[:90], rgb, rgb])
    others = [Prompt(inside=[(9, 9)]), Prompt(box=(5, 5, 50, 50)), Prompt(inside=[(200, 40)])]
    theirs, among, nothing = batched.answer_all([(mate, others), (first, prompts), (mate, [])])
    assert np.array_equal(among.levels, padded.answer(prompts).levels)
    assert np.array_equal(theirs.levels, mate.answer(others).levels)
    assert overlap(among.levels > 0, model.encode(rgb).answer(prompts).levels > 0) > 0.97
    assert not len(nothing.levels)


def test_a_worker_loads_the_copy_that_was_delivered(model, scene, tmp_path, monkeypatch):
    remote = replace(model, file=tmp_path / "driver" / model.file.name)
    with pytest.raises(CosegdError, match="is gone"):
        remote.encode(scene[0])
    shutil.copy(model.file, tmp_path)
    monkeypatch.setenv(delivery.FOLDER_VARIABLE, str(tmp_path))
    assert remote.encode(scene[0]).mask(Prompt(inside=[(60, 70)]))[70, 60]


def test_without_the_extra_one_line_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(CosegdError, match=r"pip install 'cosegd\[torch\]'$"):
        sam.prepare()
