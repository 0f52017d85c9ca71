"""SLIC superpixels (Achanta et al. 2012)."""

import cv2
import numpy as np

from cosegd.methods.common.compiled import compiled


def superpixels(
    lab: np.ndarray, count: int, compactness: float = 15, rounds: int = 3, least_share: float = 0.25
) -> np.ndarray:
    """About `count` connected regions of a Lab image, numbered from 0 with no gaps.

    `compactness` is the Lab distance that counts like one step of the grid of centres. A piece of
    under `least_share` of a grid cell joins the neighbour that is nearest in colour.
    """
    rows, columns = lab.shape[:2]
    side = max(4, round((rows * columns / count) ** 0.5))
    grid = max(1, round(rows / side)), max(1, round(columns / side))
    cell_rows = np.arange(rows, dtype=np.int32) * grid[0] // rows
    cell_columns = np.arange(columns, dtype=np.int32) * grid[1] // columns
    lab = np.ascontiguousarray(lab, np.float32)
    planes, spacing = cv2.split(lab), np.float32(compactness / side)
    labels = cell_rows[:, None] * grid[1] + cell_columns
    centres = np.zeros((*grid, 6), np.float32)
    for _ in range(rounds):
        _move_centres(lab, labels, spacing, centres.reshape(-1, 6))
        _assign(*planes, centres, cell_rows, cell_columns, spacing, labels)
    pieces, piece_count = _connected_pieces(labels)
    means, least_area = np.zeros((piece_count, 6), np.float32), float(least_share * side * side)
    _move_centres(lab, pieces, spacing, means)
    _renumber(pieces, _absorb(_borders(pieces, means[:, 5] < least_area), means, least_area))
    return pieces


@compiled()
def _move_centres(
    lab: np.ndarray, labels: np.ndarray, spacing: np.float32, centres: np.ndarray
) -> None:
    """Set each centre to its pixels' mean L, a, b, y and x, and their count, if it has any."""
    sums = np.zeros((len(centres), 6), np.float32)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = np.uint32(labels[y, x])
            sums[label, 0] += lab[y, x, 0]
            sums[label, 1] += lab[y, x, 1]
            sums[label, 2] += lab[y, x, 2]
            sums[label, 3] += np.float32(y) * spacing
            sums[label, 4] += np.float32(x) * spacing
            sums[label, 5] += np.float32(1)
    for centre in range(len(centres)):
        if sums[centre, 5] > 0:
            for axis in range(5):
                centres[centre, axis] = sums[centre, axis] / sums[centre, 5]
            centres[centre, 5] = sums[centre, 5]


