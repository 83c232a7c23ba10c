"""Distances between two surfaces, computed once for every metric that reads them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial import KDTree


def surface(mask: np.ndarray) -> np.ndarray:
    """The voxels of `mask` with a face on background. Where the array cuts an organ off, it has no surface."""
    inner = mask.copy("K")
    for axis in range(3):
        core, whole = np.moveaxis(inner, axis, 0), np.moveaxis(mask, axis, 0)
        core[1:] &= whole[:-1]
        core[:-1] &= whole[1:]
    return np.logical_xor(mask, inner, out=inner)


def distances_mm(first: np.ndarray, second: np.ndarray, axes_mm: np.ndarray) -> list[np.ndarray] | None:
    """For each mask, from its surface voxels to the nearest one of the other; None if either has no surface."""
    edges = [surface(np.ascontiguousarray(mask)) for mask in (first, second)]
    places = [np.flatnonzero(edge) for edge in edges]
    if not all(map(len, places)):
        return None
    points = [np.column_stack(np.unravel_index(place, first.shape)) @ axes_mm.T for place in places]

    def towards(mine: int, other: int) -> np.ndarray:
        found, apart = np.zeros(len(places[mine])), ~edges[other].ravel()[places[mine]]
        if apart.any():
            tree = KDTree(points[other], leafsize=32, balanced_tree=False, compact_nodes=False)
            found[apart] = tree.query(points[mine][apart], workers=-1)[0]
        return found

    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(towards, (0, 1), (1, 0)))
