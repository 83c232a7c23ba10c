import json

import numpy as np
import pytest

import chromaseg
from chromaseg import InputError, Segmenter
from tests.support import ORDERS, at_world, same_in_world, slice_points, stored_as

CT = "chaos/Train_Sets/CT"


@pytest.fixture(scope="module")
def bundled():
    return Segmenter.load(device="cpu")


@pytest.mark.parametrize(
    ("pred", "truth"), [("", CT), ("/CT/0/Results", f"{CT}/0"), ("/CT/0/Results", f"{CT}/0/Ground")]
)
def test_the_chaos_sample_gets_its_published_scores(real, cli, pred, truth):
    (row,) = json.loads(cli("evaluate", real / f"chaos_sample_prediction{pred}", real / truth, "--json").out)["cases"]
    found = [abs(row[name]) for name in ("dice", "volume_difference_percent", "assd_mm", "hausdorff_mm", "hd95_mm")]
    assert found == pytest.approx([0.978, 0.665, 0.734, 14.0, 3.675], abs=5e-4)


def test_the_chaos_ct_pairs_with_its_masks(real):
    (case,) = chromaseg.find(real / CT).cases
    scan = case.scan()
    liver = scan.array[case.truth(scan).array > 0]
    assert (scan.spacing[2], round(liver.mean()), round(liver.std())) == (2, 141, 34)


@pytest.mark.parametrize(("folder", "cases", "patients"), [("chaos/Train_Sets/MR", 42, 14), ("btcv", 15, 15)])
def test_the_datasets_are_sound(real, folder, cases, patients):
    found = chromaseg.inspect(real / folder)
    assert (len(found["cases"]), found["patients"], found["problems"]) == (cases, patients, [])
    assert all(700 < case["labels"]["liver"]["volume_ml"] < 3500 for case in found["cases"])


@pytest.mark.parametrize("name", ["jpeg_lossless", "jpeg2000", "implicit_vr", "enhanced_philips"])
def test_series_equal_their_reference(real, name):
    assert same_in_world(*(chromaseg.read(real / "files" / name / part) for part in ("series", "reference.nii.gz")))


def test_enhanced_ct(real):
    scan = chromaseg.read(real / "files/enhanced_ct/series")
    assert (scan.shape[2], scan.modality, scan.array.min()) == (2, "CT", -1024)


@pytest.mark.parametrize("name", ["gantry_tilt", "uneven_spacing"])
def test_each_slice_is_at_its_true_place(real, name):
    scan = chromaseg.read(real / "files" / name / "series")
    for path in (real / "files" / name / "series").iterdir():
        points, dataset = slice_points(path)
        assert np.array_equal(at_world(scan, points), dataset.pixel_array.ravel() + float(dataset.RescaleIntercept))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mixed_orientation", "--series"),
        ("not_a_volume", "not a volume"),
        ("time_series", "time series"),
        ("rgb", "colour"),
    ],
)
def test_refusals(real, name, cause):
    with pytest.raises(InputError, match=cause):
        chromaseg.read(real / "files" / name / "series")


def test_seg_and_nrrd_give_one_mask(real):
    scan = chromaseg.read(real / "files/dicom_seg/series")
    seg, nrrd = (
        chromaseg.read_mask(real / f"files/dicom_seg/liver_seg.{kind}", scan).array for kind in ("dcm", "nrrd")
    )
    assert seg.any() and np.array_equal(seg > 0, nrrd > 0)


@pytest.mark.parametrize(
    "name", ["enhanced_ct", "enhanced_philips", "gantry_tilt", "uneven_spacing", "jpeg2000", "dicom_seg"]
)
def test_a_seg_round_trips_on_each_kind_of_series(real, tmp_path, name):
    from dataclasses import replace

    scan = chromaseg.read(real / "files" / name / "series")
    mask = replace(scan, array=(scan.array > scan.array.mean()).astype(np.uint8), labels={"liver": 1})
    chromaseg.write(mask, tmp_path / "seg.dcm")
    back = chromaseg.read_mask(tmp_path / "seg.dcm", scan)
    assert np.array_equal(scan.source.stack.planes(back), scan.source.stack.planes(mask))


def test_the_bundled_model_on_a_ct_that_it_never_saw(real, cli, tmp_path):
    assert cli("predict", real / CT / "0/DICOM_anon", "-o", tmp_path / "mask.nii.gz").code == 0
    assert chromaseg.evaluate(tmp_path / "mask.nii.gz", real / CT).summary["liver"]["dice"] > 0.94


def test_the_bundled_model_stays_in_the_abdomen_in_any_axis_order(real, bundled):
    scan = chromaseg.read(real / "whole_body/ct.nii.gz")
    mask = bundled.predict(scan)
    heights = np.flatnonzero(mask.array.any((0, 1))) * scan.spacing[2]
    assert set(np.unique(mask.array)) == {0, 1, 2, 3, 4} and heights.min() > 130
    assert np.array_equal(bundled.predict(stored_as(scan, ORDERS[43])).array, stored_as(mask, ORDERS[43]).array)


@pytest.mark.parametrize(("number", "axes"), [(4, (1,)), (20, (0, 1)), (8, (0,))])
def test_the_bundled_model_refuses_flipped_scans_that_it_is_sure_of(real, bundled, number, axes):
    scan = chromaseg.read(real / f"btcv/imagesTr/btcv_{number:02}_0000.nii.gz").reoriented()
    with pytest.raises(chromaseg.InputError, match="orientation in its header"):
        bundled.predict(chromaseg.Volume(np.flip(scan.array, axes), scan.affine))


@pytest.mark.parametrize("name", ["gantry_tilt", "uneven_spacing", "enhanced_ct", "enhanced_philips", "jpeg2000"])
def test_the_bundled_model_finds_nothing_in_a_head(real, bundled, name):
    assert not bundled.predict(real / "files" / name / "series").array.any()
