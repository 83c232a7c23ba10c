"""Every file is used or set aside, and masks pair with their scans as their makers meant."""

import json
import shutil
from dataclasses import replace
from itertools import count

import nibabel
import numpy as np
import pytest

import chromaseg
from chromaseg import InputError, Volume
from chromaseg.core.sparse import sparse_axis
from chromaseg.datasets import patients
from tests.support import save_nifti, write_series

GRID = np.diag([-2.0, -2.0, 5.0, 1.0])
SCAN = Volume(np.random.default_rng(0).integers(-200, 200, (16, 14, 8), np.int16), GRID, "CT")


def block(value=1):
    array = np.zeros(SCAN.shape, np.uint8)
    array[4:12, 4:12, 2:6] = value
    return array


@pytest.fixture
def put(tmp_path):
    """Saves a different scan for each name in `scans`, and one block for each in `masks`."""
    offsets = count()

    def save(scans="", masks="", description=None):
        for name in scans.split():
            save_nifti(tmp_path / f"{name}.nii.gz", SCAN.array + next(offsets), GRID)
        for name in masks.split():
            save_nifti(tmp_path / f"{name}.nii.gz", block(), GRID)
        if description:
            (tmp_path / "dataset.json").write_text(json.dumps(description))
        return tmp_path

    return save


def masks_of(data, **options):
    return {c.name: c.label and c.label.name.split(".")[0] for c in chromaseg.find(data, **options).cases}


def set_aside(root):
    found = chromaseg.find(root)
    names = {path.relative_to(root).as_posix() for path in found.set_aside}
    assert all(name in " ".join(found.notes) for name in names)
    return names


def test_numbered_scans_and_further_parts_keep_their_names(put):
    scans = "imagesTr/am_0001 imagesTs/am_0000 imagesTs/am_0012 imagesVa/am_0008"
    root = put(scans, "labelsTr/am_0001 labelsVa/am_0008", {"modality": {"0": "CT"}, "labels": {"1": "liver"}})
    assert masks_of(root) == {"am_0001": "am_0001", "am_0000": None, "am_0012": None, "am_0008": "am_0008"}
    assert set_aside(root) == set()


A, B = (f"imagesTr/{name}.nii.gz" for name in "ab")
A_MASK, B_MASK = (f"./labelsTr/{name}.nii.gz" for name in "ab")


@pytest.mark.parametrize(
    ("lists", "names"),
    [
        ({"training": [{"image": f"./{A}", "label": B_MASK}, {"image": B, "label": A_MASK}]}, "ab"),
        ({"dataset": {"x": {"images": [A], "label": B_MASK}, "y": {"images": [B], "label": A_MASK}}}, "xy"),
    ],
)
def test_file_lists_outweigh_equal_names(put, lists, names):
    root = put("imagesTr/a imagesTr/b", "labelsTr/a labelsTr/b", {"labels": {"liver": 1}, **lists})
    assert masks_of(root) == dict(zip(names, "ba", strict=True))


def test_file_lists_may_point_anywhere_and_may_leave_out_the_channel(put):
    listed = [{"image": "./imagesTr/a.nii.gz", "label": "./labelsTr/a.nii.gz"}]
    listed += [{"image": "raw/scan7.nii.gz", "label": "drawn/q.nii.gz"}, {"image": "raw/gone.nii.gz"}]
    root = put("imagesTr/a_0000 raw/scan7", "labelsTr/a drawn/q", {"modality": {"0": "CT"}, "training": listed})
    assert masks_of(root) == {"a": "a", "scan7": "q"}
    (note,) = chromaseg.find(root).notes
    assert "1 scan that cannot be found" in note and "gone" in note


def test_labels_follow_their_values_and_ignore_is_no_label(put):
    root = put("imagesTr/a_0000", "labelsTr/a", {"labels": {"aorta": 2, "background": 0, "ignore": 3, "spleen": 1}})
    (root / "m.csv").write_text("image,label\nimagesTr/a_0000.nii.gz,labelsTr/a.nii.gz\n")
    assert list(chromaseg.find(root).cases[0].names) == ["spleen", "aorta"]
    for found in (root, root / "m.csv", chromaseg.find(root / "imagesTr", label_dir=root / "labelsTr")):
        (case,) = chromaseg.find(found).cases
        assert case.truth(case.grid()).ignore == (3,)


def test_datasets_given_together_keep_their_own_names(put):
    root = put("A/imagesTr/c_0000 B/imagesTr/c_0000", "A/labelsTr/c B/labelsTr/c")
    for name, organ in (("A", "liver"), ("B", "spleen")):
        (root / name / "dataset.json").write_text(json.dumps({"labels": {organ: 1}}))
    cases = chromaseg.find([root / "A", root / "B"]).cases
    assert [(c.dataset, c.names) for c in cases] == [
        (str(root / "A"), {"liver": [1]}),
        (str(root / "B"), {"spleen": [1]}),
    ]


