"""Tidying a prediction in 3D, by rules that the training masks justify."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy import ndimage

from chromaseg.settings import Settings
from chromaseg.volume import bounding_box

_TOUCHING = np.ones((3, 3, 3), bool)
_SMOOTHING_MM = 3.0


class Rule(Settings):
    pieces: int = Field(ge=1)
    """The most pieces that the label has."""
    area_mm2: float = Field(ge=0)
    """A piece whose widest cross-section is smaller than this is something else."""


@dataclass(frozen=True)
class Shape:
    """What one training mask says about one label."""

    sizes: np.ndarray
    """Of its pieces in mL, largest first."""
    areas_mm2: np.ndarray

    @classmethod
    def of(cls, inside: np.ndarray, spacing_mm: Sequence[float]) -> "Shape | None":
        if not (box := bounding_box(inside)):
            return None
        areas = _areas(*ndimage.label(inside[box], _TOUCHING)) * spacing_mm[1] * spacing_mm[2]
        areas = areas[:, np.argsort(-areas.sum(0))]
        return cls(areas.sum(0) * spacing_mm[0] / 1000, areas.max(0))


def learn(shapes: Sequence[Shape]) -> Rule | None:
    """A rule for a label that is one piece, or a pair, in every mask. Crumbs are forgiven if few masks have any."""
    if len(shapes) < 3:
        return None
    pieces = max(int((shape.sizes > 0.1 * shape.sizes[0]).sum()) for shape in shapes)
    typical = np.mean([(shape.sizes > 0.002 * shape.sizes[0]).sum() == pieces for shape in shapes])
    sizes = [shape.sizes[0] for shape in shapes]
    if pieces > 2 or typical < 0.75 or np.quantile(sizes, 0.1) < 0.2 * np.median(sizes):
        return None
    return Rule(pieces=pieces, area_mm2=round(0.15 * float(np.median([s.areas_mm2[:pieces].min() for s in shapes]))))


def clean(probability: np.ndarray, rule: Rule, spacing_mm: Sequence[float]) -> None:
    """Smooth a label's probabilities (0..255) between slices, and clear all but its surest pieces, in place."""
    if not (box := bounding_box(probability > 32, margin=2)):
        return
    smooth = ndimage.gaussian_filter1d(
        probability[box], _SMOOTHING_MM / spacing_mm[0], 0, output=np.float32, mode="nearest"
    )
    pieces, count = ndimage.label(smooth > 127.5)
    weights = np.bincount(pieces.ravel(), (smooth - 127.5).ravel(), count + 1)[1:]
    weights *= _areas(pieces, count).max(0, initial=0) * spacing_mm[1] * spacing_mm[2] >= rule.area_mm2
    dropped = np.ones(count + 1, bool)
    dropped[[0, *(1 + piece for piece in np.argsort(-weights)[: rule.pieces] if weights[piece] > 0)]] = False
    smooth[dropped[pieces]] = 0
    probability[box] = smooth + 0.5


def _areas(pieces: np.ndarray, count: int) -> np.ndarray:
    """Pixels of each piece in each slice."""
    return np.array([np.bincount(plane.ravel(), minlength=count + 1)[1:] for plane in pieces])
