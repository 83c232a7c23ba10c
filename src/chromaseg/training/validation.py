"""How a finished network does on the validation patients: whole scans in 3D, and under contrasts it never saw."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from chromaseg._support.progress import bar
from chromaseg.core.labels import Label
from chromaseg.core.unknown import UNKNOWN
from chromaseg.core.volume import Volume
from chromaseg.datasets import Case
from chromaseg.metrics.scores import TOLERANCE_MM, Score, dice, score_labels
from chromaseg.model.cleanup import Rule, clean
from chromaseg.model.segmenter import Segmenter
from chromaseg.prepare import Slices
from chromaseg.report.overlay import overlay
from chromaseg.training.masks import numbered_mask

REAL = "as scanned"
_CURVES = {
    "inverted": ((0, 0.04, 0.08, 1), (0, 0.04, 0.95, 0.1)),
    "folded": ((0, 0.04, 0.45, 1), (0, 0.04, 0.9, 0.15)),
    "faint": ((0, 0.04, 0.15, 1), (0, 0.04, 0.4, 0.65)),
}
"""Simulated contrasts, as grey levels before and after. In each, air stays black."""
_MOST_SIMULATED = 4
"""Scans. Each is predicted under every contrast, and cleaned up in several ways."""
_NOISE = 0.002
"""Clean-up must lose more Dice than this to be dropped: less is the luck of a few border pixels."""
_NOISE_OF_FITTING = 0.01
"""Fitting borders gains several points in another modality, and about none in the validation scans' own."""


@dataclass(frozen=True)
class LabelScore:
    """One label's means over the validation scans that have it. A value is None where there was nothing to measure."""

    label: str
    scans: int
    dice: float | None
    hd95_mm: float | None
    simulated_dice: dict[str, float | None]
    never_found: bool


@dataclass
class Validation:
    """The scores of a model, and an overlay for each case by its name."""

    scores: list[LabelScore] = field(default_factory=list)
    overlays: dict[str, Image.Image] = field(default_factory=dict)


@dataclass(frozen=True)
class Validator:
    """Scores models on `cases`. `undrawn` has, by case, the numbers of the labels that nobody drew in it."""

    cases: Sequence[Case]
    labels: Sequence[Label]
    sparse: bool
    undrawn: Mapping[str, set[int]]

    def rules_that_help(self, model: Segmenter) -> dict[str, Rule]:
        """The model's clean-up rules, each less the parts that lower Dice over the real and simulated contrasts."""
        rules = dict(model.config.cleanup)
        numbers = {name: number for number, name in enumerate(model.labels, 1) if name in rules}
        found: dict[tuple[str, Rule | None], list[float]] = defaultdict(list)
        for case, _, truth, slices in self._read(model, self.cases[:_MOST_SIMULATED] if numbers else ()):
            true = slices.sample(truth.array).numpy()
            for view in _contrasts(slices).values():
                raw = model.probabilities(view)
                for name, number in numbers.items():
                    for rule in _simpler(rules[name]) if number not in self.undrawn[case.name] else ():
                        own = raw[number - 1]
                        final = clean(own, rule, view.images.numpy(), view.spacing_mm) if rule else own
                        if (score := dice((final > 127) & (true != UNKNOWN), true == number)) is not None:
                            found[name, rule].append(score)
        for name in numbers:
            means = {rule: fmean(found[name, rule] or [0]) for rule in _simpler(rules.pop(name))}
            if best := next(rule for rule, mean in means.items() if mean >= max(means.values()) - _noise(rule)):
                rules[name] = best
        return {name: rules[name] for name in model.config.classes if name in rules}

    def validate(self, model: Segmenter) -> Validation:
        """The scores that `evaluate` gives for the masks of `predict`, and the same under simulated contrasts."""
        result, named = Validation(), [Label(name) for name in model.labels]
        found: dict[tuple[str, str], list[Score]] = defaultdict(list)
        with bar("Validating", len(self.cases)) as advance:
            for place, (case, scan, truth, slices) in enumerate(self._read(model, self.cases)):
                views = _contrasts(slices) if place < _MOST_SIMULATED else {REAL: slices}
                for contrast, view in views.items():
                    mask = model.assess_slices(view).mask
                    scores = score_labels(mask, truth, named, [], TOLERANCE_MM)
                    for number, (name, score) in enumerate(scores.items(), 1):
                        if score.dice is not None and number not in self.undrawn[case.name]:
                            found[name, contrast].append(score)
                    if contrast == REAL:
                        result.overlays[case.name] = overlay(scan, mask, (truth.array > 0) & (truth.array != UNKNOWN))
                advance()
        result.scores = [_summary(name, found) for name in model.labels] if self.cases else []
        return result

    def _read(self, model: Segmenter, cases: Sequence[Case]) -> Iterator[tuple[Case, Volume, Volume, Slices]]:
        """Each case with its scan, its truth in the model's numbers, and its slices."""
        names = {name: number for number, name in enumerate(model.labels, 1)}
        for case in cases:
            scan = case.scan()
            numbers = numbered_mask(case, scan, self.labels, (), self.sparse).array
            truth = Volume(numbers, scan.affine, labels=names, ignore=(UNKNOWN,) if numbers.max() == UNKNOWN else ())
            yield case, scan, truth, model.prepared(scan)


def _simpler(rule: Rule) -> list[Rule | None]:
    """`rule`, then without fitting borders, then without smoothing too, and then no rule."""
    unfitted = Rule(pieces=rule.pieces, area_mm2=rule.area_mm2, volume_ml=rule.volume_ml, smooth=rule.smooth)
    return list(dict.fromkeys([rule, unfitted, unfitted.model_copy(update={"smooth": False}), None]))


def _noise(rule: Rule | None) -> float:
    return _NOISE_OF_FITTING if rule and rule.solid else _NOISE


def _contrasts(slices: Slices) -> dict[str, Slices]:
    return {REAL: slices} | {name: replace(slices, images=_curved(slices.images, *_CURVES[name])) for name in _CURVES}


def _curved(images: Tensor, before: Sequence[float], after: Sequence[float]) -> Tensor:
    table = np.interp(np.linspace(0, 1, 256), before, after).astype(np.float16)
    return torch.from_numpy(table[(images * 255).round().byte().numpy()])


def _summary(name: str, found: Mapping[tuple[str, str], list[Score]]) -> LabelScore:
    def mean(contrast: str, metric: Callable[[Score], float | None]) -> float | None:
        values = [value for value in map(metric, found[name, contrast]) if value is not None]
        return round(fmean(values), 4) if values else None

    real = found[name, REAL]
    return LabelScore(
        label=name,
        scans=len(real),
        dice=mean(REAL, lambda score: score.dice),
        hd95_mm=mean(REAL, lambda score: score.hd95_mm),
        simulated_dice={contrast: mean(contrast, lambda score: score.dice) for contrast in _CURVES},
        never_found=any(score.true_volume_ml for score in real) and not any(score.dice for score in real),
    )