def test_whatever_a_layout_does_not_use_is_listed(put):
    root = put("images/a extra/b c", "labels/a")
    (root / "images/old.mnc").write_bytes(b"x")
    (root / "README.md").write_text("words")
    (root / "moved").symlink_to(root / "nowhere")
    assert set_aside(root) == {"extra/b.nii.gz", "c.nii.gz", "images/old.mnc", "README.md", "moved"}
    assert chromaseg.inspect(root)["set_aside"][str(root / "moved")] == "a link to nothing"


def test_other_formats_and_broken_links_among_loose_scans(put):
    root = put("p1")
    nibabel.Nifti1Pair(SCAN.array, GRID).to_filename(root / "p2.img")
    nibabel.MGHImage(SCAN.array, GRID).to_filename(root / "p3.mgz")
    (root / "p4.nii.gz").symlink_to(root / "nowhere")
    assert list(masks_of(root)) == ["p1", "p2", "p3"] and set_aside(root) == {"p4.nii.gz"}
    zipped = shutil.make_archive(root / "all", "zip", root, "p1.nii.gz")
    assert list(masks_of(zipped)) == ["p1"] and list(masks_of(root / "p2.img")) == ["p2"]


def test_btcv_test_scans_are_found(put):
    root = put("Training/img/img0001 Testing/img/img0061", "Training/label/label0001")
    assert masks_of(root) == {"img0001": "label0001", "img0061": None}


def test_a_file_of_a_few_volumes_is_as_many_cases(tmp_path):
    save_nifti(tmp_path / "dixon.nii", np.stack([SCAN.array, SCAN.array + 5], -1), GRID)
    save_nifti(tmp_path / "movie.nii", np.stack([SCAN.array] * 40, -1), GRID)
    cases = chromaseg.find(tmp_path).cases
    assert [(c.name, c.patient) for c in cases] == [
        ("dixon_vol1", "dixon"),
        ("dixon_vol2", "dixon"),
        ("movie", "movie"),
    ]
    assert np.array_equal(cases[1].scan().array, SCAN.array + 5)


@pytest.mark.parametrize(
    ("scans", "masks", "expected", "patient_count"),
    [
        ("x y", "x_gt", {"x": "x_gt", "y": None}, 2),
        ("volume-1 volume-10", "segmentation-1", {"volume-1": "segmentation-1", "volume-10": None}, 2),
        ("img1 GT_002", "label1", {"GT_002": None, "img1": "label1"}, 2),
        ("p1/p1_frame01 p1/p1_frame09", "p1/p1_frame09_gt", {"p1_frame01": None, "p1_frame09": "p1_frame09_gt"}, 1),
        ("c1/c1_t1ce c1/c1_flair", "c1/c1_seg", {"c1_flair": "c1_seg", "c1_t1ce": "c1_seg"}, 1),
        ("p1_pre p1_post", "p1_seg", {"p1_post": None, "p1_pre": None}, 2),
        ("one/images/a two/images/a", "two/labels/a", {"one_images_a": None, "two_a": "a"}, 2),
        ("x", "x_pred_mask bob_mask x_2_mask", {"x": None}, 1),
        ("x", "x_mask x_seg", {"x": None}, 1),
        ("x", "x_mask x_gt", {"x": "x_gt"}, 1),
    ],
)  # fmt: skip
def test_masks_beside_their_scans(put, scans, masks, expected, patient_count):
    root = put(scans, masks)
    assert masks_of(root) == expected
    assert len({case.patient for case in chromaseg.find(root).cases}) == patient_count
    assert len(set_aside(root)) == len(masks.split()) - len(set(expected.values()) - {None})


def test_a_mask_per_organ_beside_the_scan(put):
    root = put("x", "x_liver_mask")
    save_nifti(root / "x_left_kidney_mask.nii.gz", np.roll(block(255), 2, axis=2), GRID)
    (case,) = chromaseg.inspect(root)["cases"]
    assert {name: label["volume_ml"] for name, label in case["labels"].items()} == {"left_kidney": 5.12, "liver": 5.12}


def test_bids(put):
    scans = "sub-01/anat/sub-01_T1w sub-01/anat/sub-01_T2w sub-02/anat/sub-02_T2w"
    masks = "derivatives/labels/sub-01/anat/sub-01_T2w_label-liver_mask derivatives/labels/sub-02/anat/sub-02_dseg"
    root = put(f"{scans} derivatives/prep/sub-01/anat/sub-01_desc-preproc_T2w", masks)
    cases = chromaseg.find(root).cases
    assert [(c.patient, bool(c.label)) for c in cases] == [("sub-01", False), ("sub-01", True), ("sub-02", True)]
    assert list(cases[1].truth(cases[1].grid()).labels) == ["liver"]
    assert len(chromaseg.find(root, series="T2w").cases) == 2 and len(set_aside(root)) == 1


def test_raw_acdc(real):
    cases = patients.identify(chromaseg.find(real / "acdc_raw").cases)
    assert [case.patient for case in cases] == ["patient002"] * 2 + ["patient004"] * 2
    assert all(case.label.name == case.image.name.replace(".nii", "_gt.nii") for case in cases)


