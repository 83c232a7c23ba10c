"""Carrying out a plan, from the scans to a finished run folder."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from chromaseg import __version__
from chromaseg._support import devices
from chromaseg._support.errors import InputError
from chromaseg._support.files import locked, sha256_of, write_bytes, write_json, write_text
from chromaseg._support.progress import log
from chromaseg.augment import Pipeline
from chromaseg.augment import strategy as strategies
from chromaseg.core import labels
from chromaseg.datasets import Case
from chromaseg.model.config import ModelConfig
from chromaseg.model.segmenter import Segmenter, restored
from chromaseg.report.charts import save_history
from chromaseg.report.overlay import encoded
from chromaseg.report.tables import csv_text
from chromaseg.training import checkpoint, parent, start, summary
from chromaseg.training import data as training_data
from chromaseg.training.checkpoint import BEST, CHECKPOINT, best_path
from chromaseg.training.loop import Trainer
from chromaseg.training.model_labels import Unlabelled
from chromaseg.training.plan import PLAN, Plan, check_same_run, holds_unfinished_run, read_plan
from chromaseg.training.request import Request, weights_name
from chromaseg.training.validation import Validation, Validator

HISTORY, SPLIT, VALIDATION = "history.csv", "split.json", "validation"


def run(
    plan: Plan, cases: Sequence[Case], request: Request, output: Path | None, device: str | torch.device | None
) -> Segmenter:
    """Train as `plan` says, from the checkpoint in `output` if there is one, and save the model there.

    `request` supplies only what a plan cannot hold: the parent model, a module, and the paths of local weights.
    """
    recipe, chosen = plan.recipe, devices.choose(device)
    augment = augmentation_of(plan, request)
    encoder = None if output and (output / CHECKPOINT).exists() else _encoder(plan, request)
    for line in plan.choices():
        log.info("plan: %s", line)
    labelled, wanted = () if request.verb == "adapt" else cases, labels.parse(plan.labels)
    unlabelled = _unlabelled(plan, cases if request.verb == "adapt" else request.unlabelled, request)
    with closing(_load(plan, labelled)) as data, _run_folder(output, plan) as folder:
        config = _model_config(plan, request, data, unlabelled)
        network = start.network_for(config, recipe.seed, encoder, request.parent)
        trainer = Trainer(network, config, recipe, augment, data, chosen, unlabelled)
        trainer.fit(folder)
        best = best_path(folder, config.colormap)
        weights = checkpoint.tensors(best) if best.exists() else trainer.network.state_dict()
        if request.parent and recipe.blend:
            first = start.network_for(config, recipe.seed, None, request.parent).state_dict()
            weights = _blended(weights, first, recipe.blend)
        model = Segmenter(config, restored(config, weights), chosen)
        held_out = [case for case in labelled if case.patient in plan.split.validation]
        validator = Validator(held_out, wanted, recipe.sparse, data.undrawn)
        model = model.changed(cleanup=validator.rules_that_help(model))
        if output:
            dropped = [name for name, rule in config.cleanup.items() if model.config.cleanup.get(name) != rule]
            _report(folder, plan, model, len(data.undrawn), validator.validate(model), dropped)
            _finish(folder, plan, model, trainer.history)
        return model


def augmentation_of(plan: Plan, request: Request) -> Pipeline:
    """The module that augments the plan's batches."""
    recipe, style_weights = plan.recipe, request.settings.get("style_weights")
    return strategies.build(recipe.augmentation, style_weights, given=request.module, seed=recipe.seed)


def _encoder(plan: Plan, request: Request) -> Path | None:
    file = start.encoder_file(plan.recipe, request)
    if file and plan.encoder_sha256 and sha256_of(file) != plan.encoder_sha256:
        raise InputError(f"{plan.recipe.encoder}: has changed since this run was planned; choose another folder")
    return file


def _load(plan: Plan, cases: Sequence[Case]) -> training_data.TrainingData:
    wanted = labels.parse(plan.labels)
    if not cases:
        return training_data.TrainingData([label.name for label in wanted], plan.other_labels)
    return training_data.load(cases, wanted, plan.other_labels, plan.split, plan.recipe)


