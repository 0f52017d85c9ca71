"""The segmenter's tuned numbers. All of them are in the keys of its results."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MeanShift:
    # Spatial (7 at most) and tonal, for each layer, from the paper's section 5.
    bandwidths: tuple[tuple[int, float], ...] = ((5, 7), (7, 5), (7, 7))
    most_shifts: int = 20
    settled: float = 0.01  # the squared length of a last shift, in bandwidths
    # Colour distances, in tonal bandwidths, under which neighbours merge: pixels, then regions.
    merges: tuple[float, ...] = (0.1, 0.5, 0.5)
    least_share: float = 1 / 1544  # of the image in a region: 100 pixels of 481 x 321


@dataclass(frozen=True)
class Descriptors:
    patches: int = 784
    components: int = 24


@dataclass(frozen=True)
class Weighting:
    gamma: float = 1e-3
    # The paper gives no theta. These apply to distances scaled so that a layer's largest is 1.
    theta_pixels: float = 90
    theta_regions: float = 20
    # Of L, a and b between regions: shading changes the lightness within one surface.
    region_channels: tuple[float, ...] = (0.25, 1, 1)
    floor: float = 1e-5  # added to each weight in a layer, so that no speck is cut off for nothing
    # With descriptors: their thetas, and what is left of colour's between regions.
    theta_pixel_descriptors: float = 15
    theta_region_descriptors: float = 12
    theta_regions_described: float = 5


@dataclass(frozen=True)
class Clustering:
    largest_atoms: int = 500  # that the starts are tried on. They cover nearly all of an image
    starts: int = 4
    candidates: int = 4  # for each centre of a start
    most_rounds: int = 50


@dataclass(frozen=True)
class Choosing:
    """Of K, for `auto`."""

    candidates: tuple[int, ...] = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 35, 40)
    samples_a_side: int = 16
    # `python -m benchmarks.segment fit` prints these from BSDS300's train split.
    coefficients: tuple[float, ...] = (0.29, 0.89, 1.23, -0.39, -0.13, -0.57)
    described_coefficients: tuple[float, ...] = (-0.59, 0.48, 1.34, 0.32, -0.06, -0.42, 1.42)
    bias: float = 0.15  # toward fewer regions: it costs no Rand index, and lowers VoI


@dataclass(frozen=True)
class Solving:
    weighting: Weighting = Weighting()
    c: float = 1e-5  # of equation 9
    tolerance: float = 1e-5  # of the eigenvalues
    clustering: Clustering = Clustering()
    choosing: Choosing = Choosing()
