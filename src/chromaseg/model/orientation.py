"""Refusing a scan that lies mirrored or turned against its header.

A model that learnt from true headers expects each organ on its own side. If it is clearly surer of a scan's mirror
image, and finds other organs there, then the header does not describe the voxels.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from chromaseg._support.errors import InputError
from chromaseg.core.labels import key
from chromaseg.metrics.scores import dice
from chromaseg.model import inference, sureness
from chromaseg.model.confidence import of_case, twin
from chromaseg.model.config import ModelConfig
from chromaseg.model.prediction import Prediction
from chromaseg.model.views import FLIPS, MIRRORED, SWAPS, View, knows_sides
from chromaseg.prepare import Slices
from chromaseg.prepare.frame import PLANES
from chromaseg.prepare.maps import UNDER_HALF, LabelMaps

if TYPE_CHECKING:
    from chromaseg.model.segmenter import Segmenter

_MIN_PROBES = 3
"""One slice through each third of what was found."""
_SLICES_PER_PROBE = 16
"""Longer scans get more probes, at a steady share of the cost."""
_SURE = 0.7
"""Bodies are nearly symmetric only from left to right. A model this sure of every label sees no worse mistake."""
_VERY_SURE = 0.8
"""A model this sure of the labels that it sees is looking at part of the body, not at one on its side."""
_MAX_FULL_COMPARISONS = 2
"""Each costs a whole prediction, and the true view is the surest or second surest on a few slices."""
_MAX_OVERLAP = 0.5
"""Two views whose masks of an organ have a higher Dice agree on it, so it is no evidence for either."""
_MIN_OFF_CENTRE_MM = 20
"""An organ nearer the midline looks the same in a mirror."""
_MIN_PLAUSIBILITY = 0.68
"""Good masks have 0.7 to 0.9. A view that gives much less is only another failure."""
_MIN_LABEL_PLAUSIBILITY = 0.55
"""Chance finds in another part of the body include an organ at least this doubtful."""
_MIN_MIRRORED_LABEL_PLAUSIBILITY = 0.65
"""Stricter, since a mirror makes a fair liver of an enlarged spleen, and a doubtful spleen of the liver."""
_MIN_GAIN = 0.07
"""True views of abdomens gain 0.1 and more over their mirror images, unless the model fails on both."""
_LARGE_GAIN = 0.15
"""A lookalike helps one organ. If every disputed one gains this much in a mirror, the stricter bound is not needed."""
_MIN_VOLUME_ML = 50
"""A smaller find may be a chance one, and is no ground to overrule a header."""
_MIN_RULE_VOLUMES = 2
"""Nor is less than this many times the clean-up rules' least volumes, which is about a third of the usual anatomy."""


def check(model: "Segmenter", prediction: Prediction) -> None:
    """Raise `InputError` if `model` finds the scan of its `prediction` mirrored or turned."""
    if not knows_sides(model.config):
        return
    for view in _suspects(model, prediction)[:_MAX_FULL_COMPARISONS]:
        other = _predicted_in(view, model, prediction)
        if _is_clearly_better(other, prediction, view, model.config):
            raise InputError(
                f"looks {_cause(view, model.config.preparation.plane)}, so the orientation in its header is "
                "probably wrong; correct the header, or pass --trust-header if the patient really lies so"
            )


def _suspects(model: "Segmenter", prediction: Prediction) -> list[View]:
    """The views in which the model is surer of a few slices than it was in its `prediction`, the surest first."""
    tally, final = sureness.Tally.of_maps(LabelMaps.of(prediction.raw)), LabelMaps.of(prediction.final)
    # What clean-up threw away is no reason to be sure.
    is_found = torch.tensor([final.highest(number) > UNDER_HALF for number in range(len(final))])
    per_label, is_seen = tally.sureness * is_found, tally.areas.sum(1) > sureness.FEW_PIXELS

    # A network that trained for long is sure of anything, so the masks must bear it out.
    is_plausible = all((value or 0) >= _MIN_PLAUSIBILITY for value in prediction.plausibility.values())
    views = [MIRRORED] if per_label.mean() >= _SURE and is_plausible else list(FLIPS)
    height, width = prediction.slices.images.shape[1:]
    takes_swapped = height == width or model.config.preparation.pixel_mm > 0  # A growing field has any shape.
    if takes_swapped and views != [MIRRORED] and not (is_seen.any() and tally.sureness[is_seen].mean() >= _VERY_SURE):
        views += SWAPS

    indices = _probes(tally.areas)
    if not is_plausible:  # Wrong masks may lie in slices where the true view shows nothing.
        indices = torch.cat([indices, _probes(torch.ones_like(tally.areas))]).unique()
    as_stored = (tally.of_slices(indices).sureness * is_found).mean()
    slice_model, inputs = model.slice_model, prediction.slices.inputs(indices).to(model.device)
    scores = {view: sureness.Tally.of_inputs(slice_model, view.apply(inputs)).sureness.mean() for view in views}
    return sorted((view for view in views if scores[view] > as_stored), key=lambda view: -scores[view])