@pytest.fixture
def export(tmp_path):
    """Two patients' DICOM folders: `a` has a CT and an MRI, and `b` only an MRI."""
    for name, number, kind in (("a", 1, "CT"), ("a", 2, "MR"), ("b", 1, "MR")):
        scan = replace(SCAN, array=SCAN.array + number, modality=kind)
        write_series(tmp_path / "images" / name / str(number), scan, SeriesNumber=number, PatientID=f"id-{name}")
        save_nifti(tmp_path / "labels" / f"{name}.nii", block(), GRID)
    return tmp_path


def test_a_modality_chooses_series_in_any_dicom_folder_or_zip(export):
    zipped = shutil.make_archive(export / "z", "zip", export / "images")
    for data in (export, export / "images", zipped):
        for word, kinds in (("CT", ["CT"]), ("mri", ["MR", "MR"]), (["CT", "MR"], ["CT", "MR", "MR"])):
            cases = chromaseg.find(data, series=word).cases
            assert [case.scan().modality for case in cases] == kinds
            assert len({case.name for case in cases}) == len(kinds)
    with pytest.raises(InputError, match="has no series 'CT'"):
        chromaseg.find(export / "images/b", series="CT")


def test_a_manifest_lists_two_series_of_one_folder(export):
    (export / "m.csv").write_text("image,series\nimages/a,1\nimages/a,2\n")
    cases = chromaseg.find(export / "m.csv").cases
    assert [(c.name, c.patient, c.scan().modality) for c in cases] == [
        ("a_series1", "a", "CT"),
        ("a_series2", "a", "MR"),
    ]


@pytest.mark.parametrize("name", ["drawn.dcm", "drawn.rtstruct.dcm"])
def test_a_segmentation_in_a_dicom_export_labels_its_series(export, name):
    scan = chromaseg.read(export / "images/a/2")
    chromaseg.write(Volume(block(), GRID, labels={"liver": 1}).aligned_to(scan), export / "images/a" / name)
    found = chromaseg.find(export / "images")
    assert [bool(case.label) for case in found.cases] == [False, False, True] and found.notes == []
    assert chromaseg.inspect(found)["cases"][2]["labels"]["liver"]["volume_ml"] == 5.12
    (export / "labels/a.nii").unlink()
    shutil.move(export / "images/a" / name, export / "labels" / name.replace("drawn", "a"))
    assert chromaseg.inspect(chromaseg.find(export, "MR"))["cases"][0]["labels"]["liver"]["volume_ml"] == 5.12


def test_inspect_lists_missing_labels_and_sparse_masks(put, cli):
    root = put(
        "imagesTr/a_0000 imagesTr/b_0000 imagesTr/c_0000", "", {"labels": {"liver": 1, "spleen": 2, "ignore": 3}}
    )
    whole, gapped, marked = block(), block(), block()
    whole[0, 0, 3], gapped[:, :, 1::2], marked[:, :, 1::2] = 2, 0, 3
    for name, array in zip("abc", (whole, gapped, marked), strict=True):
        save_nifti(root / f"labelsTr/{name}.nii.gz", array, GRID)
    cases = chromaseg.inspect(root)["cases"]
    assert [case["missing_labels"] for case in cases] == [[], ["spleen"], ["spleen"]]
    assert [case["sparse"] for case in cases] == [None, {"axis": 2, "drawn": 2, "slices": 8}, None]
    assert [case["ignored_percent"] for case in cases] == [0, 0, 50] and list(cases[2]["labels"]) == ["liver"]
    shown = cli("inspect", root).out
    assert all(words in shown for words in ("b, c: its mask lacks spleen", "b: its mask looks sparse", "--sparse"))


def ball(centre, radius):
    return radius > np.linalg.norm(np.indices((40, 40, 40)).T - centre, axis=-1).T


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("kept", [slice(1, None, 2), slice(0, None, 7), [12, 20, 21, 25, 30], [20]])
def test_drawn_slices_with_gaps_look_sparse(axis, kept):
    drawn = np.zeros((40, 40, 40), bool)
    drawn[kept] = ball((20, 20, 20), 15)[kept]
    assert sparse_axis(np.moveaxis(drawn, 0, axis)) == axis


def test_labels_in_pieces_do_not_look_sparse():
    vertebrae = ball((20, 20, 20), 19) & (np.arange(40) % 4 > 0)
    lesions = np.zeros((40, 40, 40), bool)
    for number in range(6):
        lesions[6 * number : 6 * number + 5, 10:15, 3 + 4 * number] = True
    stray = ball((20, 20, 12), 10)
    stray[15:25, 15:25, 30] = True
    for mask in (vertebrae, lesions, stray, np.zeros((4, 4, 4))):
        assert sparse_axis(mask, (2, 2, 5)) is None


def test_no_real_mask_looks_sparse(real):
    tumours = chromaseg.find(real / "lits/imagesTr", label_dir=real / "lits/tumours")
    masks = [case.truth(None) for case in chromaseg.find([tumours, real / "heart/lge"]).cases]
    assert masks and all(sparse_axis(mask.array, mask.spacing) is None for mask in masks)
