"""Sparse and partial labels, and scans with none."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import chromaseg
from chromaseg import InputError, Segmenter
from chromaseg.core.labels import parse
from chromaseg.core.unknown import UNKNOWN
from chromaseg.datasets.phantoms import phantom
from chromaseg.datasets.split import Split
from chromaseg.metrics.scores import dice
from chromaseg.model.cleanup import Rule
from chromaseg.training import data, loop, losses
from chromaseg.training.completion import completed
from chromaseg.training.planner import resolve
from chromaseg.training.schedule import stages_of
from tests.support import TINY, cut_short


@pytest.fixture(scope="module")
def pairs():
    return [phantom(seed, "CT", (48, 40, 24)) for seed in range(4)]


def only(mask, names, named):
    """`mask` with only these labels drawn. If `named`, it no longer names the others."""
    kept = {name: mask.labels[name] for name in names}
    array = mask.array * np.isin(mask.array, [value for values in kept.values() for value in values])
    return replace(mask, array=array.astype(np.uint8), labels=kept if named else mask.labels)


def loaded(found, config=None, **settings):
    cases = chromaseg.find(found).cases
    split = Split(train=[case.patient for case in cases])
    recipe = resolve(config or {"preparation": {"size": [64, 64], "pixel_mm": 8}}, **settings)
    return data.load(cases, parse(["liver", "spleen"]), [], split, recipe)


def gradient(masks, **options):
    scores = torch.randn(len(masks), 3, 4, 4, generator=torch.manual_seed(0)).requires_grad_()
    losses.loss(scores, masks, 2, 1.0, **options).backward()
    return scores.grad


def test_unknown_pixels_teach_nothing():
    masks = torch.tensor([0, 1, 2, UNKNOWN], dtype=torch.uint8).expand(2, 1, 4, 4)
    found = gradient(masks, has_unknown=True)
    assert not found[..., 3].any() and found[..., :3].all()


def test_an_undrawn_label_is_not_taught_as_background():
    masks = torch.tensor([0, 0, 1, 1], dtype=torch.uint8).expand(1, 1, 4, 4)
    dense, partial = gradient(masks), gradient(masks, drawn=torch.tensor([[True, False]]))
    assert (dense[:, 2, :, :2] > 0).all()  # Its score is pushed down on the background,
    assert (partial[:, 2, :, :2] < 0).all()  # and now rises with the background's, at the drawn label's cost.


def test_sparse_masks_are_refused_without_the_option_and_teach_only_their_slices_with_it(pairs):
    scan, mask = pairs[0]
    sparse = replace(mask, array=mask.array * (np.arange(24) % 4 == 0).astype(np.uint8))
    with pytest.raises(InputError, match="--sparse"):
        loaded([(scan, sparse)])
    (stored,) = loaded([(scan, sparse)], sparse=True).train.scans
    assert stored.known_slices == np.flatnonzero(sparse.array.any((0, 1))).tolist()
    assert all(UNKNOWN not in stored.classes[number] for number in stored.known_slices)


def test_scribbles_reach_the_batch_as_unknown(pairs):
    scan, mask = pairs[0]
    scribbled = np.where(np.arange(48)[:, None, None] % 3 == 0, mask.array, 9).astype(np.uint8)
    store = loaded([(scan, replace(mask, array=scribbled, ignore=(9,)))]).train
    masks = torch.cat([masks for _, masks in store.whole_slices(store.scans[0], 24)])
    liver, whole = (masks[:, 1] == 1).sum(), (mask.array == 1).sum() * mask.spacing[:2].prod() / 64
    assert masks.unique().tolist() == [0, 1, 2, UNKNOWN] and liver == pytest.approx(whole / 3, rel=0.15)


def test_what_a_dataset_does_not_name_is_undrawn_in_it(pairs, tmp_path):
    for name, (scan, mask) in zip(("liver", "spleen"), pairs, strict=False):
        chromaseg.write(scan, tmp_path / name / "images" / f"{name}_case.nii")
        chromaseg.write(only(mask, [name], named=True), tmp_path / name / "labels" / f"{name}_case.nii")
    assert loaded([tmp_path / "liver", tmp_path / "spleen"]).undrawn == {"liver_case": {2}, "spleen_case": {1}}


def test_labels_missing_from_single_masks_are_listed_or_with_partial_unknown(pairs, caplog):
    found = [pairs[0], (pairs[1][0], only(pairs[1][1], ["liver"], named=False))]
    assert list(loaded(found).undrawn.values()) == [set(), set()]
    assert "spleen is missing from 1 of 2 masks" in caplog.text and "--partial" in caplog.text
    assert list(loaded(found, partial=True).undrawn.values()) == [set(), {2}]


def test_a_model_learns_both_organs_from_masks_that_each_have_one_on_some_slices(pairs):
    drawn = (np.arange(24) % 2 == 0).astype(np.uint8)
    found = []
    for (scan, mask), name in zip(pairs, ["liver", "spleen"] * 2, strict=True):
        one = only(mask, [name], named=False)
        found.append((scan, replace(one, array=one.array * drawn)))
    config = TINY | {"steps": 120, "validation": 0, "cross_entropy": 1, "preparation": {"size": [32, 32]}}
    config |= {"learning_rate": 0.02, "strategy": "none", "completions": 1}
    model = chromaseg.train(found, labels=["liver", "spleen"], sparse=True, partial=True, config=config)
    scan, truth = pairs[0]
    mask = model.predict(scan, trust_header=True)
    for number, name in enumerate(model.labels, 1):  # This patient's spleen was never drawn.
        assert (mask.array[truth.array == truth.labels[name][0]] == number).mean() > 0.6
    assert chromaseg.score(mask, truth)["liver"].dice > 0.7


def test_gaps_are_filled_only_by_a_network_that_matches_what_is_drawn(model):
    (first, truth), (second, other) = (phantom(seed, "CT") for seed in (11, 12))
    drawn = np.arange(24) % 2 == 0
    halves = [(first, only(truth, ["liver"], named=False)), (second, only(other, ["spleen"], named=False))]
    found = [(scan, replace(mask, array=mask.array * drawn.astype(np.uint8))) for scan, mask in halves]
    store = loaded(found, TINY, sparse=True, partial=True).train
    filled = completed(store, model)
    (slices, before), (_, after) = store.read(store.scans[0]), filled.read(filled.scans[0])
    assert (after[before == 1] == 1).all() and not filled.scans[0].undrawn and UNKNOWN not in after
    for number, name in enumerate(model.labels, 1):
        assert dice(after == number, slices.sample(truth.array).numpy() == truth.labels[name][0]) > 0.8
    blind = completed(store, model.changed(cleanup={"spleen": Rule(pieces=1, area_mm2=1e6)}))
    assert np.array_equal(blind.read(blind.scans[0])[1], before) and blind.scans[0].undrawn == {2}


def test_gaps_are_filled_along_one_curve_and_self_training_comes_last_at_a_gentler_rate():
    stages = stages_of(resolve(), 800, 0.375, 2)
    assert [(stage.first, stage.masks, stage.rate.stop, stage.rate.highest) for stage in stages] == [
        (0, "drawn", 500, 3e-3),
        (200, "completed", 500, 3e-3),
        (350, "completed", 500, 3e-3),
        (500, "self-training", 600, 2e-3),
        (600, "self-training", 700, 2e-3),
        (700, "self-training", 800, 2e-3),
    ]


def test_unlabelled_scans_share_each_batch_and_the_run_resumes(tmp_path, ct, model, pairs, monkeypatch):
    arguments = {"init": model, "unlabelled": [pairs[0][0]], "steps": 4}
    arguments["config"] = {"self_training": 0.75, "epoch_steps": 1}
    real, sizes = loop.Trainer.batch, []

    def batch(trainer):
        sizes.append([feed.sampler.batch_size for feed in trainer._feeds])
        return real(trainer)

    monkeypatch.setattr(loop.Trainer, "batch", batch)
    whole = chromaseg.train(ct, **arguments)
    assert sizes == [[8], [4, 4], [4, 4], [4, 4]] and whole.config.training["adapted_on"] == 1
    with cut_short():
        chromaseg.train(ct, tmp_path, **arguments)
    assert chromaseg.train(ct, tmp_path, **arguments).digest() == whole.digest()
    assert "1 scan, model-labelled" in (tmp_path / "README.md").read_text()


def test_a_few_labelled_patients_all_train_and_none_counts_as_unlabelled_too(tmp_path, model, pairs):
    scans = [scan for scan, _ in pairs]
    adapted = chromaseg.adapt(model, scans, tmp_path, source=pairs[:2], labels=["liver=1", "spleen=4"], steps=2)
    assert adapted.config.training["adapted_on"] == 2
    assert "2 scans, of 2 training and 0 validation patients" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("with_source", [False, True])
def test_adapting_opens_no_label_and_says_what_it_saw(tmp_path, ct, run, cli, pair, with_source):
    target = shutil.copytree(ct, tmp_path / "data")
    for label in (target / "labelsTr").iterdir():
        label.write_text("never read")
    source = ["--source", ct] * with_source
    assert "adapted on 3" in cli("adapt", run, target, "-o", tmp_path / "adapted", "--steps", 10, *source).out
    adapted = Segmenter.load(tmp_path / "adapted")
    assert adapted.config.training["adapted_on"] == 3
    assert not torch.equal(adapted.network.head.weight, Segmenter.load(run).network.head.weight)
    assert chromaseg.score(adapted.predict(pair[0]), pair[1])["liver"].dice > 0.75