@compiled()
def _assign(
    light: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    centres: np.ndarray,
    cell_rows: np.ndarray,
    cell_columns: np.ndarray,
    spacing: np.float32,
    labels: np.ndarray,
) -> None:
    """Give each pixel the nearest of the centres of its own grid cell and the eight around it.

    The nine are laid out along a whole row, so that the inner loop runs in vector registers.
    """
    rows, columns = labels.shape
    near, names = np.empty((9, 5, columns), np.float32), np.empty((9, columns), np.int32)
    least = np.empty(columns, np.float32)
    for y in range(rows):
        if y == 0 or cell_rows[y] != cell_rows[y - 1]:
            for k in range(9):
                i = min(max(cell_rows[y] + k // 3 - 1, 0), centres.shape[0] - 1)
                for x in range(columns):
                    j = min(max(cell_columns[x] + k % 3 - 1, 0), centres.shape[1] - 1)
                    names[k, x] = i * centres.shape[1] + j
                    for axis in range(4):
                        near[k, axis, x] = centres[i, j, axis]
                    near[k, 4, x] = centres[i, j, 4] - np.float32(x) * spacing
        height = np.float32(y) * spacing
        for x in range(columns):
            least[x] = np.inf
        for k in range(9):
            for x in range(columns):
                dl, da = light[y, x] - near[k, 0, x], a[y, x] - near[k, 1, x]
                db, dy, dx = b[y, x] - near[k, 2, x], height - near[k, 3, x], near[k, 4, x]
                gap = dl * dl + da * da + db * db + dy * dy + dx * dx
                before, name, other = least[x], labels[y, x], names[k, x]
                labels[y, x] = other if gap < before else name
                least[x] = gap if gap < before else before


@compiled()
def _connected_pieces(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the 4-connected pieces of equal labels, by union-find over the runs of each row."""
    rows, columns = labels.shape
    runs, parent = np.empty((rows, columns), np.int32), np.empty(rows * columns, np.int32)
    run = -1
    for y in range(rows):
        for x in range(columns):
            run += x == 0 or labels[y, x] != labels[y, x - 1]
            runs[y, x], parent[run] = run, run
    for y in range(1, rows):
        for x in range(columns):
            fresh = (
                x == 0 or labels[y, x] != labels[y, x - 1] or runs[y - 1, x] != runs[y - 1, x - 1]
            )
            if fresh and labels[y, x] == labels[y - 1, x]:
                first, second = _root(parent, runs[y - 1, x]), _root(parent, runs[y, x])
                parent[max(first, second)] = min(first, second)
    return runs, _renumber(runs, parent[: run + 1])


@compiled()
def _borders(pieces: np.ndarray, small: np.ndarray) -> np.ndarray:
    """(edges, 2): the two pieces at every pixel edge that a small piece has."""
    rows, columns = pieces.shape
    pairs, count = np.empty((2 * rows * columns, 2), np.int32), 0
    for y in range(rows):
        for x in range(columns):
            here = pieces[y, x]
            for other in (pieces[max(y - 1, 0), x], pieces[y, max(x - 1, 0)]):
                pairs[count, 0], pairs[count, 1] = here, other
                count += (here != other) & (small[here] | small[other])
    return pairs[:count]


@compiled()
def _absorb(pairs: np.ndarray, means: np.ndarray, least_area: float) -> np.ndarray:
    """Join small pieces to their neighbours of the nearest colour until none is left: parents."""
    parent, areas = np.empty(len(means), np.int32), np.empty(len(means), np.float32)
    nearest, least = np.empty(len(means), np.int32), np.empty(len(means), np.float32)
    for piece in range(len(means)):
        parent[piece], areas[piece] = piece, means[piece, 5]
    left = len(pairs)
    while left:
        for piece in range(len(means)):
            nearest[piece], least[piece] = piece, np.inf
        edges, left = left, 0
        for edge in range(edges):
            p, q = pairs[edge, 0], pairs[edge, 1]
            first, second = _root(parent, p), _root(parent, q)
            if first != second and min(areas[first], areas[second]) < least_area:
                pairs[left, 0], pairs[left, 1] = p, q
                left += 1
                gap = np.float32(0)
                for axis in range(3):
                    gap += (means[p, axis] - means[q, axis]) ** 2
                if nearest[first] == first or gap < least[first]:
                    nearest[first], least[first] = second, gap
                if nearest[second] == second or gap < least[second]:
                    nearest[second], least[second] = first, gap
        for piece in range(len(means)):
            first, second = _root(parent, np.int32(piece)), _root(parent, nearest[piece])
            if first != second and areas[first] < least_area:
                areas[min(first, second)] = areas[first] + areas[second]
                parent[max(first, second)] = min(first, second)
    return parent


@compiled()
def _root(parent: np.ndarray, node: np.int32) -> np.int32:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@compiled()
def _renumber(labels: np.ndarray, parent: np.ndarray) -> int:
    """Give each label its tree's number, in place, and count the trees. Parents come first."""
    number, count = np.empty(len(parent), np.int32), 0
    for node in range(len(parent)):
        number[node] = count if parent[node] == node else number[parent[node]]
        count += parent[node] == node
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            labels[y, x] = number[np.uint32(labels[y, x])]
    return count