def _probes(areas: Tensor) -> Tensor:
    """A few slice numbers, spread evenly through the labels that have these `areas`, (labels, slices)."""
    share_of_each_label = areas / (areas.sum(1, keepdim=True) + sureness.FEW_PIXELS)
    weights = share_of_each_label.sum(0) + 1e-3 / areas.shape[1]  # If nothing was found, all slices weigh the same.
    count = max(_MIN_PROBES, len(weights) // _SLICES_PER_PROBE)
    shares = (torch.arange(count) + 0.5) / count
    return torch.searchsorted(weights.cumsum(0) / weights.sum(), shares).unique()


def _predicted_in(view: View, model: "Segmenter", prediction: Prediction) -> Prediction:
    """What the model makes of the whole scan in `view`, laid back over the `prediction`'s own slices."""
    raw = inference.probabilities(model.slice_model, prediction.slices, len(model.labels), model.device, view)
    return replace(prediction, raw=raw, final=model.cleaned(raw, prediction.slices))


def _is_clearly_better(other: Prediction, stored: Prediction, view: View, config: ModelConfig) -> bool:
    """Whether `other`, made in `view`, is a good mask, and surer than `stored` where the two disagree."""
    is_worse_overall = of_case(other.plausibility, other.missing) < of_case(stored.plausibility, stored.missing)
    if is_worse_overall or not _shows_enough(other, config):
        return False
    disputed = _disputed_labels(other, stored, view)
    theirs = [value for name in disputed if (value := other.plausibility[name]) is not None]
    if not theirs or max(fmean(theirs), of_case(other.plausibility, missing=())) < _MIN_PLAUSIBILITY:
        return False
    gains = []
    for name in disputed:
        # A sliver at the edge of a scan is too easily imagined to speak for the other view.
        support = other.plausibility[name] if _is_large(other, [name], config) else None
        gains.append((support or 0) - (stored.plausibility[name] or 0))
    may_be_lookalike = view == MIRRORED and min(gains) < _LARGE_GAIN
    least = _MIN_MIRRORED_LABEL_PLAUSIBILITY if may_be_lookalike else _MIN_LABEL_PLAUSIBILITY
    return min(theirs) >= least and fmean(gains) >= _MIN_GAIN


def _shows_enough(prediction: Prediction, config: ModelConfig) -> bool:
    """Whether at least half of the labels were found, at a fair size."""
    steady = [name for name in prediction.labels if name not in prediction.optional]
    found = [name for name in steady if prediction.status[name] != "not_found"]
    found_ml = sum(prediction.volumes[name].in_scan_ml or 0 for name in found)
    return 2 * len(found) >= len(steady) and found_ml >= _MIN_VOLUME_ML and _is_large(prediction, steady, config)


def _is_large(prediction: Prediction, names: Sequence[str], config: ModelConfig) -> bool:
    """Whether these labels together have a fair part of their usual volume, as far as clean-up rules tell it."""
    found_ml = sum(prediction.volumes[name].in_scan_ml or 0 for name in names)
    least_ml = sum(config.cleanup[name].volume_ml for name in names if name in config.cleanup)
    return found_ml >= _MIN_RULE_VOLUMES * least_ml


def _disputed_labels(other: Prediction, stored: Prediction, view: View) -> list[str]:
    """The labels on which two predictions disagree, in a way that only a wrong `view` explains."""
    keys = {key(name) for name in stored.labels}
    disputed: list[str] = []
    agreed: list[str] = []
    for name, theirs, ours in zip(stored.labels, other.final, stored.final, strict=True):
        overlap = dice(theirs > UNDER_HALF, ours > UNDER_HALF)
        if overlap is None or name in stored.optional:
            continue
        is_paired = twin(name) != key(name) and twin(name) in keys
        if view == MIRRORED and (is_paired or _is_central(theirs > UNDER_HALF, stored.slices)):
            continue
        (disputed if overlap < _MAX_OVERLAP else agreed).append(name)
    return disputed if len(disputed) >= len(agreed) else []


def _is_central(mask: np.ndarray, slices: Slices) -> bool:
    """Whether a mask's centre lies near the middle column of its `slices`."""
    per_column = np.count_nonzero(mask, axis=(0, 1))
    offsets_mm = (np.arange(len(per_column)) - (len(per_column) - 1) / 2) * slices.spacing_mm[2]
    return bool(per_column.any() and abs(np.average(offsets_mm, weights=per_column)) < _MIN_OFF_CENTRE_MM)


def _cause(view: View, plane: str) -> str:
    """What is wrong with a scan that `view` sets right, in the patient's directions."""
    directions = ("left to right", "front to back", "head to foot")
    across, down = (directions[int(np.abs(column).argmax())] for column in PLANES[plane].T[:2])
    if view.swapped:
        return "turned on its side, as if two axes were swapped"
    if view.reverse_columns and view.reverse_rows:
        return f"flipped both {across} and {down}, as under an identity affine"
    return f"mirrored {across}" if view.reverse_columns else f"flipped {down}"
