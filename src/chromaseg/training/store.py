"""Prepared slices in a temporary file, so that memory does not grow with the dataset."""

import tempfile
from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from chromaseg.prepare import Slices, neighbours


class SliceStore:
    def __init__(self, size: tuple[int, int]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`.
        self._record = np.dtype([("image", np.float16, size), ("mask", np.uint8, size)])
        self._channels: list[list[int]] = []
        self.classes: list[set[int]] = []
        """What each slice shows."""

    def __len__(self) -> int:
        return len(self._channels)

    def add(self, slices: Slices, masks: Tensor) -> None:
        records = np.empty(len(masks), self._record)
        records["image"], records["mask"] = slices.images.numpy(), masks.numpy()
        self._file.seek(0, 2)
        self._file.write(records.tobytes())
        self._channels += (len(self) + neighbours(torch.arange(len(masks)), slices.reach, len(masks))).tolist()
        self.classes += [set(torch.bincount(mask.flatten()).nonzero()[:, 0].tolist()) for mask in masks]

    def keep(self, wanted: np.ndarray) -> None:
        """Drop slices, once all are added."""
        self._channels, self.classes = list(compress(self._channels, wanted)), list(compress(self.classes, wanted))

    def batch(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Images and masks, each (N, channels, H, W)."""
        records = np.empty((len(indices), len(self._channels[0])), self._record)
        for row, index in zip(records, indices, strict=True):
            for channel, place in enumerate(self._channels[index]):
                self._file.seek(place * self._record.itemsize)
                self._file.readinto(row[channel : channel + 1].view(np.uint8).data)
        return torch.from_numpy(records["image"].copy()).float(), torch.from_numpy(records["mask"].copy())

    def close(self) -> None:
        self._file.close()
