"""Transforms in a row."""

from collections.abc import Iterable
from itertools import groupby

from torch import Tensor, nn

from chromaseg.augment.base import Draws, Transform
from chromaseg.augment.spatial import Spatial, warp


class Pipeline(Transform):
    def __init__(self, steps: Iterable[Transform]) -> None:
        super().__init__()
        self.steps = nn.ModuleList(steps)

    def run(self, images: Tensor, masks: Tensor | None, draws: Draws) -> tuple[Tensor, Tensor | None]:
        for spatial, steps in groupby(self.steps, lambda step: isinstance(step, Spatial)):
            if spatial:
                images, masks = warp(list(steps), images, masks, draws)  # type: ignore[arg-type]
            else:
                for step in steps:
                    images, masks = step.run(images, masks, draws)  # type: ignore[operator]
        return images, masks

    def fixed(self, images: Tensor) -> Tensor:
        for step in self.steps:
            images = step.fixed(images)  # type: ignore[operator]
        return images
