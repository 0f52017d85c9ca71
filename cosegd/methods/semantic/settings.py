"""Every tuned number of the semantic recipe, and its presets. Similarities are cosines."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from cosegd.models.weights import BASE, SMALL


@dataclass(frozen=True)
class Embedding:
    patches: int = 640
    mid_width: int = 40  # principal components that are kept of the mid-layer features


@dataclass(frozen=True)
class Describing:
    side: int = 256  # pixels
    leaves: int = 600
    compactness: float = 15  # SLIC's
    layers: tuple[int, ...] = (120, 40, 10)
    merging_colour: float = 30  # the Lab distance that counts like a unit between features
    affinity_colour: float = 3  # the Lab distance over which W falls by e


@dataclass(frozen=True)
class Snapping:
    """How a score on patches becomes a mask on pixels."""

    cut: float
    feature_share: float  # of the vote by mid-layer features, against the score itself
    colour_weight: float
    smoothing: float = 400
    feature_spread: float = 0.1
    reach: float = 5  # the patches over which a vote falls by e


@dataclass(frozen=True)
class Copies:
    similarity: float = 0.95  # between the class tokens of two shots of one scene
    layout: float = 0.98  # the correlation between the pixels of one picture at two sizes
    resized: float = 0.7  # between their class tokens


@dataclass(frozen=True)
class StaticBackground:
    same: float = 0.85  # between two shots of one place. Two lawns or skies stay under it.
    new: float = 0.6  # under which a patch is wholly new
    detail: float = 0.6  # the share of its frames' detail that a background must hold
    visited: float = 0.2  # the share of its frames that must have something new


@dataclass(frozen=True)
class Presence:
    fewest_images: int = 8  # in a smaller class, every image is present
    quantile: float = 0.6  # that stands for a usual image, though some images are wrong
    # The similarity that is asked of an image, against a usual one's, at two outlier rates
    bars: tuple[float, float] = (0.45, 0.62)
    outlier_rates: tuple[float, float] = (0.03, 0.09)
    coarse_bar: float = 0.35  # the same along the coarse direction, if it saw a reference
    trimmed: float = 0.3  # the share of the images that does not judge


@dataclass(frozen=True)
class LookAlikes:
    # The similarity, against a usual image's, from which a reference image is one
    bars: tuple[float, float] = (0.7, 0.4)  # where they are few, and where they are many
    many: float = 0.2  # of the reference
    told_apart: float = 0.6  # the chance that the class matches itself better than it does them
    largest_part: float = 0.42  # of the object that it shares with them


@dataclass(frozen=True)
class Fitting:
    images: int = 100  # of a class, not counting near-copies
    seeded_images: int = 40  # of those, that the coarse score is learnt from
    bank_images: int = 28  # that every image is matched against
    patches: int = 32  # that are drawn from each bank image and each reference image
    reference_images: int = 96
    nearest: int = 8  # the reference images whose matches count against a patch
    reference_weight: float = 1  # against the class's own patches
    sure: tuple[float, float] = (0.25, 0.8)  # the scores that bound sure background and object
    rounds: int = 3
    whitening: float = 2e-3  # the ridge on the reference's covariance
    penalty: float = 3e-4  # of the coarse score's regression
    head_penalty: float = 1e-3  # of the head's, divided by the images that it sees
    correction_penalty: float = 4e-3  # likewise
    # The overlaps with the corrections under which the head is dropped, and over which it is kept
    trusted_overlaps: tuple[float, float] = (0.2, 0.45)
    damping: float = 0.25  # of what the corrections add to a head that is kept whole
    outline: Snapping = Snapping(cut=0.5, feature_share=0.8, colour_weight=0.2)
    look_alikes: LookAlikes = LookAlikes()
    second_cut: float | None = None  # of outlines by the head itself, which it then learns again
    copies: Copies = Copies()
    static_background: StaticBackground = StaticBackground()
    presence: Presence = Presence()


@dataclass(frozen=True)
class Tracing:
    """Of thin structures."""

    background: float = 0.22  # the coarse score below which no path goes
    widest: int = 5  # patches, with the halo
    faint: float = 15  # the RGB distance from the background at which a pixel is half believed
    toll: float = 0.16  # the evidence that a path must keep up to be worth going on
    height: float = 0.4  # of the ridge along a path, at its median
    worth: float = 0.5  # what it must gather beyond that, in evidence times patches of length


@dataclass(frozen=True)
class Solving:
    side: int = 352  # of the refinement, in pixels
    snapping: Snapping = Snapping(cut=0.435, feature_share=0.5, colour_weight=0.1)
    sharpening: float = 0.6  # of the head's score, by an unsharp mask
    unary_weight: float = 0.1  # mu
    link_strength: float = 10  # of R, against mu M
    link_spread: float = 0.2
    graph_share: float = 0.5  # of the solution x, against the pixels' own seed
    least_peak: float = 0.3  # how far above the cut an image's best pixel always is
    tracing: Tracing | None = Tracing()


@dataclass(frozen=True)
class Storage:
    """How coarsely a description is kept, in every preset."""

    levels: int = 3  # to a typical coordinate. That rounds less than the int8 network errs.
    thumbnail_pixels: int = 4  # to a patch's side
    thumbnail_quality: int = 90


@dataclass(frozen=True)
class Scoring:
    """What the fit and the solve share, in every preset."""

    colour_bins: tuple[int, int, int] = (16, 32, 32)  # of L, and of the middle halves of a and b
    lightness_spread: float = 0.72  # twice the variance, in bins
    hue_spread: float = 0.6  # in bins
    slope: float = 4  # a seed is sure a quarter away from the cut
    novelty_gain: float = 3  # a patch that is a third new counts in full
    visitor_leniency: float = 4  # by which the bar of presence falls where something came
    raising: float = 0.75  # the power of its peak that a faint object is divided by
    faintest: float = 0.1  # the least such peak
    stable_coarse: tuple[float, float] = (0.3, 0.7)  # the cuts that confidence compares
    stable_final: tuple[float, float] = (-0.4, 0.4)
    focus: int = 4  # the power that narrows a score down to its best patches
    least_salience: float = 1e-2
    least_seed: float = 1e-3
    outline_colour: float = 4  # the colour scale of smoothing on a thumbnail
    layout: tuple[int, int] = (16, 16)  # the pixels by which resized copies are known
    split_rounds: int = 6  # of parting scores into two clusters
    top_share: int = 100  # one in so many scores lies above a scaled score of 1,
    least_top: float = 0.8  # unless that is under this share of the highest
    peak_patches: int = 4
    sharpening_radius: float = 1.5  # patches
    probes: int = 64  # places that tell whether two frames share a background
    background_shots: int = 9  # that a static background is the median of
    paths: int = 12  # the most thin structures in an image
    passable_ridge: float = 3  # the toll, over the least ridge that a path may follow
    background_blur: float = 3  # of the colours behind a thin structure, in quarter patches


STORAGE, SCORING = Storage(), Scoring()


class Preset(NamedTuple):
    weights: str = SMALL
    embedding: Embedding = Embedding()
    describing: Describing = Describing()
    fitting: Fitting = Fitting()
    solving: Solving = Solving()


PRESETS = {
    "fast": Preset(
        embedding=Embedding(340),
        describing=Describing(side=160, leaves=300),
        fitting=Fitting(images=64, seeded_images=28, reference_images=64),
        solving=Solving(side=224),
    ),
    "default": Preset(),
    "best": Preset(
        BASE,
        Embedding(1200),
        Describing(side=320, leaves=900),
        # The base model's tokens tell an object's parts further apart, and have a wider halo.
        Fitting(sure=(0.12, 0.78), rounds=2, whitening=1, second_cut=0.44),
        Solving(500, replace(Solving.snapping, cut=0.445), tracing=Tracing(toll=0.25)),
    ),
}
