"""What a model made of one scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from chromaseg.prepare import Slices
from chromaseg.volume import Volume


@dataclass(frozen=True)
class Prediction:
    labels: Sequence[str]
    slices: Slices
    raw: np.ndarray
    """The network's probabilities in 0..255, as (labels, slices, H, W)."""
    final: Sequence[np.ndarray]
    """The same after clean-up."""

    @cached_property
    def mask(self) -> Volume:
        names = {name: number for number, name in enumerate(self.labels, 1)}
        return replace(self.slices.grid, array=self.slices.restore(self.final), modality=None, labels=names)

    @cached_property
    def confidence(self) -> dict[str, float]:
        """Per label, the Dice that the mask would have if the network's probabilities were true.

        It falls where the network is unsure, and where clean-up overrules it. It ranks cases; it is not a Dice score.
        """
        found = {}
        for name, raw, final in zip(self.labels, self.raw, self.final, strict=True):
            kept = raw[final > 127]
            found[name] = float(2 * kept.sum(dtype=float) / max(255 * kept.size + raw[raw > 8].sum(dtype=float), 1))
        return found

    def uncertainty(self) -> Volume:
        """Per voxel, from 0 (sure) to 100 (a toss-up, or the network was overruled), for the least certain label."""
        doubt = np.zeros_like(self.raw[0])
        for raw, final in zip(self.raw, self.final, strict=True):
            np.maximum(doubt, np.where(final > 127, 255 - raw, raw), out=doubt)
        percent = np.rint(np.arange(256) * 100 / 127).clip(max=100).astype(np.uint8)[doubt]
        return replace(self.mask, array=self.slices.restore_map(percent), labels={})

    def on_slices(self) -> np.ndarray:
        """Label numbers on the prepared slices."""
        return np.select([final > 127 for final in self.final], range(1, len(self.labels) + 1)).astype(np.uint8)
