"""Folders as public datasets, other programs and hospitals arrange them."""

import json
import shutil
import subprocess
import sys
from itertools import count

import numpy as np
import pytest

import chromaseg
from chromaseg import InputError, Volume
from chromaseg.datasets import patients
from tests.support import save_nifti, write_series
from tests.test_finding import GRID, SCAN, block


@pytest.fixture
def build(tmp_path):
    """Makes files from words: `s:PATH` a scan, `m:PATH` a mask, `t:PATH` text, `j:FOLDER@ORGAN` a dataset.json,
    `v:PATH@COUNT` a 4D file, `d:FOLDER@PATIENT,NUMBER[,Z]` a DICOM series, and `z:FOLDER` that folder as a zip."""
    offsets = count()

    def scan():
        return SCAN.array + np.int16(next(offsets) + 200)  # No value is negative, so that alone does not mark a scan.

    def make(words):
        for word in words.split():
            kind, name, detail = word[0], *word[2:].partition("@")[::2]
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind in "smv":
                array = np.stack([scan()] * int(detail), -1) if kind == "v" else scan() if kind == "s" else block()
                save_nifti(path.with_name(f"{path.name}.nii.gz"), array, GRID)
            elif kind == "t":
                path.write_text("words")
            elif kind == "j":
                path.mkdir()
                (path / "dataset.json").write_text(json.dumps({"channel_names": {"0": "CT"}, "labels": {detail: 1}}))
            elif kind == "d":
                patient, number, z = (*detail.split(","), 0)[:3]
                volume = Volume(scan()[:, :, :8], GRID + np.eye(4, k=1) * [0, 0, 0, int(z)], "CT")
                file_name = f"IM{number}_{{}}".format
                write_series(path, volume, names=file_name, PatientID=f"id-{patient}", SeriesNumber=int(number))
            else:
                shutil.make_archive(path, "zip", path.parent, path.name)
                shutil.rmtree(path)
        return tmp_path / "data"

    return make


def described(data):
    """A word `CASE[@PATIENT][=LABEL+LABEL]` for each case, and for each problem its message."""
    report = chromaseg.inspect(data)
    words = []
    for case in report["cases"]:
        patient = "" if case["patient"] == case["case"] else f"@{case['patient']}"
        assert all(label["volume_ml"] == 5.12 for label in case["labels"].values())
        words.append(case["case"] + patient + ("=" + "+".join(case["labels"]) if case["labels"] else ""))
    return " ".join(words + report["problems"])


