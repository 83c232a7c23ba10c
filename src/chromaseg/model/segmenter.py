"""A network with its preparation and label names: all that prediction needs."""

import copy
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from chromaseg import io
from chromaseg._support import devices
from chromaseg._support.errors import about
from chromaseg._support.files import PathLike
from chromaseg._support.settings import checked
from chromaseg.core.volume import Volume
from chromaseg.model import inference, orientation
from chromaseg.model.cleanup import clean_label
from chromaseg.model.confidence import agreement
from chromaseg.model.config import ModelConfig
from chromaseg.model.folder import BUNDLED, CONFIG, WEIGHTS, restored, write_model
from chromaseg.model.inference import SliceFunction, SliceModel
from chromaseg.model.planes import surest_normal
from chromaseg.model.prediction import Prediction
from chromaseg.model.second_look import looked_again
from chromaseg.model.views import averaged_views
from chromaseg.prepare import Slices, prepare
from chromaseg.prepare.maps import LabelMaps, mean

if TYPE_CHECKING:
    from chromaseg.model.sources import ModelSource

__all__ = ["BUNDLED", "CONFIG", "WEIGHTS", "Segmenter", "SliceModel", "restored"]


class Segmenter:
    """A trained model. Get one from `Segmenter.load` or `chromaseg.train`.

    `config` names its labels and says how scans are prepared. `network` is the torch module that predicts: change or
    replace it, and the next prediction follows. `device` is cpu, cuda, cuda:N or mps; None chooses one.
    """

    def __init__(self, config: ModelConfig, network: nn.Module, device: str | torch.device | None = None) -> None:
        self.config = config
        self.device = devices.choose(device)
        self.network = network.to(self.device)
        self._substitute: SliceFunction | None = None
        self._frozen: tuple[object, SliceModel] | None = None

    @property
    def labels(self) -> list[str]:
        """The names of the labels, which masks number from 1."""
        return self.config.labels

    @classmethod
    def load(cls, folder: "ModelSource" = None, device: str | torch.device | None = None) -> "Segmenter":
        """Open a model. Only JSON and tensors are read, so no code can run.

        `folder` is a run folder, a zip of one, `hf:OWNER/NAME` on the Hugging Face hub, or None or `bundled` for the
        bundled model. A `Segmenter` is returned as it is. A list of these, or a study's folder, gives an ensemble.
        """
        from chromaseg.model.sources import open_model  # It builds Segmenters, so it cannot be imported above.

        return open_model(folder, device)

    def save(self, folder: PathLike, half: bool = False) -> None:
        """Store the model in `folder`. `half` stores convolution weights as float16, in half the space."""
        write_model(Path(folder), self.config, self.network, half)

    def digest(self) -> str:
        """16 hex digits that change whenever the weights or settings do. Cohort folders and runs record them."""
        found = hashlib.sha256(self.config.identity().encode())
        for values in inference.weight_bytes(self.network):
            found.update(values.data)
        return found.hexdigest()[:16]

    def changed(self, **settings: Any) -> "Segmenter":
        """The same network under other settings of its config, such as another `colormap`."""
        return Segmenter(checked(ModelConfig, dict(self.config) | settings), self.network, self.device)

    def predict(self, scan: PathLike | io.Image, trust_header: bool = False) -> Volume:
        """The mask of `scan`, on the scan's own grid. The arguments are those of `assess`."""
        return self.assess(scan, trust_header).mask

    def assess(self, scan: PathLike | io.Image, trust_header: bool = False) -> Prediction:
        """The mask of `scan` with its volumes, confidence and uncertainty.

        `scan` is a path, a `Volume`, or a nibabel or SimpleITK image. If its anatomy lies mirrored or turned against
        its header, `InputError` is raised, unless `trust_header` is set.
        """
        volume = io.read(scan)
        is_path = isinstance(scan, str | os.PathLike)
        with about(scan if is_path else "the scan"):
            return self._settled()._assess_volume(volume, trust_header)

    def _settled(self) -> "Segmenter":
        """This model for one scan. It does not look again and again whether its network has changed."""
        settled = copy.copy(self)
        settled.slice_model = self.slice_model
        return settled

    def _assess_volume(self, scan: Volume, trust_header: bool) -> Prediction:
        slices = self.prepared(scan)
        prediction = self._prediction(self._votes(slices), slices, scan)
        if not trust_header:
            orientation.check(self, prediction)
        return self._looked_again(prediction)

    def prepared(self, scan: Volume) -> Slices:
        """The slices that the network sees. Of several ways to cut `scan`, it takes the one it is surest of."""
        return prepare(scan, self.config.preparation, normal=surest_normal(self, scan))

    def assess_slices(self, slices: Slices) -> Prediction:
        """As `assess`, for a scan that is already prepared. Its orientation is not checked."""
        return self._looked_again(self._prediction(self._votes(slices), slices))

    def _looked_again(self, prediction: Prediction) -> Prediction:
        return looked_again(prediction, self.config, self.probabilities)

    def probabilities(self, slices: Slices) -> LabelMaps:
        """The network's own answer: for each label, uint8 (slices, H, W), where 255 means certain."""
        return mean(self._votes(slices))

    def _votes(self, slices: Slices) -> list[LabelMaps]:
        """The answers to average: one for each view that the network is equally good at."""
        slice_model, views = self.slice_model, averaged_views(self.config)
        return [inference.probabilities(slice_model, slices, len(self.labels), self.device, view) for view in views]

    def _prediction(self, votes: Sequence[LabelMaps], slices: Slices, scan: Volume | None = None) -> Prediction:
        raw = mean(votes)
        final = self.cleaned(raw, slices)
        agreed = dict(zip(self.labels, agreement(votes, final), strict=True)) if len(votes) > 1 else {}
        return Prediction(self.labels, slices, raw, final, agreed, self._optional_labels(), scan)

    def _optional_labels(self) -> list[str]:
        """Training gives a clean-up rule to each label of a steady size. The rest, such as lesions, come and go."""
        return [name for name in self.labels if self.config.cleanup and name not in self.config.cleanup]

    def cleaned(self, raw: Sequence[np.ndarray], slices: Slices) -> LabelMaps:
        """Each label's `raw` probabilities after its clean-up rule, where it has one."""
        maps, rules = LabelMaps.of(raw), self.config.cleanup
        if not rules:
            return maps
        named = zip(self.labels, maps, strict=True)
        return LabelMaps.of(clean_label(own, rules[name], slices) if name in rules else own for name, own in named)

    @property
    def slice_model(self) -> SliceFunction:
        """A fast copy of `network` from slices to probabilities, made anew whenever the network has changed.

        Looking for a change reads every weight, so fetch it once before a loop. Assign a function to run another
        engine, such as onnxruntime, in the network's place.
        """
        if self._substitute:
            return self._substitute
        dtype = devices.precision(self.device)
        if self._frozen is None or self._frozen[0] != self._state(dtype):
            self.network.to(self.device)
            self._frozen = self._state(dtype), SliceModel(self.network, self.config, dtype)
        return self._frozen[1]

    @slice_model.setter
    def slice_model(self, function: SliceFunction) -> None:
        self._substitute = function

    def _state(self, dtype: torch.dtype) -> object:
        """All that the fast copy of the network depends on."""
        return self.config, self.device, dtype, inference.state_of(self.network)

    def batch_size(self, pixels: int) -> int:
        """How many slices of this many `pixels` to predict at once."""
        return inference.batch_size(self.device, pixels)
