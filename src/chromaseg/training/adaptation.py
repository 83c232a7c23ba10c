"""Self-training: a model labels unlabelled scans, and then learns from its surer masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from chromaseg import datasets
from chromaseg.errors import InputError
from chromaseg.files import PathLike
from chromaseg.prepare import prepare
from chromaseg.progress import bar, log
from chromaseg.segmenter import Segmenter
from chromaseg.training.data import TrainingData
from chromaseg.training.recipe import continuing
from chromaseg.training.run import fit
from chromaseg.training.store import SliceStore

_LEAST_CONFIDENCE = 0.9
"""As a share of the median case's."""


def adapt(
    model: Segmenter | PathLike | None,
    data: datasets.Data,
    output: PathLike | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Segmenter:
    """Adapt `model` (None for the bundled one) to the scans in `data`. Any labels beside them are never opened."""
    start = model if isinstance(model, Segmenter) else Segmenter.load(model, device)
    recipe, cases = continuing(start, config, steps=steps, seed=seed), datasets.find(data).cases
    teacher = start.changed(labels=start.config.classes, other_labels=[])

    def load() -> TrainingData:
        size, scores = recipe.preparation.size, []
        result = TrainingData(start.labels, start.config.other_labels, SliceStore(size), SliceStore(size))
        with bar("Labelling", len(cases)) as advance:
            for case in cases:
                scan = case.scan()
                slices = prepare(scan, recipe.preparation, grow=False)
                prediction = teacher.assess_slices(slices)
                masks, confidence = prediction.on_slices(), prediction.confidence
                result.train.add(slices, torch.from_numpy(masks))
                result.modalities.add(str(scan.modality))
                result.origin.append(case.digest())
                scores += [np.mean([confidence[name] for name in start.labels])] * len(masks)
                advance()
        if not any(scores):
            raise InputError(f"{cases[0].image}: the model finds nothing in these scans, so it cannot learn from them")
        result.train.keep(np.array(scores) >= _LEAST_CONFIDENCE * np.median([score for score in scores if score]))
        log.info("adapting on %d of %d model-labelled slices", len(result.train), len(scores))
        return result

    facts = {"adapted_on": start.config.training.get("adapted_on", 0) + len(cases)}
    return fit(recipe, load, output, device, start, facts=facts)