COLLECTIONS = {
    "TotalSegmentator's dataset": (
        "t:TS/meta.csv s:TS/s1/ct m:TS/s1/segmentations/liver m:TS/s1/segmentations/vertebrae_L1 "
        "s:TS/s2/mri m:TS/s2/segmentations/rib_left_1",
        "s1=liver+vertebrae_L1 s2=rib_left_1",
        "TS/meta.csv",
    ),
    "organs written beside the scan": (
        "s:p1/ct m:p1/liver m:p1/rib_left_1 s:p2/ct s:p2/suv s:p3/venous_3mm m:p3/segmentations/liver",
        "p1=liver+rib_left_1 p3=liver p2_ct@p2 p2_suv",
        "",
    ),
    "a mask from predict, and a labelled scan above others": (
        "s:p1/ct m:p1/liver t:p1/liver_overlay.png s:ct m:mask",
        "ct=1 p1_ct",
        "p1/liver.nii.gz p1/liver_overlay.png",
    ),
    "a combined mask beside the organs": (
        "s:BD_1/ct m:BD_1/combined_labels m:BD_1/segmentations/liver",
        "BD_1=liver",
        "BD_1/combined_labels.nii.gz",
    ),
    "KiTS": (
        "s:case_0/imaging m:case_0/segmentation m:case_0/instances/kidney_annotation-1 "
        "s:case_1/imaging m:case_1/aggregated_MAJ_seg m:case_1/aggregated_OR_seg "
        "s:case_2/imaging m:case_3/segmentation",
        "case_0=1 case_1=1 case_2_imaging",
        "case_0/instances/kidney_annotation-1.nii.gz case_1/aggregated_OR_seg.nii.gz case_3/segmentation.nii.gz",
    ),
    "ACDC with its cines": (
        "v:training/patient1/patient1_4d@17 s:training/patient1/patient1_frame01 "
        "m:training/patient1/patient1_frame01_gt s:testing/patient2/patient2_frame01",
        "patient2_frame01 patient1_frame01@patient1=1",
        "training/patient1/patient1_4d.nii.gz",
    ),
    "a download in two wrappers": (
        "j:T9/T9@spleen s:T9/T9/imagesTr/spleen_2 m:T9/T9/labelsTr/spleen_2 s:T9/T9/imagesTs/spleen_1",
        "spleen_2=spleen spleen_1",
        "",
    ),
    "nnU-Net's folder of datasets": (
        "j:A@liver s:A/imagesTr/c_0000 m:A/labelsTr/c j:B@spleen s:B/imagesTr/c_0000 m:B/labelsTr/c",
        "A_c=liver B_c=spleen",
        "",
    ),
    "parts without a dataset.json": (
        "s:imagesTr/a m:labelsTr/a s:imagesTs/b s:imagesVal/c m:labelsVal/c",
        "a=1 b c=1",
        "",
    ),
    "BTCV's RawData": (
        "s:RawData/Training/img/img0001 m:RawData/Training/label/label0001 s:RawData/Testing/img/img0061",
        "img0001=spleen img0061",
        "",
    ),
    "LiTS in parts": (
        "s:pt1/volume-0 s:pt2/volume-11 m:segmentations/segmentation-0 m:segmentations/segmentation-7",
        "pt1_volume-0=1 pt2_volume-11",
        "segmentations/segmentation-7.nii.gz",
    ),
    "sides of a split": (
        "s:images/train/a s:images/train/b s:images/val/c m:labels/train/b m:labels/val/c",
        "train_a train_b=1 val_c=1",
        "",
    ),
    "one mask for a patient's sequences": (
        "s:images/p1/t1 s:images/p1/t2 m:labels/p1 s:images/p2_T1 m:labels/p2_seg s:images/p10_T1",
        "p1_t1@p1=1 p1_t2@p1=1 p2_T1=1 p10_T1",
        "",
    ),
    "a file per organ": (
        "s:images/p1 s:images/p2 m:labels/p1_liver m:labels/p1_spleen m:labels/p2_liver",
        "p1=liver+spleen p2=liver",
        "",
    ),
    "a folder per organ": ("s:images/p1 s:images/p2 m:labels/liver/p1 m:labels/spleen/p2", "p1=liver p2=spleen", ""),
    "a rater's initials": ("s:images/p1 s:images/p2 m:labels/p1_ab m:labels/p2_ab", "p1=1 p2=1", ""),
    "folders named freely": (
        "s:CT/p1 s:CT/p2 m:lung_masks/p1 m:lesion_masks/p1 m:predictions/p2 s:liver_segmentation/p3",
        "CT_p1=lesion+lung CT_p2 liver_segmentation_p3",
        "predictions/p2.nii.gz",
    ),
    "two folders of masks": ("s:images/p1 m:labels/p1 m:masks/p1", "images_p1", "labels/p1.nii.gz masks/p1.nii.gz"),
    "VerSe": ("s:rawdata/sub-v4/sub-v4_ct m:derivatives/sub-v4/sub-v4_seg-vert_msk", "sub-v4_ct@sub-v4=vert", ""),
    "two BIDS datasets": (
        "s:A/sub-1/anat/sub-1_T1w s:B/sub-1/anat/sub-1_T2w",
        "sub-1_T1w@A_sub-1 sub-1_T2w@B_sub-1",
        "",
    ),
    "NIfTI masks of DICOM scans": (
        "d:p1/DICOM@a,1 m:p1/segmentation d:p2@b,1 m:p2/liver_mask d:p3@c,1 m:p3_seg m:mask "
        "d:p4/s1@d,1,70 d:p4/s2@d,2 m:p4/Segmentation-label d:p5/s1@e,1 d:p5/s2@e,2 m:p5/mask",
        "p1=1 p2=liver p3=1 p4_s1@p4 p5_s1@p5 p4_s2@p4=1 p5_s2@p5",
        "mask.nii.gz p5/mask.nii.gz",
    ),
    "several series in each folder of images": (
        "d:images/a@a,1,70 d:images/a@a,2 m:labels/a d:images/c@c,1 d:images/c@c,2",
        "a_series1@a a_series2@a=1 c_series1@c c_series2@c",
        "",
    ),
    "zips of a patient and of a dataset": (
        "d:p1/s@a,1 d:p1/t@a,2 z:p1 j:D@liver s:D/imagesTr/c_0000 m:D/labelsTr/c z:D",
        "D=liver p1_s@p1 p1_t@p1",
        "",
    ),
}


