"""Tidying a prediction in 3D, by rules that the training masks justify."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import Field
from scipy import ndimage

from chromaseg._support.settings import Settings
from chromaseg.core.volume import bounding_box
from chromaseg.model.border import refine
from chromaseg.model.strays import drop_strays
from chromaseg.prepare import Slices

TOUCHING = np.ones((3, 3, 3), bool)
"""Voxels that share a face, an edge or a corner."""
IN_PLANE = ndimage.generate_binary_structure(3, 1) & (np.arange(3) == 1)[:, None, None]
"""Pixels of one slice that share a side."""
_HALF, _QUARTER = 127.5, 64
"""Of the probability 255. Smoothing cannot lift what is under a quarter over a half."""
_SMOOTHING_MM, _SMOOTHING_SLICES = 3.0, 0.55
"""Slices are predicted apart, so they are smoothed across by the larger of these: enough to bridge one that failed."""
_SMOOTHING_PIXELS = 0.7
"""Takes the pixel noise off a fitted border."""
_FITTING_MARGIN = 8
"""Pixels around an organ, within which its border may move."""
_REACH = 16
"""Clean-up changes nothing this many voxels from what the network found, so it is given no more."""
_HALO = 3, 5, 5
"""Around a piece that is kept, low probabilities stay too, since they place its border between the voxels."""


class Rule(Settings):
    """How one label is tidied."""

    pieces: int = Field(ge=1)
    """The most pieces that the label has."""
    area_mm2: float = Field(ge=0)
    """A piece whose widest cross-section is smaller than this is something else."""
    volume_ml: float = Field(0, ge=0)
    """So is all that was found, if it is smaller than this and the end of the scan does not cut it off."""
    smooth: bool = True
    """Whether its probabilities are smoothed between slices."""
    solid: bool = False
    """Thick and all but free of holes: its border is fitted to the scan, and holes are filled."""
    uniform: bool = False
    """Whether fitting takes a solid organ to have one grey level, and about one outline in slices that are near."""
    second_look: bool = False
    """Whether a doubtful mask is sought again in other views of the scan."""
    beside_others: bool = False
    """Whether it always shared slices with another label, so that a mask which lies alone is doubtful."""
    margin: float = Field(0, ge=0, le=1)
    """In pixels, added to a fitted border: fitting leaves out the pixels that are partly organ."""

    def in_words(self) -> str:
        """What the rule does, for a person to read."""
        parts = ["smoothed between slices"] * self.smooth
        parts.append("its surest piece is kept" if self.pieces == 1 else f"its {self.pieces} surest pieces are kept")
        if self.area_mm2:
            parts.append(f"a piece that is nowhere {self.area_mm2:g} mm² in section is dropped")
        if self.volume_ml:
            parts.append(f"under {self.volume_ml:g} mL counts as not found")
        if self.solid:
            parts.append("its border is fitted to the scan's grey levels, and holes are filled")
        if self.second_look:
            parts.append("a doubtful mask gets a second look")
        return "; ".join(parts)


def clean_label(probability: np.ndarray, rule: Rule, slices: Slices) -> np.ndarray:
    """`clean` for a whole scan's `slices`. It works in place, and only near what was found."""
    drop_strays(probability, rule.pieces)
    if box := bounding_box(probability, _REACH):
        probability[box] = clean(probability[box], rule, slices.images.numpy()[box], slices.spacing_mm)
    return probability


def clean(probability: np.ndarray, rule: Rule, images: np.ndarray, spacing_mm: Sequence[float]) -> np.ndarray:
    """A label's probabilities (slices, H, W) in 0..255 after its `rule`. `images` are the grey slices."""
    result = np.zeros(probability.shape, np.uint8)
    if not (box := bounding_box(probability > _QUARTER, margin=2)):
        return result
    result[box] = _surest_pieces(probability[box], rule, spacing_mm, blur=0)
    if rule.solid and (box := bounding_box(result > 127, _FITTING_MARGIN)):
        fitted = refine(probability[box], result[box] > 127, images[box].astype(np.float32), spacing_mm, rule.uniform)
        fitted += rule.margin * (ndimage.grey_dilation(fitted, footprint=IN_PLANE) - fitted)
        result[box] = _surest_pieces(fitted, rule, spacing_mm, _SMOOTHING_PIXELS)
        result[box][holes(result[box] > 127)] = 255
    found = result > 127
    is_cut_off = found[[0, -1]].any()
    if not is_cut_off and np.count_nonzero(found) * np.prod(spacing_mm) / 1000 < rule.volume_ml:
        return np.zeros(probability.shape, np.uint8)
    return result


def _surest_pieces(probability: np.ndarray, rule: Rule, spacing_mm: Sequence[float], blur: float) -> np.ndarray:
    """`probability` as floats, with only the pieces that `rule` keeps. Half is added, so that truncating rounds."""
    if rule.smooth:
        sigma = max(_SMOOTHING_MM / spacing_mm[0], _SMOOTHING_SLICES), blur, blur
        values = ndimage.gaussian_filter(probability, sigma, output=np.float32, mode="nearest", truncate=3)
    else:
        values = probability.astype(np.float32)
    inside = values > _HALF
    pieces, count = ndimage.label(inside, None if rule.smooth else TOUCHING)  # A thin label may touch only at corners.
    # Cubed, so that an organ outweighs a somewhat larger piece that the network is less sure of.
    sureness = np.bincount(pieces[inside], (values[inside] - _HALF) ** 3, count + 1)[1:]
    is_wide_enough = slice_areas(pieces, count).max(0, initial=0) * spacing_mm[1] * spacing_mm[2] >= rule.area_mm2
    candidates = np.flatnonzero(is_wide_enough)
    is_kept = np.zeros(count + 1, bool)
    is_kept[1 + candidates[np.argsort(-sureness[candidates])[: rule.pieces]]] = True
    kept = is_kept[pieces]
    values[inside & ~kept] = 0
    values *= ndimage.maximum_filter(kept, _HALO)
    return values + 0.5


def is_beside(span: slice, others: Iterable[slice]) -> bool:
    """Whether a `span` of slices shares any with the `others`."""
    return any(span.start < other.stop and other.start < span.stop for other in others)


def holes(inside: np.ndarray) -> np.ndarray:
    """The background that, within its slice, has no way out."""
    outside, count = ndimage.label(np.pad(~inside, ((0, 0), (1, 1), (1, 1)), constant_values=True), IN_PLANE)
    is_enclosed = np.ones(count + 1, bool)
    is_enclosed[0] = False
    is_enclosed[outside[:, 0, 0]] = False
    return is_enclosed[outside[:, 1:-1, 1:-1]]


def slice_areas(pieces: np.ndarray, count: int) -> np.ndarray:
    """(slices, count): the pixels of each numbered piece in each slice."""
    return np.array([np.bincount(plane[plane > 0], minlength=count + 1)[1:] for plane in pieces])
