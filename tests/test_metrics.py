import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

import chromaseg
from chromaseg import InputError, Volume
from tests.support import ORDERS, stored_as


def blobs(seed):
    fields = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 14, 12, 9)), (0, 2, 2, 1))
    return [field > np.quantile(field, 0.7) for field in fields]


spacings = st.tuples(*[st.floats(0.5, 5)] * 3)


@given(st.integers(0, 999), spacings, st.floats(-0.4, 0.4), st.sampled_from(ORDERS))
def test_against_brute_force(seed, spacing, shear, order):
    affine = np.diag([*spacing, 1])
    affine[1, 2] = shear * spacing[2]
    masks = blobs(seed)
    first, second = (Volume(mask.astype(np.uint8), affine) for mask in masks)
    (score,) = chromaseg.score(stored_as(first, order), second).values()
    apart = cdist(*(np.argwhere(m & ~ndimage.binary_erosion(m, border_value=1)) @ affine[:3, :3].T for m in masks))
    pooled = np.r_[apart.min(0), apart.min(1)]
    assert score.dice == pytest.approx(2 * (masks[0] & masks[1]).sum() / (masks[0].sum() + masks[1].sum()))
    assert (score.hausdorff_mm, score.assd_mm) == pytest.approx((pooled.max(), pooled.mean()))
    assert score.surface_dice == pytest.approx((pooled <= 2 + 1e-6).mean())
    assert score.volume_ml == pytest.approx(masks[0].sum() * np.prod(spacing) / 1000)


@given(st.integers(0, 999), spacings)
def test_against_monai(seed, spacing):
    from monai import metrics

    masks = [np.pad(mask, 1) for mask in blobs(seed)]
    (score,) = chromaseg.score(*(Volume(mask, np.diag([*spacing, 1])) for mask in masks)).values()
    tensors, options = (
        [torch.from_numpy(m)[None, None] for m in masks],
        {"include_background": True, "spacing": spacing},
    )
    theirs = [metrics.compute_hausdorff_distance(*tensors, percentile=p, **options) for p in (None, 95)]
    theirs.append(metrics.compute_average_surface_distance(*tensors, symmetric=True, **options))
    assert [score.hausdorff_mm, score.hd95_mm, score.assd_mm] == pytest.approx([float(t) for t in theirs], rel=1e-4)


def test_labels_are_matched_by_name_never_by_number(pair):
    truth = pair[1]
    swapped = replace(truth, array=np.array([0, 4, 2, 3, 1], np.uint8)[truth.array], labels={"Liver": 4, "spleen": 1})
    assert {name: s.dice for name, s in chromaseg.score(swapped, truth).items()} == {"Liver": 1, "spleen": 1}
    bare = replace(swapped, labels={})
    for labels in ((), "liver", "liver=1"):
        with pytest.raises(InputError, match="--pred-label"):
            chromaseg.score(bare, truth, labels)
    assert chromaseg.score(bare, truth, "liver", "liver=4")["liver"].dice == 1
    assert chromaseg.score(truth, truth, "kidneys=left_kidney,right_kidney")["kidneys"].dice == 1
    with pytest.raises(InputError, match="names spleen and the truth liver"):
        chromaseg.score(replace(truth, labels={"spleen": 1}), replace(truth, labels={"liver": 1}))


def test_empty_spurious_and_absent(pair):
    full = replace(pair[1], labels={"liver": 1})
    none = replace(full, array=full.array * 0)
    found = [chromaseg.score(a, b)["liver"] for a, b in ((none, full), (full, none), (none, none))]
    assert [(s.status, s.dice, s.hausdorff_mm) for s in found] == [
        ("empty", 0, None),
        ("spurious", 0, None),
        ("absent", None, None),
    ]


def test_empty_missing_and_unreadable_predictions_count(tmp_path, ct, cli):
    shutil.copy(ct / "labelsTr/phantom_011.nii.gz", tmp_path)
    mask = chromaseg.read(ct / "labelsTr/phantom_012.nii.gz")
    chromaseg.write(replace(mask, array=mask.array * 0), tmp_path / "phantom_012.nii.gz")
    result = json.loads(cli("evaluate", tmp_path, ct, "--label", "liver", "--json").out)
    assert [(row["status"], row["dice"]) for row in result["cases"]] == [("missing", 0), ("ok", 1), ("empty", 0)]
    summary = result["summary"]["liver"]
    assert (summary["cases"], summary["failures"], summary["dice"], summary["hausdorff_mm"]) == (3, 2, 1 / 3, 0)
    assert "2 failed" in cli("evaluate", tmp_path, ct).out
    (tmp_path / "phantom_010.nii.gz").write_text("broken")
    outcome = cli("evaluate", tmp_path, ct / "labelsTr", "--csv")
    assert outcome.code == 1 and "phantom_010.nii.gz" in outcome.err
    assert [row["status"] for row in csv.DictReader(outcome.out.splitlines())][::4] == ["unreadable", "ok", "empty"]


def test_mistakes(cli, ct, mri):
    cli("evaluate", ct / "labelsTr", ct, "--label", "heart").refused("heart", "liver")
    cli("evaluate", ct / "labelsTr", ct, "--label", "6").refused("liver=6")
    cli("evaluate", ct / "labelsTr", mri).refused("no mask named after")
