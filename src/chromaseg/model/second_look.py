"""Looking again for an organ whose first mask is doubtful.

A network fails where a patient is unlike all that it learnt from. Zooming brings a very large or small organ back to a
size that it knows. In a mirror, a displaced left kidney is a right kidney, which has lain in other places.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from chromaseg.core.labels import key
from chromaseg.core.volume import bounding_box
from chromaseg.metrics.scores import dice
from chromaseg.model.cleanup import Rule, clean_label, is_beside
from chromaseg.model.confidence import NEARBY_PIXELS, Evidence, twin
from chromaseg.model.config import ModelConfig
from chromaseg.model.prediction import Prediction
from chromaseg.model.views import MIRRORED, knows_sides
from chromaseg.prepare import Slices
from chromaseg.prepare.maps import UNDER_HALF, Box, LabelMaps

Network = Callable[[Slices], LabelMaps]
Seen = tuple[str, np.ndarray]
"""A label's name, and its probabilities in another view, laid over the slices as they are stored."""

_DOUBTFUL = 0.65
"""A mask that is less plausible gets a second look. Good ones have 0.7 to 0.9."""
_VERY_DOUBTFUL = 0.55
"""One that is less plausible than this gets the costliest view too, and cannot stand where there was no mask."""
_GAIN_TO_GROW, _GAIN_TO_MOVE = 0.025, 0.1
"""How much more plausible a mask must be to replace one in the same place, or one elsewhere."""
_LOST_TO_SOLITUDE = 0.25
"""What a mask loses in plausibility if no other label is in its slices, though one always was in training."""
_SAME_PLACE = 0.25
"""Two masks with a higher Dice are parts of one organ. With a lower one they are rivals."""
_SIDE_STEP = 16
"""Networks take sides that are multiples of this."""


@dataclass(frozen=True)
class _Find:
    """One label's `raw` and `final` probabilities, and how plausible its mask is: 0 if it is empty."""

    raw: np.ndarray
    final: np.ndarray
    plausibility: float


def looked_again(first: Prediction, config: ModelConfig, network: Network) -> Prediction:
    """The `first` prediction, with each doubtful label replaced where another view gives a more plausible mask."""
    names = [name for name in first.labels if name in config.cleanup and config.cleanup[name].second_look]
    found = LabelMaps.of(first.final)
    spans = {name: box[0] for n, name in enumerate(first.labels) if names and (box := found.box(n, UNDER_HALF))}
    searches = {name: _Search(first, name, config.cleanup[name], spans) for name in names}
    searches = {name: search for name, search in searches.items() if search.is_needed}
    if not searches or _shows_another_region(first):
        return first
    best = {name: search.without_a_stray() for name, search in searches.items()}
    for view, doubtful in _VIEWS:
        names = [name for name, find in best.items() if find.plausibility < doubtful]
        for name, other in view(names, first.slices, config, network):
            best[name] = searches[name].better(best[name], other)
    raw = LabelMaps.of(best[name].raw if name in best else first.raw[n] for n, name in enumerate(first.labels))
    final = LabelMaps.of(best[name].final if name in best else first.final[n] for n, name in enumerate(first.labels))
    return replace(first, raw=raw, final=final)


def _shows_another_region(prediction: Prediction) -> bool:
    """Whether none of several labels is plausible. A second look would then only enlarge false finds."""
    return len(prediction.labels) > 1 and all((value or 0) < _DOUBTFUL for value in prediction.plausibility.values())


