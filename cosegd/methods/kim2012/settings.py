"""The tuned numbers of the paper and classic recipes. All are in the keys of their results."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Contours:
    scales: int = 3  # each twice the last
    orientations: int = 8
    reach: int = 3  # pixels from the centre to each side's window
    window: float = 1.5  # that window's standard deviation
    bins: int = 16  # of each colour channel, and the count of textons
    bin_spread: float = 0.8  # in bins
    # Of L, a and b. Rarer colours join the end bins.
    ranges: tuple[tuple[float, float], ...] = ((0, 100), (-40, 60), (-50, 70))
    cue_weights: tuple[float, ...] = (2, 2, 2, 1)  # of L, a, b and texture
    texton_scales: tuple[float, ...] = (0.8, 1.6)
    texton_stride: int = 17  # textons are learnt from every 17th pixel
    texton_rounds: int = 8  # of k-means


@dataclass(frozen=True)
class Merging:
    # Section 3.2 has 300 to 500 regions at the bottom, and 5 to 15 at the top.
    layers: tuple[int, ...] = (400, 100, 30, 10)
    # The contours of a region under this share of the image count for less. With no such discount,
    # the coarse layers are a few specks of high contrast on one region.
    small_share: float = 0.02
    discount_power: float = 0.3


@dataclass(frozen=True)
class Surf:
    octaves: int = 3
    least_response: float = 0.1  # the Hessian's determinant, for grey levels of 0 to 255
    most_keypoints: int = 400
    grid_spacing: int = 8  # pixels
    grid_scale: float = 1.2  # SURF's smallest


@dataclass(frozen=True)
class Histograms:
    colour_bins: int = 32  # of each channel, in a region
    chroma_range: float = 64  # of a and b, either side of grey
    plab_bins: int = 16
    plab_levels: int = 3
    phog_bins: int = 8
    phog_levels: int = 4


@dataclass(frozen=True)
class Describing:
    contours: Contours = Contours()
    merging: Merging = Merging()
    surf: Surf = Surf()
    histograms: Histograms = Histograms()
    # Eq. 2 can reach 1e-100. A graph with such edges is in pieces as far as floats can tell.
    least_similarity: float = 1e-6


@dataclass(frozen=True)
class Fitting:
    image_words: int = 1000
    region_words: int = 64
    rounds: int = 8  # of k-means
    grid_stride: int = 5  # neighbours on the grid overlap, so a codebook needs only some of them
    axes: int = 32  # of the global descriptors' 2,688, or 100,000 images would take a gigabyte


@dataclass(frozen=True)
class Cutting:
    """The paper recipe's. The literal cut uses only the first."""

    kept_links: float = 0.4  # of those between two images
    border_floor: float = 0.02  # added to eq. 2's exponential
    frame_ties: float = 0.1  # as a share of the sum of W
    own_cost: float = 0.01  # how far below 1 each image's own leading eigenvalue is put
    link_strength: float = 100  # the sum of an image's W, for eq. 10, in units of `own_cost`


@dataclass(frozen=True)
class Prior:
    cue_weights: tuple[float, ...] = (0.2, 0.13, 0.05)  # of centrality, depth and enclosure
    free_steps: float = 0.3  # this share of the steps between leaves, the smallest, are noise
    largest_free_step: float = 5  # in Lab. Between flat colours even the smallest steps are real
    centre_width: float = 0.25  # as a share of each side
    centre_shift: float = 0.65  # of the way to the deepest leaves, to find an object aside too
    depth_power: int = 3  # how much the deepest leaves lead that way
    colour_sharpness: int = 3  # the power of two leaves' similarity in colour
    full_contact: float = 2  # with the frame, in square roots of a region's area


@dataclass(frozen=True)
class Seeding:
    """The classic recipe's."""

    prior: Prior = Prior()
    border_floor: float = 0.02  # added to eq. 2's exponential
    unary_weight: float = 4  # mu, where M is a region's share of the image
    # In M. Eq. 2 gives a tiny object edges as strong as any, which would erase it.
    least_area: float = 0.004
    seed_slope: float = 0.8
    seed_level: float = 0.3  # the standardised prior at which a seed turns positive
    kept_links: float = 0.4  # of those between two images
    vote_weight: float = 0.7
    vote_sharpness: float = 3
    faint_support: float = 0.2  # of the mean. A region with less gets under half of its vote
    colour_share: float = 0.3  # of a pixel's colour, against its region's score
    colour_cell: tuple[int, int, int] = (16, 4, 4)  # in 8-bit Lab, and 4 at least
    colour_gain: float = 2  # on the scores that a colour's pixels vote with
    smoothing: float = 2000
    smoothing_colour_scale: float = 5
    sure: float = 0.3  # confidence is the area above this score,
    possible: float = -0.1  # over the area above this one
