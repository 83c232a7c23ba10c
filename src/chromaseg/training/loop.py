"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from chromaseg._support import devices
from chromaseg._support.errors import InputError, reading
from chromaseg._support.plugins import is_built_in
from chromaseg._support.progress import bar, log
from chromaseg._support.randomness import seeded
from chromaseg.augment import COLORMAPS, Pipeline
from chromaseg.augment.foreign import check_trainable
from chromaseg.core.unknown import UNKNOWN
from chromaseg.model.config import ModelConfig
from chromaseg.model.segmenter import Segmenter, restored
from chromaseg.networks import memory_format
from chromaseg.training import checkpoint, losses
from chromaseg.training.checkpoint import BEST, CHECKPOINT, best_path
from chromaseg.training.completion import completed, has_gaps
from chromaseg.training.data import TrainingData
from chromaseg.training.feed import Feed, batch_of
from chromaseg.training.graphs import Replayed
from chromaseg.training.model_labels import Unlabelled
from chromaseg.training.recipe import Recipe
from chromaseg.training.sampling import NETWORK_STREAM, Batch, Sampler, step_seed
from chromaseg.training.schedule import Stage, stages_of
from chromaseg.training.store import SliceStore

CHECKPOINT_SECONDS = 20.0
"""The most work that a kill can lose. Saving this often costs under a hundredth of the time."""
_MOST_VALIDATED = 3
"""Scans, in each epoch, where the score only shows progress and chooses no checkpoint."""
_TEACHER = "teacher.safetensors"
"""The weights that labelled the scans of the current round, so that a resumed run gets the same masks."""


