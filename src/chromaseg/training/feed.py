"""A step's augmented batch, from one store of slices or several."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from chromaseg.augment import CmapAug, Pipeline
from chromaseg.augment.warp import Spatial
from chromaseg.training.sampling import BATCH_STREAM, Batch, Sampler, step_seed

Probe = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From what was drawn, and the images and masks, to the gradient of the loss by the images."""


@dataclass(frozen=True)
class Feed:
    """A part of every batch: what `sampler` cuts, through `augment`. A share of it keeps its contrast `as_scanned`."""

    sampler: Sampler
    augment: Pipeline
    as_scanned: float = 0

    @cached_property
    def _geometry(self) -> Pipeline:
        """The steps for slices that stay as scanned. A colormap is one too, since the network takes its channels."""
        return Pipeline(step for step in self.augment.steps if isinstance(step, Spatial | CmapAug))

    def parts(
        self, step: int, generator: torch.Generator, device: torch.device, probe: Probe | None
    ) -> Iterator[Batch]:
        """The augmented cuts of `step`, on `device`."""
        cut, kept = self.sampler.batch(step, generator), int(self.as_scanned * self.sampler.batch_size)
        whole = [part.to(device, non_blocking=device.type == "cuda") for part in (cut.images, cut.masks, cut.drawn)]
        if kept:
            images, masks, drawn = (part[:kept] for part in whole)
            images, masks = self._geometry(images, masks, generator=generator)
            yield Batch(images, masks, drawn)
        images, masks, drawn = (part[kept:] for part in whole)
        own_probe = probe and partial(probe, drawn)
        images, masks = self.augment(images, masks, generator=generator, probe=own_probe)
        yield Batch(images, masks, drawn)


def batch_of(feeds: Sequence[Feed], seed: int, step: int, device: torch.device, probe: Probe | None = None) -> Batch:
    """The batch of one `step` of the run with this `seed`."""
    generator = torch.Generator().manual_seed(step_seed(seed, step, BATCH_STREAM))
    parts = [part for feed in feeds for part in feed.parts(step, generator, device, probe)]
    if len(parts) == 1:
        return parts[0]
    return Batch(*map(torch.cat, zip(*((part.images, part.masks, part.drawn) for part in parts), strict=True)))
