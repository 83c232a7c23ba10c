"""A training run from start to finish, and its folder."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from chromaseg import __version__, datasets, devices
from chromaseg import labels as label_names
from chromaseg.augment import strategy as strategies
from chromaseg.datasets.split import Split
from chromaseg.errors import InputError
from chromaseg.files import PathLike, children, digest, locked, write_json, write_text
from chromaseg.progress import log
from chromaseg.report.charts import save_history
from chromaseg.segmenter import CONFIG, WEIGHTS, ModelConfig, Segmenter, restored
from chromaseg.tables import csv_text
from chromaseg.training import checkpoint, start
from chromaseg.training import data as training_data
from chromaseg.training.loop import BEST, CHECKPOINT, Trainer, best_path
from chromaseg.training.recipe import REVISION, Recipe, continuing, decisive, identity, resolve, revision_of

HISTORY, SPLIT = "history.csv", "split.json"


def train(
    data: datasets.Data,
    output: PathLike | None = None,
    *,
    labels: Iterable[str] | str = (),
    strategy: str | None = None,
    preset: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    init: PathLike | Segmenter | None = None,
    split: PathLike | Split | None = None,
    encoder: PathLike | None = None,
    style_weights: PathLike | None = None,
    device: str | None = None,
) -> Segmenter:
    """Train on labelled scans. With `output`, the run is saved there, and the same call resumes it if it is cut short.

    `data` is a path, several, or what `chromaseg.find` returns. `config` is a TOML file or a dictionary of settings.
    """
    options: dict[str, Any] = {"strategy": strategy, "preset": preset, "steps": steps, "seed": seed}
    options |= {"encoder": encoder and str(encoder), "style_weights": style_weights and str(style_weights)}
    model = init if init is None or isinstance(init, Segmenter) else Segmenter.load(init, "cpu")
    options["revision"] = begun_with(output)
    recipe = continuing(model, config, {}, **options) if model else resolve(config, **options)
    wanted = label_names.parse(labels or (model.labels if model else ()))
    cases = labelled(datasets.find(data))
    patients = [case.patient for case in cases]
    if not isinstance(split, Split):
        split = Split.read(Path(split), patients) if split else Split.draw(patients, recipe.validation)
    return fit(recipe, lambda: training_data.load(cases, wanted, split, recipe), output, device, model, split)


def begun_with(output: PathLike | None) -> int:
    """The revision of the presets for a run in `output`."""
    if output and (saved := Path(output) / CHECKPOINT).exists():
        return revision_of(checkpoint.note(saved))
    return REVISION


def labelled(dataset: datasets.Dataset) -> list[datasets.Case]:
    cases = [case for case in dataset.cases if case.label]
    if not cases:
        raise InputError(f"{dataset.cases[0].image}: no labels were found; name their folder with --label-dir")
    for note in dataset.notes:
        log.warning("%s", note)
    if unlabelled := [case.name for case in dataset.cases if not case.label]:
        log.warning("%d scans have no label and are left out, such as %s", len(unlabelled), unlabelled[0])
    return cases


def fit(
    recipe: Recipe,
    load: Callable[[], training_data.TrainingData],
    output: PathLike | None,
    device: str | torch.device | None,
    init: Segmenter | None = None,
    split: Split | None = None,
    facts: Mapping[str, Any] | None = None,
) -> Segmenter:
    """What can fail quickly is checked before `load` reads the scans."""
    record, chosen = identity(recipe), devices.choose(device)
    augment = strategies.build(record["augmentation"], recipe.style_weights)
    colour = strategies.has_colormap(record["augmentation"])
    if init and colour != bool(init.config.colormap):
        how = "without" if colour else "with"
        raise InputError(
            f"strategy {recipe.strategy!r}: the starting model was trained {how} cmap, so this run must be"
        )
    if output:
        _check_folder(Path(output))
    encoder = start.encoder_file(recipe.encoder) if recipe.encoder and recipe.network.kind == "resunet" else None
    with closing(load()) as data, _run_folder(output) as folder:
        before = init.config.training if init else {}
        record |= {"chromaseg": __version__, "modalities": sorted(data.modalities | set(before.get("modalities", ())))}
        record |= {"adapted_on": before["adapted_on"]} if "adapted_on" in before else {}
        inherited = init.config.cleanup if init and recipe.cleanup else {}
        config = ModelConfig(
            labels=data.labels,
            other_labels=data.other_labels,
            network=recipe.network,
            preparation=recipe.preparation,
            colormap=recipe.colormap if colour else None,
            cleanup={n: rule for n in data.labels + data.other_labels if (rule := data.rules.get(n, inherited.get(n)))},
            training=record | dict(facts or {}),
        )
        starting = partial(start.network_for, config, recipe, encoder, init)
        trainer = Trainer(starting(), config, recipe, augment, data, chosen)
        fingerprint = digest([*decisive(recipe, record), config.classes, data.origin, init and init.digest()])
        trainer.fit(folder, {"fingerprint": fingerprint, "revision": begun_with(folder)})
        best = best_path(folder, config.colormap)
        weights = checkpoint.tensors(best) if best.exists() else trainer.network.state_dict()
        if init and recipe.blend:
            weights = _blended(weights, starting().state_dict(), recipe.blend)
        model = Segmenter(config, restored(config, weights), chosen)
        if output:
            if split:
                write_json(folder / SPLIT, split.model_dump())
            write_text(folder / HISTORY, csv_text(trainer.history))
            save_history(trainer.history, folder / "history.png")
            model.save(folder)
            (folder / CHECKPOINT).unlink()
            if not recipe.rank_colormaps:
                shutil.rmtree(folder / BEST, ignore_errors=True)
        return model


def _blended(weights: Mapping[str, Tensor], others: Mapping[str, Tensor], share: float) -> dict[str, Tensor]:
    return {name: w.cpu().lerp(others[name], share) if w.is_floating_point() else w for name, w in weights.items()}


def _check_folder(folder: Path) -> None:
    if (folder / WEIGHTS).exists() and (folder / CONFIG).exists():
        raise InputError(f"{folder}: already holds a finished run; choose another folder")
    if folder.is_dir() and children(folder) and not (folder / CHECKPOINT).exists():
        raise InputError(f"{folder}: is not empty and is not a run to resume; choose another folder")


@contextmanager
def _run_folder(output: PathLike | None) -> Iterator[Path]:
    if output is None:
        with tempfile.TemporaryDirectory(prefix="chromaseg-") as scratch:
            yield Path(scratch)
    else:
        with locked(Path(output)):
            _check_folder(Path(output))
            yield Path(output)