@pytest.mark.parametrize(("files", "cases", "set_aside"), COLLECTIONS.values(), ids=COLLECTIONS)
def test_collections(build, files, cases, set_aside):
    root = build(files)
    dataset = chromaseg.find(root)
    assert described(dataset) == cases
    assert sorted(path.relative_to(root).as_posix() for path in dataset.set_aside) == set_aside.split()


def test_a_zip_has_the_cases_of_its_folder(build):
    files, cases, _ = COLLECTIONS["KiTS"]
    root = build(files)
    assert described(shutil.make_archive(root, "zip", root.parent, root.name)) == cases


def test_datasets_below_one_folder_stay_apart_and_share_their_patients_in_the_split(build):
    root = build(" ".join(f"s:{side}/images/{name} m:{side}/labels/{name}" for side in "AB" for name in ("p1", "p2")))
    cases = chromaseg.find(root).cases
    assert [case.dataset for case in cases] == [str(root / side) for side in "AABB"]
    assert [group.patients for group in patients.groups(cases)] == [("A_p1", "B_p1"), ("A_p2", "B_p2")]


def test_visits_stay_with_their_patient(build):
    root = build(" ".join(f"s:{visit}/ct m:{visit}/seg" for visit in ("p1/2020", "p1/2021", "p2/2020")))
    groups = patients.groups(chromaseg.find(root).cases)
    assert [group.patients for group in groups] == [("p1_2020", "p1_2021"), ("p2_2020",)]


def test_a_mask_that_fits_two_series_needs_a_choice(build):
    root = build("d:images/a@a,1 d:images/a@a,2 m:labels/a d:images/b@b,7 d:images/c@c,3 d:images/c@c,4")
    assert "choose one with --series" in described(root)
    chosen = chromaseg.find(root, series="2")
    assert described(chosen) == "a=1 b" and chosen.notes == ["set aside c: it has only the series 3, 4"]
    assert described(chromaseg.find(root, series="c_series4")) == "c_series4@c"
    assert described(chromaseg.find(root, series="c")) == "c_series3@c c_series4@c"
    with pytest.raises(InputError, match="has no series 'T2', only 1, 2, 7, 3, 4"):
        chromaseg.find(root, series="T2")


@pytest.mark.parametrize(
    "table",
    [
        "color\tindex\tname\n#000000\t0\tnone\n#00ff00\t2\tspleen\n#ff0000\t1\tliver\n",
        "\ufeffName;Index\r\nliver;1.0\r\nspleen;2\r\n",
    ],
)
def test_bids_names_a_masks_values_in_a_table(build, table):
    root = build("s:sub-1/anat/sub-1_T2w m:derivatives/drawn/sub-1/anat/sub-1_T2w_dseg d:sourcedata/sub-1@a,1")
    (root / "derivatives/drawn/dseg.tsv").write_text(table)
    (case,) = chromaseg.find(root, series="MR").cases
    assert list(case.names.items()) == [("liver", [1]), ("spleen", [2])]
    (root / "derivatives/drawn/dseg.tsv").write_text("index\tname\n1\tliver\n1\tspleen\n")
    with pytest.raises(InputError, match=r"dseg\.tsv: line 3 gives the value 1 a second name"):
        chromaseg.find(root)


@pytest.mark.parametrize(
    "predicted",
    [
        "m:../out/sub-1/anat/sub-1_T1w_dseg m:../out/sub-1/anat/sub-1_T2w_dseg",
        "m:../out/sub-1_T1w m:../out/sub-1_T2w_pred",
    ],
)
def test_predictions_may_be_filed_as_their_scans_are(build, predicted):
    truth = build(f"s:sub-1/anat/sub-1_T1w s:sub-1/anat/sub-1_T2w m:derivatives/sub-1/anat/sub-1_dseg {predicted}")
    assert [row["dice"] for row in chromaseg.evaluate(truth / "../out", truth).cases] == [1, 1]


