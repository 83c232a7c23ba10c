"""Several models that predict as one."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from chromaseg._support.errors import InputError
from chromaseg._support.files import PathLike, digest
from chromaseg.core.labels import key
from chromaseg.core.unknown import UNKNOWN
from chromaseg.core.volume import Volume
from chromaseg.model import orientation
from chromaseg.model.prediction import Prediction
from chromaseg.model.second_look import looked_again
from chromaseg.model.segmenter import Segmenter
from chromaseg.model.views import knows_sides
from chromaseg.prepare import Slices
from chromaseg.prepare.maps import LabelMaps, mean


class Ensemble(Segmenter):
    """Averages the probabilities of its `members`, then cleans them up once.

    Members must have the same labels by name, in any order, and each prepares a scan in its own way. The first gives
    the labels' numbers and the clean-up rules. An ensemble predicts; it cannot be saved, exported or trained on.
    """

    def __init__(self, members: Sequence[Segmenter]) -> None:
        self.members: list[Segmenter] = []
        for member in members:
            self.members += member.members if isinstance(member, Ensemble) else [member]
        self.config = self.members[0].config
        self.device = self.members[0].device
        self._finest = min(self.members, key=lambda member: member.config.preparation.pixel_mm or math.inf)
        self._label_orders = [self._label_order(member, number) for number, member in enumerate(self.members, 1)]

    def _label_order(self, member: Segmenter, number: int) -> list[int]:
        """Where each of the ensemble's labels is among the member's."""
        ours, theirs = [key(name) for name in self.labels], [key(name) for name in member.labels]
        if sorted(ours) != sorted(theirs):
            raise InputError(
                f"the models of an ensemble must have the same labels, but model 1 has {', '.join(self.labels)} "
                f"and model {number} has {', '.join(member.labels)}; predict with each on its own"
            )
        return [theirs.index(name) for name in ours]

    def _refuse(self) -> NoReturn:
        raise InputError(f"an ensemble of {len(self.members)} models can only predict; give one model here")

    @property
    def network(self) -> NoReturn:  # type: ignore[override]
        """There is none: each of `members` has its own."""
        self._refuse()

    @property  # type: ignore[misc, override]
    def slice_model(self) -> NoReturn:  # type: ignore[override]
        """There is none: each of `members` has its own."""
        self._refuse()

    def save(self, folder: PathLike, half: bool = False) -> NoReturn:
        """Refuses: save each of `members` instead."""
        self._refuse()

    def digest(self) -> str:
        """Changes whenever a member does, or their order."""
        return digest([member.digest() for member in self.members])

    def changed(self, **settings: Any) -> "Ensemble":
        """The ensemble with these settings changed in every member."""
        return Ensemble([member.changed(**settings) for member in self.members])

    def _settled(self) -> "Ensemble":
        return Ensemble([member._settled() for member in self.members])

    def _assess_volume(self, scan: Volume, trust_header: bool) -> Prediction:
        shared = self.prepared(scan)
        judge = next((member for member in self.members if knows_sides(member.config)), None)

        def vote(member: Segmenter, order: list[int]) -> LabelMaps:
            is_alike = self._is_finest(member)
            slices = shared if is_alike else member.prepared(scan)
            raw = member.probabilities(slices)
            if member is judge and not trust_header:
                orientation.check(member, member._prediction([raw], slices, scan))
            return raw.reordered(order) if is_alike else _resampled(raw.reordered(order), slices, shared)

        votes = list(map(vote, self.members, self._label_orders))
        return self._looked_again(self._prediction(votes, shared, scan))

    def _looked_again(self, prediction: Prediction) -> Prediction:
        return looked_again(prediction, self.config, lambda slices: mean(self._votes_of_finest(slices)))

    def prepared(self, scan: Volume) -> Slices:
        """The slices on which the members are averaged: those of the one with the finest pixels."""
        return self._finest.prepared(scan)

    def _votes(self, slices: Slices) -> list[LabelMaps]:
        if any(member.config.preparation != self.config.preparation for member in self.members):
            raise InputError("the models of this ensemble prepare scans differently; give the scan, not its slices")
        return self._votes_of_finest(slices)

    def _votes_of_finest(self, slices: Slices) -> list[LabelMaps]:
        """The answers of those members whose own slices are the ensemble's."""
        pairs = zip(self.members, self._label_orders, strict=True)
        return [member.probabilities(slices).reordered(order) for member, order in pairs if self._is_finest(member)]

    def _is_finest(self, member: Segmenter) -> bool:
        return member.config.preparation == self._finest.config.preparation


def _resampled(raw: LabelMaps, source: Slices, target: Slices) -> LabelMaps:
    """Probabilities on one member's slices, carried over the scan's own grid to another's."""

    def carried(probability: np.ndarray) -> np.ndarray:
        probability[probability == UNKNOWN] -= 1  # `sample` would take it for an undrawn voxel.
        return target.sample(source.restore_map(probability)).numpy()

    return LabelMaps.of(map(carried, raw))
