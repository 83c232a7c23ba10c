"""A picture of what training feeds the network."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import torch
from torch import Tensor, nn

from chromaseg import datasets
from chromaseg._support.errors import InputError
from chromaseg._support.files import PathLike, write_bytes
from chromaseg._support.progress import log
from chromaseg.augment import strategy as strategies
from chromaseg.core.labels import Label, parse
from chromaseg.core.unknown import UNKNOWN
from chromaseg.datasets import Case
from chromaseg.report.overlay import encoded
from chromaseg.report.sheet import Tile, colormap_sheet, contact_sheet
from chromaseg.training import planner
from chromaseg.training.data import training_slices
from chromaseg.training.feed import Feed, batch_of
from chromaseg.training.masks import numbered_mask, on_slices
from chromaseg.training.plan import make_plan
from chromaseg.training.recipe import Recipe
from chromaseg.training.request import Config, Request
from chromaseg.training.sampling import Sampler
from chromaseg.training.store import SliceStore, StoredScan, Window

ALL_MAPS = "maps"
"""In place of a strategy: each of the colormaps once."""
_DRAWS, _COLUMNS = 15, 4
"""With the original, four rows of four."""
_MOST_SCANS = 3
"""Enough to show how patients differ, and quick to read."""
_MIDDLE = 0.5


def preview(
    data: datasets.Data,
    output: PathLike,
    strategy: PathLike | nn.Module | None = None,
    *,
    labels: Iterable[str] | str = (),
    preset: str | None = None,
    config: Config = None,
    sparse: bool = False,
    position: float | None = None,
    seed: int | None = None,
    style_weights: PathLike | None = None,
) -> None:
    """Write a PNG with a prepared slice, and 15 inputs that `train` would give the network, with their labels outlined.

    The run is planned as `train` plans it, and its batches are drawn from the first three training scans.

    Args:
        data: as for `train`. Without masks nothing is planned, and the first scan is shown as the preset prepares it.
        output: the file to write. An earlier one is replaced.
        strategy: as for `train`; or "maps" for one slice through each colormap, by default on the `paper` preset.
        labels, preset, config, sparse, seed, style_weights: as for `train`.
        position: draw from one slice of the first scan alone. 0 is the slice nearest the feet, and 1 the head.
    """
    output, cases = Path(output), datasets.find(data).cases
    _check_output(output, cases)
    if position is not None and not 0 <= position <= 1:
        raise InputError(f"position = {position}: must be from 0 to 1")
    options = {"strategy": strategy, "preset": preset, "seed": seed, "style_weights": style_weights}
    options |= {"sparse": sparse or None, "encoder": ""}  # No network is built, so no encoder is fetched.
    if strategy == ALL_MAPS:
        options |= {"strategy": "cmap", "preset": preset or (None if config else "paper")}
    request = Request.of(config, options, labels=[labels] if isinstance(labels, str) else list(labels))
    if strategy == ALL_MAPS:
        images = training_slices(cases[0].scan(), planner.recipe_without_data(request)).images
        sheet = colormap_sheet(images[_slice_at(position, len(images))].float())
    else:
        sheet = contact_sheet(_tiles(request, cases, position), _COLUMNS)
    write_bytes(output, encoded(sheet))


def _check_output(output: Path, cases: Sequence[Case]) -> None:
    among_masks = any(case.label and output.resolve().is_relative_to(case.label.resolve()) for case in cases)
    if output.suffix.lower() != ".png" or among_masks:
        raise InputError(f"{output}: the sheet needs a name that ends in .png, outside any folder of masks")


def _slice_at(position: float | None, slice_count: int) -> int:
    return round((_MIDDLE if position is None else position) * (slice_count - 1))


def _tiles(request: Request, cases: Sequence[Case], position: float | None) -> list[Tile]:
    """The original slice, and then the draws."""
    recipe, cases, wanted, others = _planned(request, cases)
    style_weights = request.settings.get("style_weights")
    augment = strategies.build(recipe.augmentation, style_weights, given=request.module, seed=recipe.seed)
    with closing(SliceStore()) as store:
        for case in cases[: _MOST_SCANS if position is None else 1]:
            scan = case.scan()
            slices = training_slices(scan, recipe)
            if case.label:
                masks = on_slices(numbered_mask(case, scan, wanted, others, recipe.sparse).array, slices)
            else:
                masks = torch.zeros(slices.images.shape, dtype=torch.uint8)
            store.add(slices, masks)
        first = store.scans[0]
        number = _slice_at(position, first.shape[0])
        original = store.cut(Window(first, number, 0, 0, (first.shape[1], first.shape[2])))
        if position is not None:
            store.scans = [_one_slice_of(first, number)]
        sampler = Sampler(store, recipe, recipe.batch_size, len(wanted), len(wanted) + len(others))
        return [_tile(*original, "original"), *_draws(Feed(sampler, augment, recipe.as_scanned), recipe.seed)]


def _planned(request: Request, cases: Sequence[Case]) -> tuple[Recipe, Sequence[Case], list[Label], list[str]]:
    """The recipe, the cases that it trains on, the labels that are wanted, and those that are learnt alongside."""
    labelled = [case for case in cases if case.label]
    if not labelled:
        log.info("there are no masks, so nothing is planned, and steps that work on organs do nothing")
        return planner.recipe_without_data(request), cases[:1], [], []
    plan = make_plan(request, labelled, data=[])
    training = [case for case in labelled if case.patient in plan.split.train]
    return plan.recipe, training, list(parse(plan.labels)), plan.other_labels


def _one_slice_of(scan: StoredScan, number: int) -> StoredScan:
    """`scan` as if only the slice `number` had anything to teach, so that a sampler draws no other."""
    classes = [{UNKNOWN} for _ in scan.classes]
    classes[number] = scan.classes[number] | {0}
    points = {label: voxels[voxels[:, 0] == number] for label, voxels in scan.points.items()}
    return replace(scan, classes=classes, points={label: voxels for label, voxels in points.items() if len(voxels)})


def _draws(feed: Feed, seed: int) -> list[Tile]:
    """The examples of a run's first steps."""
    tiles: list[Tile] = []
    for step in count():
        batch = batch_of([feed], seed, step, torch.device("cpu"))
        tiles += map(_tile, batch.images, batch.masks)
        if len(tiles) >= _DRAWS:
            break
    return tiles[:_DRAWS]


def _tile(image: Tensor, mask: Tensor, title: str = "") -> Tile:
    """The middle one of an example's slices. Each slice is one channel of `image`, or three after a colormap."""
    middle = len(mask) // 2
    return Tile(image.unflatten(0, (len(mask), -1))[middle], mask[middle], title)