def test_only_the_plan_needs_torch(build):
    root = build("s:images/a m:labels/a")
    program = "import sys, chromaseg.cli; chromaseg.inspect(sys.argv[1]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, root], check=True)


def test_the_plan_is_the_one_that_train_would_store(ct, cli):
    from chromaseg.training.plan import plan_for
    from chromaseg.training.request import Request

    request = Request.of(None, {"preset": "quick"}, labels=["liver"])
    expected = plan_for(request, chromaseg.find(ct).cases, None)
    plan = json.loads(cli("inspect", ct, "--plan", "--preset", "quick", "--label", "liver", "--json").out)["plan"]
    assert plan["recipe"] == expected.recipe.model_dump(mode="json") and plan["reasons"] == expected.reasons != {}
    assert (plan["labels"], plan["split"]) == (["liver"], expected.split.model_dump())
    assert expected.choices()[0] in cli("inspect", ct, "--plan", "--preset", "quick", "--label", "liver").out
    cli("inspect", ct, "--preset", "quick").refused("--plan")


def test_there_is_no_plan_without_labels(build, cli):
    outcome = cli("inspect", build("s:a"), "--plan")
    assert (
        outcome.code == 1 and "1 scan of" in outcome.out and "no plan can be made: no scan has a label" in outcome.out
    )


def test_the_headers_decide_what_a_lone_dicom_anon_holds(tmp_path):
    for kind in ("CT", "MR"):
        write_series(tmp_path / f"{kind}7/DICOM_anon", Volume(SCAN.array, GRID, kind))
        (case,) = chromaseg.find(tmp_path / f"{kind}7").cases
        assert case.scan().modality == kind


def test_a_scan_that_two_datasets_label_keeps_both_masks(build):
    root = build("s:ct m:liver m:spleen")
    for organ in ("liver", "spleen"):
        (root / f"{organ}.csv").write_text(f"image,label\nct.nii.gz,{organ}.nii.gz\n")
    cases = chromaseg.find([root / "ct.nii.gz", root / "liver.csv", root / "spleen.csv", root / "liver.csv"]).cases
    assert [case.label.name for case in cases] == ["liver.nii.gz", "spleen.nii.gz"]
    assert len(patients.groups(cases, doubt=False)) == 1


def test_accents_match_however_they_are_stored(build):
    joined, apart = "Z\u00fcrich", "Zu\u0308rich"
    root = build(f"s:images/{joined} m:labels/{apart}")
    (root / "m.csv").write_text(f"image,label\nimages/{apart}.nii.gz,labels/{joined}.nii.gz\n", encoding="utf-8")
    assert all(chromaseg.find(path).cases[0].label.exists() for path in (root, root / "m.csv"))


def test_scans_kept_in_or_below_a_predict_folder_are_found(build):
    root = build("s:p1 s:masks/later/p2 m:masks/p1_copy")
    (root / "masks/.records").mkdir()
    assert [case.name for case in chromaseg.find(root / "masks").cases] == ["later_p2"]
    assert list(chromaseg.find(root / "masks").set_aside) == [root / "masks/p1_copy.nii.gz"]
    assert [case.name for case in chromaseg.find(root).cases] == ["masks_later_p2", "p1"]


def test_the_folder_of_labels_may_be_that_of_the_images_or_lie_in_it(build):
    root = build("s:a s:b m:drawn/a m:drawn/b s:same/c m:same/c_seg")
    assert described(chromaseg.find(root / "same", label_dir=root / "same")) == "c=1"
    shutil.rmtree(root / "same")
    assert described(chromaseg.find(root, label_dir=root / "drawn")) == "a=1 b=1"


def test_a_loop_of_links_is_followed_once(build):
    root = build("s:site/p1/ct m:site/p1/seg s:site/p2")
    (root / "site/back").symlink_to(root / "site")
    assert described(root) == "p1=1 site_p2"
