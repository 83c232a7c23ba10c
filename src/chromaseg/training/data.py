"""Reading, checking and preparing every labelled scan, once, before the first step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from chromaseg._support.errors import InputError
from chromaseg._support.progress import bar, log
from chromaseg.core.labels import Label
from chromaseg.core.unknown import UNKNOWN
from chromaseg.core.volume import Volume
from chromaseg.datasets import Case
from chromaseg.datasets.split import Split
from chromaseg.model.cleanup import Rule
from chromaseg.prepare import Slices, prepare
from chromaseg.training.masks import numbered_mask, on_slices
from chromaseg.training.recipe import Recipe
from chromaseg.training.shapes import Shape, learn_rule, shapes_in
from chromaseg.training.store import SliceStore, StoredScan

_LEAST_IN_FIELD = 0.8
"""The share of a mask's volume that must survive preparation. Resampling alone never loses as much."""
_ROUNDING_VOXELS = 200
"""Forgiven on top of that, since a tiny label can fall between the samples."""
_NAMES_LISTED = 5


@dataclass
class TrainingData:
    """The labelled slices of a run, and the clean-up rules that its training masks justify."""

    labels: list[str]
    other_labels: list[str]
    train: SliceStore = field(default_factory=SliceStore)
    validation: SliceStore = field(default_factory=SliceStore)
    rules: dict[str, Rule] = field(default_factory=dict)
    modalities: set[str] = field(default_factory=set)
    undrawn: dict[str, set[int]] = field(default_factory=dict)
    """By case: the numbers of the classes that nobody drew in it."""

    def close(self) -> None:
        """Delete the stores' files."""
        self.train.close()
        self.validation.close()


@dataclass(frozen=True)
class _Read:
    case: Case
    stored: StoredScan
    unnamed: frozenset[int]


def load(
    cases: Sequence[Case], wanted: Sequence[Label], others: Sequence[str], split: Split, recipe: Recipe
) -> TrainingData:
    """The prepared slices of the patients in `split`, with masks that number `wanted` and then `others` from 1."""
    cases = [case for case in cases if case.patient in (*split.train, *split.validation)]
    data = TrainingData([label.name for label in wanted], list(others))
    shapes: dict[int, list[Shape]] = defaultdict(list)
    read = []
    with bar("Reading", len(cases)) as advance:
        for case in cases:
            scan, is_training = case.scan(), case.patient in split.train
            mask = numbered_mask(case, scan, wanted, others, recipe.sparse)
            slices = training_slices(scan, recipe)
            masks = on_slices(mask.array, slices)
            _check_field(case, scan, mask.array, slices, masks.numpy(), len(wanted))
            read.append(_Read(case, (data.train if is_training else data.validation).add(slices, masks), mask.unnamed))
            data.modalities.add(str(scan.modality))
            if is_training and recipe.cleanup:
                for number, shape in shapes_in(masks.numpy(), slices.spacing_mm, len(wanted)).items():
                    shapes[number].append(shape)
            advance()
    _refuse_unseen_labels(data, read, wanted)
    _mark_undrawn(data, read, recipe.partial)
    rules = {name: learn_rule(shapes[n], recipe) for n, name in enumerate(data.labels + data.other_labels, 1)}
    data.rules = {name: rule for name, rule in rules.items() if rule}
    modalities = ", ".join(sorted(data.modalities))
    log.info("%d training and %d validation slices (%s)", len(data.train), len(data.validation), modalities)
    return data


def training_slices(scan: Volume, recipe: Recipe) -> Slices:
    """Whole slices all have one size. Patches are cut from a field that holds the body."""
    return prepare(scan, recipe.preparation, grow=recipe.sampling == "patches")


def _mark_undrawn(data: TrainingData, read: Sequence[_Read], partial: bool) -> None:
    """A label is undrawn in a dataset that never names it, and with `partial` in each mask that lacks it."""
    never_named: dict[str, frozenset[int]] = {}
    for each in read:
        never_named[each.case.dataset] = never_named.get(each.case.dataset, each.unnamed) & each.unnamed
    classes = data.labels + data.other_labels
    lacking = defaultdict(list)
    for each in read:
        absent = set(range(1, len(classes) + 1)) - each.stored.points.keys()
        each.stored.undrawn = data.undrawn[each.case.name] = absent if partial else set(never_named[each.case.dataset])
        for number in absent - each.stored.undrawn:
            lacking[number].append(each.case.name)
    for dataset, numbers in never_named.items():
        if numbers:
            log.info("%s does not name %s: unknown there", dataset, ", ".join(classes[n - 1] for n in sorted(numbers)))
    for number, name in enumerate(data.labels, 1):
        if names := lacking[number]:
            listed = ", ".join(names[:_NAMES_LISTED]) + ", ..." * (len(names) > _NAMES_LISTED)
            advice = "taught as absent there; if it was only left undrawn, pass --partial"
            log.warning("%s is missing from %d of %d masks (%s) and is %s", name, len(names), len(read), listed, advice)


def _refuse_unseen_labels(data: TrainingData, read: Sequence[_Read], wanted: Sequence[Label]) -> None:
    case = read[0].case
    for number, label in enumerate(wanted, 1):
        if all(number in each.unnamed for each in read):
            names = ", ".join(case.truth(case.grid()).labels)
            raise InputError(
                f"{case.label}: has no label named {label.name!r}, only {names}; "
                f"use one of those, or give its values, as in {label.name}=1"
            )
        if not any(number in scan.points for scan in data.train.scans):
            raise InputError(
                f"{case.label}: the label {label.name!r} does not occur here or in any other training mask; "
                "choose the others with --label"
            )


def _check_field(case: Case, scan: Volume, numbers: np.ndarray, slices: Slices, masks: np.ndarray, count: int) -> None:
    if (masks == UNKNOWN).any():  # A drawn slice may stand for several, or for a fraction of one.
        return
    whole, kept = (np.count_nonzero((array > 0) & (array <= count)) for array in (numbers, masks))
    kept_ml = (kept + _ROUNDING_VOXELS) * np.prod(slices.spacing_mm) / 1000
    if kept_ml < _LEAST_IN_FIELD * whole * scan.voxel_ml:
        raise InputError(
            f"{case.label}: much of the label lies outside the prepared field; "
            'set sampling = "patches", or raise preparation.size'
        )