def _unlabelled(plan: Plan, cases: Sequence[Case], request: Request) -> Unlabelled | None:
    if not cases:
        return None
    steps = [step for step in plan.recipe.augmentation if step["transform"] not in plan.recipe.unlabelled_leave_out]
    gentler = plan.model_copy(update={"recipe": plan.recipe.model_copy(update={"augmentation": steps})})
    unlabelled = Unlabelled(cases, augmentation_of(gentler, request))
    unlabelled.check()
    return unlabelled


def _model_config(
    plan: Plan, request: Request, data: training_data.TrainingData, unlabelled: Unlabelled | None
) -> ModelConfig:
    recipe = plan.recipe
    inherited = request.parent.config.cleanup if request.parent and recipe.cleanup else {}
    rules = inherited | data.rules
    return ModelConfig(
        labels=data.labels,
        other_labels=data.other_labels,
        network=recipe.network,
        preparation=recipe.preparation,
        colormap=recipe.colormap if strategies.has_colormap(recipe.augmentation) else None,
        cleanup={name: rules[name] for name in data.labels + data.other_labels if name in rules},
        licence=request.parent.config.licence if request.parent else "",
        training=_training_record(plan, request, data.modalities, unlabelled),
    )


def _training_record(
    plan: Plan, request: Request, modalities: set[str], unlabelled: Unlabelled | None
) -> dict[str, Any]:
    """How the model was made. Models are passed around, so it holds no path and nothing about a patient."""
    before = request.parent.config.training if request.parent else {}
    recipe = plan.recipe.model_dump(mode="json")
    steps = recipe.pop("augmentation")
    for step in steps:
        if step["transform"] == "style" and step.get("weights"):
            step["weights"] = weights_name(step["weights"])
    modalities = modalities.union(before.get("modalities", ()), unlabelled.modalities if unlabelled else ())
    record = {
        "recipe": recipe,
        "augmentation": steps,
        "chromaseg": __version__,
        "modalities": sorted(modalities),
    }
    if request.parent:
        record["parent"] = parent.provenance(request.parent)
    if adapted_on := before.get("adapted_on", 0) + (len(unlabelled.cases) if unlabelled else 0):
        record["adapted_on"] = adapted_on
    return record


def _blended(weights: Mapping[str, Tensor], others: Mapping[str, Tensor], share: float) -> dict[str, Tensor]:
    """`weights` moved by `share` of the way towards `others`. Counters stay as they are."""
    return {
        name: value.cpu().lerp(others[name], share) if value.is_floating_point() else value
        for name, value in weights.items()
    }


def _report(
    folder: Path, plan: Plan, model: Segmenter, scans: int, validation: Validation, dropped: Sequence[str]
) -> None:
    """Say how the run went, and save that with its overlays and the model card."""
    for name, picture in validation.overlays.items():
        write_bytes(folder / VALIDATION / f"{name}.png", encoded(picture))
    if validation.scores:
        write_json(folder / VALIDATION / "scores.json", [asdict(score) for score in validation.scores])
    write_text(folder / summary.MODEL_CARD, summary.model_card(model.config, plan, scans, validation.scores, dropped))
    for line in summary.closing_lines(model.config, validation.scores, dropped):
        log.info("%s", line)


def _finish(folder: Path, plan: Plan, model: Segmenter, history: list[dict[str, Any]]) -> None:
    if plan.request["verb"] == "train":
        write_json(folder / SPLIT, plan.split.model_dump())
    write_text(folder / HISTORY, csv_text(history))
    save_history(history, folder / "history.png")
    model.save(folder)
    (folder / CHECKPOINT).unlink()
    if not plan.recipe.rank_colormaps:
        shutil.rmtree(folder / BEST, ignore_errors=True)


@contextmanager
def _run_folder(output: Path | None, plan: Plan) -> Iterator[Path]:
    """`output`, locked and with the plan in it; or a temporary folder."""
    if output is None:
        with tempfile.TemporaryDirectory(prefix="chromaseg-") as scratch:
            yield Path(scratch)
        return
    with locked(output):
        # Another process may have begun here while the scans were read.
        if holds_unfinished_run(output) and (output / PLAN).exists():
            check_same_run(read_plan(output / PLAN), plan.request, plan.data, output)
        else:
            write_json(output / PLAN, plan.model_dump(mode="json"))
        yield output
