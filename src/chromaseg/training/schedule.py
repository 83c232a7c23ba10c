"""The stages of a run, and the learning rate at each step."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from chromaseg.training.recipe import Recipe

_WARM_UP = 0.05
"""The share of a stage over which the rate rises, while Adam's moments are still rough."""
_BEFORE_COMPLETING = 0.4
"""The share of the steps on the labels that passes before the network is asked to fill their gaps."""


@dataclass(frozen=True)
class Rate:
    """The learning rate over the steps `first` to `stop`: `highest` throughout, or a warm-up and then a `cosine`."""

    first: int
    stop: int
    highest: float
    cosine: bool

    def at(self, step: int) -> float:
        """The learning rate of `step`."""
        if not self.cosine:
            return self.highest
        done, length = step - self.first, self.stop - self.first
        share = min((done + 1) / (_WARM_UP * length), 1) * (1 + math.cos(math.pi * done / length)) / 2
        return self.highest * share


@dataclass(frozen=True)
class Stage:
    """Steps `first` to `stop`. Where `masks` are not only drawn, the network makes them as it was at `first`."""

    first: int
    stop: int
    rate: Rate
    masks: Literal["drawn", "completed", "self-training"]


def stages_of(recipe: Recipe, steps: int, self_training: float, completions: int) -> list[Stage]:
    """The stages of a run of so many `steps`.

    First come the labelled scans, whose gaps are filled anew `completions` times. The last `self_training` share of
    the steps is split into `recipe.rounds`.
    """
    labelled, cosine = round(steps * (1 - self_training)), recipe.schedule == "cosine"
    as_drawn = round(labelled * _BEFORE_COMPLETING) if completions else labelled
    rate = Rate(0, labelled, recipe.learning_rate, cosine)
    stages = [Stage(0, as_drawn, rate, "drawn")]
    stages += [Stage(*span, rate, "completed") for span in _spans(as_drawn, labelled, completions)]
    highest = min(recipe.learning_rate, recipe.self_training_rate) if labelled else recipe.learning_rate
    for span in _spans(labelled, steps, recipe.rounds):
        stages.append(Stage(*span, Rate(*span, highest, cosine), "self-training"))
    return [stage for stage in stages if stage.stop > stage.first]


def _spans(first: int, stop: int, count: int) -> list[tuple[int, int]]:
    """The steps `first` to `stop` in `count` equal parts."""
    return list(pairwise([first, *(first + (stop - first) * number // count for number in range(1, count + 1))]))