class _Search:
    """Weighs masks for the label `name` against that of the `first` prediction, whose labels lie in these `spans`."""

    def __init__(self, first: Prediction, name: str, rule: Rule, spans: dict[str, slice]) -> None:
        self.first, self.name, self.rule, self.number = first, name, rule, first.labels.index(name)
        self.first_span = spans.get(name)
        self.other_spans = [span for other, span in spans.items() if other != name and rule.beside_others]

    @property
    def is_needed(self) -> bool:
        """Whether the first mask is doubtful, or there is none where there should be."""
        if not self.first_span:
            return self.name in self.first.missing
        return self._is_alone(self.first_span) or (self.first.plausibility[self.name] or 0) < _DOUBTFUL

    def without_a_stray(self) -> _Find:
        """The first mask, unless it lies alone and the same probabilities show the organ elsewhere."""
        known = self._judged(self.first.raw[self.number], self.first.final[self.number])
        if not self.first_span or not self._is_alone(self.first_span):
            return known
        elsewhere = known.raw.copy()
        elsewhere[self.first_span] = 0
        return self.better(known, elsewhere)

    def better(self, known: _Find, other: np.ndarray) -> _Find:
        """What is `known`, or what the `other` probabilities make of it if that is clearly more plausible."""
        rival = self._cleaned(other)
        if not known.plausibility:
            return rival if rival.plausibility > _VERY_DOUBTFUL else known
        if (dice(rival.final > UNDER_HALF, known.final > UNDER_HALF) or 0) < _SAME_PLACE:
            return rival if rival.plausibility > known.plausibility + _GAIN_TO_MOVE else known
        # A doubtful mask has mostly lost a part of its organ, so what either view saw counts.
        joined = self._cleaned(np.maximum(known.raw, other))
        return joined if joined.plausibility > known.plausibility + _GAIN_TO_GROW else known

    def _cleaned(self, raw: np.ndarray) -> _Find:
        return self._judged(raw, clean_label(raw.copy(), self.rule, self.first.slices))

    def _judged(self, raw: np.ndarray, final: np.ndarray) -> _Find:
        mask, images = final > UNDER_HALF, self.first.slices.images.numpy()
        if not (box := bounding_box(mask)) or not (near := bounding_box(mask, NEARBY_PIXELS)):
            return _Find(raw, final, 0)
        plausibility = Evidence.of(raw[near], mask[near], images[near]).plausibility * self._free_share(mask, box)
        return _Find(raw, final, plausibility - _LOST_TO_SOLITUDE * self._is_alone(box[0]))

    def _free_share(self, mask: np.ndarray, box: Box) -> float:
        """The share of a `mask` within `box` that no label claims which was more plausible than this one at first."""
        plausibility = [value or 0 for value in self.first.plausibility.values()]
        is_free, final = mask[box].copy(), LabelMaps.of(self.first.final)
        for number, theirs in enumerate(plausibility):
            if theirs > plausibility[self.number]:
                is_free &= final.crop(number, box) <= UNDER_HALF
        return np.count_nonzero(is_free) / np.count_nonzero(mask[box])

    def _is_alone(self, span: slice) -> bool:
        return bool(self.other_spans) and not is_beside(span, self.other_spans)


def _mirrored(names: list[str], slices: Slices, config: ModelConfig, network: Network) -> Iterator[Seen]:
    """The probabilities of each left or right organ among `names`, where it is the other side's in a mirror."""
    numbers = {key(name): number for number, name in enumerate(config.labels)}
    paired = [name for name in names if twin(name) != key(name) and twin(name) in numbers]
    if paired and knows_sides(config) and config.preparation.plane != "sagittal":
        found = network(replace(slices, images=MIRRORED.apply(slices.images)))
        for name in paired:
            yield name, MIRRORED.undo(torch.from_numpy(found[numbers[twin(name)]])).numpy()


def _zoomed(factor: float, names: list[str], slices: Slices, config: ModelConfig, network: Network) -> Iterator[Seen]:
    """The probabilities of the labels with these `names`, where the slices are larger by `factor`."""
    if names and config.preparation.pixel_mm:  # Otherwise the network may take one size alone.
        size = list(slices.images.shape[1:])
        zoomed = [_SIDE_STEP * round(factor * side / _SIDE_STEP) for side in size]
        found = network(replace(slices, images=_resized(slices.images, zoomed)))
        for name in names:
            yield name, _resized(torch.from_numpy(found[config.labels.index(name)]), size).numpy()


def _resized(planes: Tensor, size: list[int]) -> Tensor:
    return F.interpolate(planes[None].float(), size, mode="bilinear")[0].to(planes.dtype)


_VIEWS = ((_mirrored, _DOUBTFUL), (partial(_zoomed, 0.8), _DOUBTFUL), (partial(_zoomed, 1.25), _VERY_DOUBTFUL))
"""In the order in which they are tried, each for the masks that are still less plausible than its bound."""
