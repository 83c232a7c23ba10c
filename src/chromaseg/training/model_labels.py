"""Self-training's data: unlabelled scans, with the masks that a model gives them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from chromaseg._support.errors import InputError
from chromaseg._support.progress import bar, log
from chromaseg.augment import Pipeline
from chromaseg.core.volume import Volume
from chromaseg.datasets import Case
from chromaseg.model.segmenter import Segmenter
from chromaseg.prepare import Slices
from chromaseg.training.data import training_slices
from chromaseg.training.recipe import Recipe
from chromaseg.training.store import SliceStore

_LEAST_CONFIDENCE = 0.9
"""As a share of the upper quartile's. Good masks differ from each other by less than the tenth that this allows."""
_NO_CONFIDENCE = 1e-3
"""Added to both sides of that share, so that a label which no scan shows counts against none."""


@dataclass
class Unlabelled:
    """Scans to learn from without labels, and the augmentation for them. No label file of theirs is ever opened."""

    cases: Sequence[Case]
    augment: Pipeline
    modalities: set[str] = field(default_factory=set)

    def check(self) -> None:
        """Read every scan, so that a bad one stops the run before its first step."""
        with bar("Reading unlabelled scans", len(self.cases)) as advance:
            for case in self.cases:
                self.modalities.add(str(case.scan().modality))
                advance()

    def labelled_by(self, model: Segmenter, recipe: Recipe) -> SliceStore:
        """The slices of those scans that `model` labels surely enough, with its masks of all its classes."""
        teacher = teacher_of(model)
        store, confidences = SliceStore(), []
        with bar("Labelling", len(self.cases)) as advance:
            for case in self.cases:
                slices = self._slices(case.scan(), teacher, recipe)
                prediction = teacher.assess_slices(slices)
                store.add(slices, torch.from_numpy(prediction.on_slices()))
                confidences.append([prediction.plausibility[name] or 0.0 for name in model.labels])
                advance()
        if not np.any(confidences):
            store.close()
            raise InputError(
                f"{self.cases[0].image}: the model finds nothing in these scans, so it cannot learn from them"
            )
        store.scans = [scan for scan, kept in zip(store.scans, sure_enough(np.array(confidences)), strict=True) if kept]
        log.info("learning from %d of %d model-labelled scans", len(store.scans), len(self.cases))
        return store

    @staticmethod
    def _slices(scan: Volume, model: Segmenter, recipe: Recipe) -> Slices:
        """Patches can come from the very slices that `predict` would see. Whole slices must all have one size."""
        return model.prepared(scan) if recipe.sampling == "patches" else training_slices(scan, recipe)


def teacher_of(model: Segmenter) -> Segmenter:
    """`model`, with the labels that it only learnt alongside in its masks too, as training masks have them."""
    return model.changed(labels=model.config.classes, other_labels=[])


def sure_enough(confidences: np.ndarray) -> np.ndarray:
    """Which rows of (scans, labels) `confidences` to learn from. At least half are kept."""
    usual = np.quantile(confidences, 0.75, axis=0)
    shares = (confidences + _NO_CONFIDENCE) / (usual + _NO_CONFIDENCE)
    # A label that was missed would be taught as background, so a case counts as its least sure label.
    lowest = shares.min(axis=1)
    return lowest >= min(_LEAST_CONFIDENCE, np.median(lowest))
