"""Learning clean-up rules from the shapes in the training masks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from chromaseg.core.unknown import UNKNOWN
from chromaseg.model.cleanup import IN_PLANE, TOUCHING, Rule, holes, is_beside, slice_areas
from chromaseg.training.recipe import Recipe

_LEAST_MASKS = 3
"""With fewer, nothing tells a habit of the label from chance."""
_LEAST_MASKS_FOR_SIZE = 10
"""With fewer, the smallest real organ is unknown, so nothing is dropped for being small."""
_MAIN_PIECE, _CRUMB = 0.1, 0.002
"""As shares of the largest piece: above the first a piece is part of the organ, and below the second it is a slip."""
_MOST_PIECES = 2
_TYPICAL_SHARE = 0.75
"""Of the masks, which must have exactly the organ's pieces. The rest may have one more, or lack one."""
_STEADY_SIZE = 0.2
"""A label whose smallest tenth is under this share of its median, as lesions are, gets no rule."""
_TOO_SMALL, _BELOW_SMALLEST = 0.15, 0.5
"""A find is too small if it is under both these shares: of the median, and of the smallest that was seen."""
_CORE_PIXELS, _CORE_SHARE, _HOLE_SHARE = 2, 0.36, 0.07
"""A solid label has few holes, and keeps this share when so many pixels are peeled off, as a disc of 10 does."""
_SOLID_MASKS = 0.8


@dataclass(frozen=True)
class Shape:
    """What one training mask says about one label."""

    sizes: np.ndarray
    """Of its pieces in voxels, largest first."""
    areas_mm2: np.ndarray
    """Their widest cross-sections."""
    volume_ml: float
    solid: bool
    complete: bool = True
    """False if only some slices were drawn, so that its true size is unknown."""
    beside_others: bool = False
    """Whether it shares a slice with another label that is wanted."""

    @classmethod
    def of(cls, inside: np.ndarray, spacing_mm: Sequence[float], complete: bool = True) -> "Shape":
        """The shape of a region (slices, H, W) that is not empty."""
        areas = slice_areas(*ndimage.label(inside, TOUCHING))
        areas = areas[:, np.argsort(-areas.sum(0))]
        count = np.count_nonzero(inside)
        core = np.count_nonzero(ndimage.binary_erosion(inside, IN_PLANE, _CORE_PIXELS))
        return cls(
            sizes=areas.sum(0),
            areas_mm2=areas.max(0) * spacing_mm[1] * spacing_mm[2],
            volume_ml=count * float(np.prod(spacing_mm)) / 1000,
            solid=bool(core > _CORE_SHARE * count and np.count_nonzero(holes(inside)) < _HOLE_SHARE * count),
            complete=complete,
        )

    def pieces(self, least_share: float) -> int:
        """How many pieces are larger than this share of the largest."""
        return int(np.count_nonzero(self.sizes > least_share * self.sizes[0]))


def shapes_in(masks: np.ndarray, spacing_mm: Sequence[float], label_count: int) -> dict[int, Shape]:
    """The shape of each class in `masks`, of which the first `label_count` are wanted.

    Undrawn slices are passed over, so the drawn ones join up across them.
    """
    is_unknown = masks == UNKNOWN
    drawn = ~is_unknown.all((1, 2))
    if not drawn.any() or is_unknown[drawn].any():  # Scribbles say nothing of a label's shape.
        return {}
    masks = masks[drawn]
    boxes = {number: box for number, box in enumerate(ndimage.find_objects(masks), 1) if box}
    shapes = {}
    for number, box in boxes.items():
        shape = Shape.of(masks[box] == number, spacing_mm, bool(drawn.all()))
        others = [theirs[0] for other, theirs in boxes.items() if other != number and other <= label_count]
        shapes[number] = replace(shape, beside_others=is_beside(box[0], others))
    return shapes


def learn_rule(shapes: Sequence[Shape], recipe: Recipe) -> Rule | None:
    """A rule for a label that is one piece or a pair, of a steady size. None for any other label."""
    if len(shapes) < _LEAST_MASKS:
        return None
    pieces = int(np.quantile([shape.pieces(_MAIN_PIECE) for shape in shapes], 0.9, method="higher"))
    is_typical = np.mean([shape.pieces(_CRUMB) == pieces for shape in shapes]) >= _TYPICAL_SHARE
    volumes = [shape.volume_ml for shape in shapes]
    is_steady = np.quantile(volumes, 0.1) >= _STEADY_SIZE * np.median(volumes)
    if pieces > _MOST_PIECES or not is_typical or not is_steady:
        return None
    area_mm2 = volume_ml = 0.0
    if len(shapes) >= _LEAST_MASKS_FOR_SIZE:
        area_mm2 = _too_small([shape.areas_mm2[: min(pieces, shape.pieces(_MAIN_PIECE))].min() for shape in shapes])
        volume_ml = _too_small(volumes) if all(shape.complete for shape in shapes) else 0.0
    # Scores for every pixel already follow the border. Smoothing and fitting them would wear thin labels away.
    is_coarse = recipe.sampling == "slices"
    solid = is_coarse and bool(np.mean([shape.solid for shape in shapes]) >= _SOLID_MASKS)
    return Rule(
        pieces=pieces,
        area_mm2=round(area_mm2),
        volume_ml=round(volume_ml, 1),
        smooth=is_coarse,
        solid=solid,
        uniform=solid,
        second_look=solid,
        beside_others=solid and all(shape.beside_others for shape in shapes),
        margin=recipe.margin * solid,
    )


def _too_small(seen: Sequence[float]) -> float:
    return min(_TOO_SMALL * float(np.median(seen)), _BELOW_SMALLEST * float(min(seen)))