class Trainer:
    """Trains `network` on `data` by `recipe`.

    With `unlabelled` scans, the run ends in rounds of self-training. Those fill half of each batch, or all of it if
    `data` has no slices.
    """

    def __init__(
        self,
        network: nn.Module,
        config: ModelConfig,
        recipe: Recipe,
        augment: Pipeline,
        data: TrainingData,
        device: torch.device,
        unlabelled: Unlabelled | None = None,
    ) -> None:
        self.config, self.recipe, self.data, self.device = config, recipe, data, device
        self.unlabelled = unlabelled
        self.layout = memory_format(network, device)
        self.network = network.to(device, memory_format=self.layout).train()  # type: ignore[call-overload]
        self.augment, self.dtype = augment.to(device).train(), devices.precision(device)
        self.epoch_steps = recipe.epoch_steps or math.ceil(len(data.train) / recipe.batch_size) or recipe.steps or 1
        self.steps = recipe.steps or recipe.epochs * self.epoch_steps
        self_training = (recipe.self_training if len(data.train) else 1) if unlabelled else 0
        self.stages = stages_of(recipe, self.steps, self_training, recipe.completions if has_gaps(data.train) else 0)
        groups = [
            {
                "params": [p for name, p in network.named_parameters() if name.startswith("encoder") == inside],
                "share": share,
            }
            for inside, share in ((False, 1.0), (True, recipe.encoder_rate))
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        self._feeds = [self._feed(data.train, recipe.batch_size)] if len(data.train) else []
        self._is_partial = any(scan.undrawn for scan in data.train.scans)
        self._has_unknown = any(UNKNOWN in shown for scan in data.train.scans for shown in scan.classes)
        self._replayed = Replayed(self._backward, self.network, device) if self._can_be_replayed() else None
        self.step, self.seconds = 0, 0.0
        self.history: list[dict[str, Any]] = []
        self._loss_sum = torch.zeros((), device=device)

    def fit(self, folder: Path) -> None:
        """Train to the last step, from the checkpoint in `folder` if there is one."""
        if self.stages[0].masks != "drawn" and not (teacher := folder / BEST / _TEACHER).exists():
            checkpoint.save(teacher, self.network.state_dict(), {"step": 0})  # The weights that adapting starts from.
        if (folder / CHECKPOINT).exists():
            self._resume(folder / CHECKPOINT)
        else:
            self._save(folder / CHECKPOINT)
        with bar("Training", self.steps, self.step) as advance:
            for stage in self.stages:
                if self.step < stage.stop:
                    with nullcontext() if stage.masks == "drawn" else self._model_labels(stage, folder):
                        self._run_until(stage.stop, folder, advance)

    def _run_until(self, stop: int, folder: Path, show_step: Callable[[], None]) -> None:
        saved = time.monotonic()
        started = saved - self.seconds
        while self.step < stop:
            self.advance()
            show_step()
            self.seconds = time.monotonic() - started
            epoch_ends = self.step % self.epoch_steps == 0 or self.step == stop
            if epoch_ends or time.monotonic() - saved > CHECKPOINT_SECONDS:
                if not all(value.isfinite().all() for value in (self._loss_sum, *self.network.parameters())):
                    raise InputError(
                        f"{folder}: the loss became NaN by step {self.step}; the last good checkpoint is kept. "
                        "Train into a new folder with a lower learning_rate"
                    )
                if epoch_ends:
                    self._end_epoch(folder)
                self._save(folder / CHECKPOINT)
                saved = time.monotonic()

    @contextmanager
    def _model_labels(self, stage: Stage, folder: Path) -> Iterator[None]:
        """For the length of `stage`, batches hold masks from the network as it was at the stage's first step."""
        path = folder / BEST / _TEACHER
        if self.step == stage.first or not path.exists():
            checkpoint.save(path, self.network.state_dict(), {"step": self.step})
        teacher = Segmenter(self.config, restored(self.config, checkpoint.tensors(path)), self.device)
        if stage.masks == "completed":
            with closing(completed(self.data.train, teacher)) as store:
                self._feeds = [self._feed(store, self.recipe.batch_size)]
                yield
            return
        assert self.unlabelled
        labelled = self.recipe.batch_size // 2 if len(self.data.train) else 0
        with closing(self.unlabelled.labelled_by(teacher, self.recipe)) as store:
            self._feeds = [self._feed(self.data.train, labelled)] if labelled else []
            augment = self.unlabelled.augment.to(self.device).train()
            self._feeds.append(self._feed(store, self.recipe.batch_size - labelled, augment))
            yield

    def _feed(self, store: SliceStore, batch_size: int, augment: Pipeline | None = None) -> Feed:
        """Only scans with drawn masks, which get the run's own augmentation, are ever left as scanned."""
        sampler = Sampler(store, self.recipe, batch_size, len(self.config.labels), len(self.config.classes))
        return Feed(sampler, augment) if augment else Feed(sampler, self.augment, self.recipe.as_scanned)

    def _can_be_replayed(self) -> bool:
        """A plug-in may branch on its input, and `slaug` adds gradients of its own. Neither can be recorded."""
        probes = any(step["transform"] == "slaug" for step in self.recipe.augmentation)
        ours = all(is_built_in(type(part)) or isinstance(part, nn.ModuleList) for part in self.augment.modules())
        return self.device.type == "cuda" and is_built_in(type(self.network)) and ours and not probes

    def advance(self) -> None:
        """One step. Nothing in it waits for the device."""
        rate = next(stage for stage in self.stages if self.step < stage.stop).rate.at(self.step)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["share"]
        if not self._replayed:
            self.optimiser.zero_grad()
        with self._repeatable():
            batch = self.batch()
            self._loss_sum += (self._replayed or self._backward)(batch.images, batch.masks, batch.drawn)
        self.optimiser.step()
        self.step += 1

    def batch(self) -> Batch:
        """This step's augmented batch, on the device."""
        batch = batch_of(self._feeds, self.recipe.seed, self.step, self.device, self._probe)
        check_trainable(batch.masks, len(self.config.classes))
        return batch

    def _repeatable(self) -> AbstractContextManager[None]:
        """A plug-in's network may draw from the global generators, as dropout does. Ours are spared the seeding."""
        if is_built_in(type(self.network)):
            return nullcontext()
        return seeded(step_seed(self.recipe.seed, self.step, NETWORK_STREAM), self.device)

    def _backward(self, images: Tensor, masks: Tensor, drawn: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16, cache_enabled=False):
            scores = self.network(images.contiguous(memory_format=self.layout))
        loss = losses.loss(
            scores,
            masks,
            len(self.config.labels),
            self.recipe.cross_entropy,
            drawn if self._is_partial else None,
            self._has_unknown,
            self.recipe.absent_dice,
        )
        loss.backward()
        return loss.detach()

    def _probe(self, drawn: Tensor, images: Tensor, masks: Tensor) -> Tensor:
        """The hook for augmentations that need gradients. The network learns from these images too."""
        with torch.enable_grad():
            leaf = images.detach().requires_grad_()
            self._backward(leaf, masks, drawn)
        assert leaf.grad is not None
        return leaf.grad

    def _end_epoch(self, folder: Path) -> None:
        taken = self.step - (self.history[-1]["step"] if self.history else 0)
        row: dict[str, Any] = {"epoch": len(self.history) + 1, "step": self.step, "seconds": round(self.seconds, 1)}
        row |= {"loss": float(self._loss_sum) / taken, "validation_dice": None}
        self._loss_sum.zero_()
        ranked = COLORMAPS if self.recipe.rank_colormaps and self.config.colormap else ()
        for colormap in dict.fromkeys([self.config.colormap, *ranked]) if len(self.data.validation) else ():
            dice, path = self._validate(colormap), best_path(folder, colormap)
            if colormap == self.config.colormap:
                row["validation_dice"] = dice
            if self.recipe.keep == "last" or not path.exists() or dice > checkpoint.note(path)["dice"]:
                checkpoint.save(path, self.network.state_dict(), {"dice": dice, "step": self.step})
        self.history.append(row)
        score = "" if row["validation_dice"] is None else f", validation Dice per slice {row['validation_dice']:.3f}"
        left = self.seconds * (self.steps / self.step - 1)
        log.info("step %d/%d: loss %.3f%s, %d:%02d left", self.step, self.steps, row["loss"], score, *divmod(left, 60))

    @torch.no_grad()
    def _validate(self, colormap: str | None) -> float:
        model = Segmenter(self.config.model_copy(update={"colormap": colormap}), self.network, self.device)
        slice_model, store, scores = model.slice_model, self.data.validation, []
        for scan in store.scans[:_MOST_VALIDATED] if self.recipe.keep == "last" else store.scans:
            for images, masks in store.whole_slices(scan, model.batch_size(math.prod(scan.shape[1:]))):
                found = slice_model(images.to(self.device))
                scores.append(losses.slice_dice(found, masks.to(self.device), scan.undrawn))
        return float(torch.cat(scores).mean().nan_to_num(0))

    def _save(self, path: Path) -> None:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for number, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": value for name, value in state.items()}
        note = {"step": self.step, "seconds": self.seconds, "history": self.history}
        checkpoint.save(path, tensors, note | {"format_version": 2, "loss_sum": float(self._loss_sum)})

    def _resume(self, path: Path) -> None:
        note = checkpoint.note(path)
        parts: dict[str, dict[str, Tensor]] = {}
        for key, value in checkpoint.tensors(path).items():
            owner, name = key.split("/", 1)
            parts.setdefault(owner, {})[name] = value
        with reading(path, "a checkpoint of the network in its plan"):
            self.network.load_state_dict(parts.pop("network"))
        parameters = [p for group in self.optimiser.param_groups for p in group["params"]]
        for number, state in parts.items():
            # The fused optimiser walks memory in order, so its moments must be laid out as their parameter is.
            for name in ("exp_avg", "exp_avg_sq"):
                state[name] = torch.empty_like(parameters[int(number)]).copy_(state[name])
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": {int(n): s for n, s in parts.items()}})
        self.step, self.seconds, self.history = note["step"], note["seconds"], note["history"]
        self._loss_sum.fill_(note["loss_sum"])
        log.info("resuming at step %d of %d", self.step, self.steps)
