"""Distances between two surfaces, computed once for every metric that reads them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial import KDTree

_REACH = 4


def surface(mask: np.ndarray) -> np.ndarray:
    """The voxels of `mask` with a face on background. Where the array cuts an organ off, it has no surface."""
    inner = mask.copy("K")
    for axis in range(3):
        core, whole = np.moveaxis(inner, axis, 0), np.moveaxis(mask, axis, 0)
        core[1:] &= whole[:-1]
        core[:-1] &= whole[1:]
    return np.logical_xor(mask, inner, out=inner)


def distances_mm(first: np.ndarray, second: np.ndarray, axes_mm: np.ndarray) -> list[np.ndarray] | None:
    """For each mask, from its surface voxels to the nearest one of the other, in no order.

    None if either has no surface.
    """
    edges = [np.pad(surface(np.ascontiguousarray(mask)), _REACH) for mask in (first, second)]
    places = [np.flatnonzero(edge) for edge in edges]
    if not all(map(len, places)):
        return None
    shape = edges[0].shape
    nearby = _nearby(shape, axes_mm)

    def points(flat: np.ndarray) -> np.ndarray:
        return np.column_stack(np.unravel_index(flat, shape)) @ axes_mm.T

    def towards(mine: int, other: int) -> np.ndarray:
        """Most voxels have the other surface close by, where looking is far cheaper than searching a tree."""
        found, left, edge = [], places[mine], edges[other].ravel()
        for length, steps in nearby:
            hit = edge.take(left + steps[:, None]).any(0)
            found.append(np.full(np.count_nonzero(hit), length))
            left = left[~hit]
        if len(left):
            tree = KDTree(points(places[other]), leafsize=32, balanced_tree=False, compact_nodes=False)
            found.append(tree.query(points(left), workers=-1)[0])
        return np.concatenate(found)

    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(towards, (0, 1), (1, 0)))


def _nearby(shape: tuple[int, ...], axes_mm: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Each short distance in rising order, with the steps in a flattened array that span it."""
    moves = np.indices((2 * _REACH + 1,) * 3).reshape(3, -1).T - _REACH
    lengths, steps = np.linalg.norm(moves @ axes_mm.T, axis=1), moves @ [shape[1] * shape[2], shape[2], 1]
    shortest_beyond = (_REACH + 1) / np.linalg.norm(np.linalg.inv(axes_mm), axis=1).max()
    return [(length, steps[lengths == length]) for length in np.unique(lengths[lengths <= shortest_beyond])]
