"""Figures of made-up tokens: a body of six parts, and a thing that only some of them have."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosegd.methods.semantic import companions
from cosegd.methods.semantic.patches import quantised
from cosegd.methods.semantic.scene import Scene

BODY = np.s_[8:14, 2:14]
ON_TOP, WITHIN = np.s_[3:8, 6:9], np.s_[9:13, 6:10]


def kept(place, shown_in, count=20):
    rng, axes = np.random.default_rng(0), np.eye(32)
    scenes, covers = [], []
    for index in range(count):
        tokens, cover = np.tile(axes[0], (16, 16, 1)), np.zeros((16, 16), np.float32)
        tokens[BODY], cover[BODY] = axes[1] + axes[2:8].repeat(2, axis=0), 1
        if index < shown_in:
            tokens[place], cover[place] = axes[1] + axes[8], 1
        scenes.append(Scene({"tokens": quantised(tokens + rng.normal(0, 0.05, tokens.shape))}))
        covers.append(cover)
    model = companions.fit(scenes, covers)
    return covers[0] * companions.kept(scenes[0].tokens, covers[0], model)


def test_what_sticks_out_of_some_figures_is_dropped():
    cover = kept(ON_TOP, shown_in=7)
    assert cover[ON_TOP].max() < 0.1 and cover[BODY].min() > 0.9


@pytest.mark.parametrize(
    ("place", "shown_in"),
    [(WITHIN, 7), (ON_TOP, 20), (ON_TOP, 2)],
    ids=["enclosed", "in every image", "too seldom to tell"],
)
def test_a_part_is_kept(place, shown_in):
    assert kept(place, shown_in)[place].min() == 1


@pytest.mark.filterwarnings("error")
@given(
    st.integers(0, 99),
    st.tuples(st.integers(1, 6), st.integers(1, 6)),
    st.sampled_from([0, 0.6, 1, 5]),
    st.sampled_from([0, 1]),
)
def test_any_class_keeps_some_of_each_figure(seed, grid, top, spread):
    rng = np.random.default_rng(seed)
    scenes = [Scene({"tokens": quantised(rng.normal(1, spread, (*grid, 8)))}) for _ in range(10)]
    covers = [top * rng.random(grid, np.float32) for _ in scenes]
    for model in (companions.fit(scenes, covers), rng.normal(size=9)):
        shares = np.broadcast_to(companions.kept(scenes[0].tokens, covers[0], model), grid)
        assert shares.min() >= 0 and shares.max() == pytest.approx(1)
