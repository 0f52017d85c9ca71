"""Every tuned number of the semantic recipe, and its presets. Similarities are cosines."""

from dataclasses import dataclass
from typing import NamedTuple

from cosegd.models.backbone.tokens import Precision
from cosegd.models.weights import BASE, SMALL


@dataclass(frozen=True)
class Embedding:
    patches: int = 640
    precision: Precision = "int8"  # on a CPU
    mid_width: int = 40  # principal components that are kept of the mid-layer features


@dataclass(frozen=True)
class Describing:
    side: int = 256  # pixels
    leaves: int = 600
    compactness: float = 15  # SLIC's
    merging: int = 4  # each layer has so many times fewer regions than the one below
    merging_colour: float = 30  # the Lab distance that counts like a unit between features


@dataclass(frozen=True)
class StaticBackground:
    same: float = 0.85  # between two shots of one place. Two lawns or skies stay under it.
    new: float = 0.6  # under which a patch is wholly new
    gain: float = 3  # in a mask, a patch that is a third new counts in full


@dataclass(frozen=True)
class Presence:
    # The similarity that is asked of an image, against a usual one's: the least and the most
    bars: tuple[float, float] = (0.45, 0.65)
    vouched: float = 0.35  # the same where other evidence speaks for the class
    trimmed: float = 0.3  # the share of the images that does not judge


@dataclass(frozen=True)
class Steering:
    prior: float = 0.5  # the corrected images that the head's own foreground counts like
    penalty: float = 1e-2  # of the regression that parts true objects from mistakes
    reach: float = 0.5  # the fall in similarity over which a mend falls by e


@dataclass(frozen=True)
class Fitting:
    images: int = 96  # of a class, not counting near-copies, and of its reference
    bank: int = 32  # of those, the ones that all are matched against, and that seed the fit
    patches: int = 32  # that stand for an image of the bank or the reference
    few: int = 8  # the fewest images that are evidence of anything
    many: float = 0.2  # the share of some images from which a kind among them is common
    crowd: float = 0.3  # a reference with fewer look-alikes may only share the class's clutter
    copies: float = 0.95  # the similarity of two shots of one scene, by class token or by outline
    told_apart: float = 0.6  # the chance that a class matches itself better than its look-alikes
    sure: tuple[float, float] = (0.24, 0.76)  # the scores that bound sure background and object
    rounds: int = 2
    whitening: float = 2e-3  # the ridge on the reference's covariance
    penalty: float = 3e-4  # of the coarse score's regression
    head_penalty: float = 3e-3  # of the head's, divided by the images that it sees
    static_background: StaticBackground = StaticBackground()
    presence: Presence = Presence()
    steering: Steering = Steering()
    relearn: bool = False  # whether the head learns again, from outlines of its own


@dataclass(frozen=True)
class Tracing:
    """Of thin structures."""

    faint: float = 10  # the RGB distance from the background at which a pixel is half believed
    toll: float = 0.16  # the evidence that a path must keep up to be worth going on
    height: float = 0.36  # of the ridge along a path, at its median
    worth: float = 0.5  # what it must gather beyond the toll, in evidence times patches of length


@dataclass(frozen=True)
class Solving:
    side: int = 352  # of the refinement, in pixels
    cut: float = 0.44  # of the head's score
    sharpening: float = 0.6  # of that score, by an unsharp mask
    unary_weight: float = 0.125  # mu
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

    peak: int = 4  # the best patches that stand for an image's highest score
    focus: int = 4  # the power that narrows a score down to its best patches
    halo: int = 5  # patches: how far the last layer spreads an object's meaning
    slope: float = 4  # a seed is sure a quarter away from the cut
    feature_share: float = 0.6  # of the vote by mid-layer features, against the score itself
    feature_spread: float = 0.1
    colour_weight: float = 0.15  # of the vote by colour
    colour_bins: int = 16  # of L, and of the middle halves of a and b
    smoothing: float = 300
    edge: float = 3  # the colour distance over which a tie falls by e, in W and in smoothing
    layout: int = 16  # the pixels a side at which resized copies are compared


STORAGE, SCORING = Storage(), Scoring()


class Preset(NamedTuple):
    weights: tuple[str, ...] = (SMALL,)
    embedding: Embedding = Embedding()
    describing: Describing = Describing()
    fitting: Fitting = Fitting()
    solving: Solving = Solving()


PRESETS = {
    "fast": Preset(
        embedding=Embedding(340),
        describing=Describing(side=160, leaves=300),
        fitting=Fitting(images=64),
        solving=Solving(side=224, cut=0.49),
    ),
    "default": Preset(),
    "best": Preset(
        # The base model chooses the right thing more often, and the small one keeps it whole.
        (SMALL, BASE),
        Embedding(1080, "int8-linear"),
        Describing(side=320, leaves=900),
        Fitting(sure=(0.15, 0.7), rounds=3, relearn=True),
        Solving(500, cut=0.445, unary_weight=0.15, tracing=Tracing(toll=0.3)),
    ),
}
