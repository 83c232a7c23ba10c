"""A `predict` folder is a record: it loses no work, and follows what the user does to it."""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest

import chromaseg
from chromaseg import InputError, Segmenter, Volume
from tests.cohorts import erase_part, patient, rows, save_scan, table, voxels
from tests.support import save_nifti, write_series

STORED = Path(__file__).parent / "stored/v1"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def assessed(monkeypatch):
    """Grows by one for each scan that a model is run on."""
    calls, assess = [], Segmenter.assess
    monkeypatch.setattr(Segmenter, "assess", lambda *given, **named: calls.append(1) or assess(*given, **named))
    return calls


@pytest.fixture
def other_model(model):
    """Its masks differ a little from `model`'s."""
    return model.changed(preparation=model.config.preparation.model_dump() | {"size": [64, 64]})


@pytest.fixture(scope="module")
def project(tmp_path_factory, model):
    """It is moved once it is made, so that its copies cannot fall back on its scans."""
    folder = tmp_path_factory.mktemp("cohort") / "made"
    for seed, name in enumerate("abc", 30):
        save_scan(folder / f"scans/{name}.nii.gz", seed)
    chromaseg.predict(folder / "scans", folder / "masks", model)
    return folder.rename(folder.with_name("moved"))


@pytest.fixture
def out(tmp_path, project):
    """The folder `masks`, with the cases a, b and c from `scans`."""
    return shutil.copytree(project, tmp_path, dirs_exist_ok=True) / "masks"


def test_another_patient_of_the_same_name_gets_a_name_of_their_own(tmp_path, model, assessed):
    first, second = save_scan(tmp_path / "p1/ct.nii.gz", 30), save_scan(tmp_path / "p2/CT.nii.gz", 31)
    chromaseg.predict(first, "masks", model)
    before = Path("masks/ct.nii.gz").read_bytes()
    assert [result.name for result in chromaseg.predict(second, "masks", model)] == ["CT_2"]
    assert Path("masks/ct.nii.gz").read_bytes() == before
    assert {result.name for result in chromaseg.predict([second, first], "masks", model)} == {"ct", "CT_2"}
    found = {(row["case"], row["patient"], row["source"]) for row in table(Path("masks"))}
    assert found == {("ct", "ct", str(first)), ("CT_2", "CT_2", str(second))} and len(assessed) == 2
    # Masks are paired with scans by content, though these names would pair them the wrong way round.
    measured = chromaseg.measure(second, "masks", "liver")
    assert measured[0].volume_ml == pytest.approx(float(rows(Path("masks"))["CT_2"]["liver_ml"]), rel=1e-5)


def test_namesake_patient_folders_from_two_places_are_two_patients(model):
    for seed, path in enumerate(["A/p1/ct", "A/p1/mr", "B/p1/ct", "B/p1/mr"], 30):
        save_scan(Path(f"{path}.nii"), seed)
    for site in "AB":
        chromaseg.predict(site, "masks", model)
    found = {name: row["patient"] for name, row in rows(Path("masks")).items()}
    assert found == {"p1_ct": "p1", "p1_mr": "p1", "p1_ct_2": "p1_2", "p1_mr_2": "p1_2"}


def test_a_case_keeps_its_name_and_patient_as_the_cohort_grows(tmp_path, model, assessed):
    for seed, name in ((30, "p1"), (31, "p2")):
        write_series(tmp_path / "g" / name / "ST1", patient(seed)[0], PatientID=f"id{seed}")
    chromaseg.predict("g", "masks", model)
    write_series(tmp_path / "g/p1/ST2", patient(32)[0], PatientID="id30")
    chromaseg.predict("g", "masks", model)
    chromaseg.predict(write_series(tmp_path / "later", patient(33)[0], PatientID="id31"), "masks", model)
    found = {(row["case"], row["patient"], row["study"]) for row in table(Path("masks"))}
    expected = [("p1", "p1", 1), ("p1_ST2", "p1", 2), ("p2", "p2", 1), ("later", "p2", 2)]
    assert found == {(case, who, f"{who}_study{number}") for case, who, number in expected} and len(assessed) == 4


def test_a_scan_that_is_renamed_swapped_or_unpacked_is_the_same_case(out, model, assessed):
    before = {name: row["liver_ml"] for name, row in rows(out).items()}
    Path("scans/a.nii.gz").rename("scans/z.nii.gz")
    Path("scans/b.nii.gz").rename("scans/a.nii.gz")
    Path("scans/c.nii").write_bytes(gzip.decompress(Path("scans/c.nii.gz").read_bytes()))
    Path("scans/c.nii.gz").unlink()
    chromaseg.predict("scans", out, model)
    assert {name: row["liver_ml"] for name, row in rows(out).items()} == before and not assessed
    assert [Path(rows(out)[name]["source"]).name for name in "abc"] == ["z.nii.gz", "a.nii.gz", "c.nii"]


def test_another_scan_at_the_same_path_loses_no_mask(out, model):
    left_ml, earlier = erase_part(out / "a.nii.gz"), (out / "b.nii.gz").read_bytes()
    save_scan(Path("scans/a.nii.gz"), 40), save_scan(Path("scans/b.nii.gz"), 41)
    chromaseg.predict("scans", out, model)
    assert set(rows(out)) == {"a", "a_2", "b", "c"}
    assert float(rows(out)["a"]["liver_ml"]) == pytest.approx(left_ml, 1e-4)
    assert (out / "replaced/1/b.nii.gz").read_bytes() == earlier != (out / "b.nii.gz").read_bytes()


@pytest.mark.parametrize("given", ["scans", "scans/b.nii.gz", "masks"])
def test_the_table_and_pictures_follow_an_edit(out, model, given):
    picture, slices = (out / "overlays/a.png").read_bytes(), set((out / "review/cases").iterdir())
    left_ml = erase_part(out / "a.nii.gz")
    edited = (out / "a.nii.gz").read_bytes()
    save_nifti(out / "c.nii.gz", voxels(out / "c.nii.gz").astype(np.int16), patient(32)[0].affine)  # No edit.
    assert not any(result.error for result in chromaseg.predict(given, out, model, uncertainty=True))
    assert float(rows(out)["a"]["liver_ml"]) == pytest.approx(left_ml, 1e-4)
    assert [rows(out)[name]["edited"] for name in "abc"] == ["yes", "", ""]
    assert (out / "a.nii.gz").read_bytes() == edited and (out / "overlays/a.png").read_bytes() != picture
    assert len(set((out / "review/cases").iterdir()) ^ slices) == 2
    assert (out / "uncertainty/a.nii.gz").exists() == (given != "scans/b.nii.gz")


def test_another_model_replaces_only_what_nobody_has_worked_on(out, model, other_model):
    erase_part(out / "a.nii.gz")
    (out / "review.csv").write_text("case,verdict\nb,accept\nc,reject\n")
    before = {name: (out / f"{name}.nii.gz").read_bytes() for name in "abc"}
    chromaseg.predict("scans", out, other_model)
    assert [(out / f"{name}.nii.gz").read_bytes() == before[name] for name in "abc"] == [True, True, False]
    assert (out / "replaced/1/c.nii.gz").read_bytes() == before["c"]
    found = rows(out)
    assert found["a"]["model"] == found["b"]["model"] != found["c"]["model"]
    assert [found[name]["verdict"] for name in "abc"] == ["", "accept", ""] and "earlier mask" in found["c"]["notes"]
    chromaseg.predict("scans", out, other_model, overwrite=True)
    assert (out / "replaced/1/a.nii.gz").read_bytes() == before["a"]
    assert not any(row["edited"] or row["verdict"] for row in table(out))


def test_another_format_keeps_the_rows_and_carries_edits_both_ways(out, model, assessed):
    left_ml = erase_part(out / "a.nii.gz")
    chromaseg.predict("scans/a.nii.gz", out, model, file_format="seg.nrrd")
    assert len(table(out)) == 3 and not assessed
    copy = chromaseg.read_mask(out / "a.seg.nrrd", patient(30)[0])
    assert np.array_equal(copy.array, voxels(out / "a.nii.gz"))
    # An editor drops the spleen, and gives the liver its number.
    chromaseg.write(Volume((copy.array == 1) * np.uint8(2), copy.affine, labels={"Liver": 2}), out / "a.seg.nrrd")
    (result,) = chromaseg.predict("scans/a.nii.gz", out, model)
    assert result.volumes_ml == {"liver": pytest.approx(left_ml, 1e-4), "spleen": None}
    assert np.array_equal(voxels(out / "a.nii.gz"), copy.array == 1)
    erase_part(out / "a.nii.gz")
    chromaseg.write(copy, out / "a.seg.nrrd")
    assert "different ways" in chromaseg.predict("scans/a.nii.gz", out, model)[0].error


@pytest.mark.parametrize(
    ("names", "measured", "note"),
    [
        ({}, "liver", "the mask was edited"),
        ({"Segment_2": 1}, "spleen", "the mask was edited"),  # 3D Slicer has given the segment another value.
        ({"tumour": 1}, None, "also holds tumour"),
    ],
)
def test_an_edit_is_never_measured_under_another_labels_name(out, model, names, measured, note):
    liver = (voxels(out / "a.nii.gz") == 1).astype(np.uint8)
    chromaseg.write(Volume(liver, patient(30)[0].affine, labels=names), out / "a.seg.nrrd")
    (result,) = chromaseg.predict("scans/a.nii.gz", out, model)
    assert [name for name, ml in result.volumes_ml.items() if ml] == ([measured] if measured else [])
    assert note in result.notes[-1]


def test_a_second_copy_of_a_scan_is_the_same_patients(out, model):
    shutil.copy("scans/a.nii.gz", "scans/again.nii.gz")
    chromaseg.predict("scans", out, model)
    assert rows(out)["again"]["patient"] == "a" and "a copy of a's" in rows(out)["again"]["notes"]


def test_a_users_scan_in_the_folder_and_a_linked_one_are_found(out, model):
    Path("store").mkdir(), Path("scans/a.nii.gz").rename("store/0123")
    Path("scans/a.nii.gz").symlink_to("../store/0123")
    chromaseg.predict("scans", out, model)
    save_scan(Path("masks/new/d.nii.gz"), 33)
    assert [case.name for case in chromaseg.find("masks").cases] == [*"abc", "new_d"]


def test_an_rtstruct_is_kept_in_step_with_an_edit_and_can_be_edited_itself(tmp_path, model, assessed):
    scan = chromaseg.read(write_series(tmp_path / "scans/a", patient(30)[0]))
    for file_format in ("rtstruct", "nii.gz"):
        (result,) = chromaseg.predict("scans", "masks", model, file_format=file_format)
    assert not result.edited and len(assessed) == 1
    assert pydicom.dcmread("masks/a.rtstruct.dcm").Modality == "RTSTRUCT"
    predicted = chromaseg.read_mask("masks/a.nii.gz", scan)
    left_ml = erase_part(Path("masks/a.nii.gz"))
    chromaseg.predict("scans", "masks", model)
    assert chromaseg.measure("scans", "masks/a.rtstruct.dcm", "liver")[0].in_scan_ml == pytest.approx(left_ml, 1e-4)
    chromaseg.write(replace(predicted, array=predicted.array & 2), "masks/a.rtstruct.dcm")
    assert [(row.status, row.edited) for row in chromaseg.measure("masks")] == [("not_found", True), ("whole", True)]


@pytest.mark.parametrize("header", ["image", "image,case,confidence,notes,error"])
def test_a_manifest_named_as_the_table_is_never_overwritten(out, cli, run, header):
    (out / "volumes.csv").write_text(text := f"{header}\n../scans/a.nii.gz\n")
    cli("predict", out / "volumes.csv", "-o", out, "--model", run, "--overwrite").refused("volumes.csv", "never")
    assert (out / "volumes.csv").read_text() == text


def test_a_table_that_the_user_added_to_is_put_away(out, model):
    (out / "volumes.csv").write_text(text := (out / "volumes.csv").read_text().replace("case,", "age,case,", 1))
    chromaseg.predict("scans", out, model)
    assert (out / "replaced/1/volumes.csv").read_text() == text and len(rows(out)) == 3


@pytest.mark.parametrize("damage", ["", "[]", '{"format_version": 2, "name": "a", "patient": "a", "files": 3}'])
def test_a_damaged_record_costs_only_its_own_case(out, model, assessed, damage):
    erase_part(out / "b.nii.gz")
    edited = (out / "b.nii.gz").read_bytes()
    for name in ("a", "b", "stray"):
        (out / f".records/{name}.json").write_text(damage)
    errors = {result.name: result.error for result in chromaseg.predict("scans", out, model)}
    assert not errors["a"] and not errors["c"] and "edited or made elsewhere" in errors["b"] and len(assessed) == 2
    assert (out / "b.nii.gz").read_bytes() == edited


def test_long_names_are_shortened_apart(model):
    for seed in (30, 31):
        save_scan(Path(f"scans/{'é' * 119}{seed}.nii.gz"), seed)
    results = chromaseg.predict("scans", "masks", model)
    assert len({result.name for result in results}) == 2 and not any(result.error for result in results)


@pytest.mark.parametrize(
    ("fault", "words"), [(AssertionError(), "a bug"), (RuntimeError("CUDA out of memory"), "not enough memory")]
)
def test_a_bug_is_not_blamed_on_memory_and_failures_stay_in_the_table(out, model, monkeypatch, fault, words):
    def fail(*_):
        raise fault

    with monkeypatch.context() as patch:
        patch.setattr(Segmenter, "assess", fail)
        assert words in chromaseg.predict(save_scan(Path("more/d.nii"), 33), out, model)[0].error
    chromaseg.predict("scans", out, model)
    assert words in rows(out)["d"]["error"]
    shutil.rmtree("more")
    chromaseg.predict("scans", out, model)
    assert set(rows(out)) == set("abc")


def test_only_whole_organs_have_a_volume(cli, run):
    scan = patient(30)[0]
    save_nifti(Path("half.nii"), scan.array[:, :, :10], scan.affine)
    arguments = "predict", "half.nii", "-o", "masks", "--model", run, "--trust-header"
    assert "cut_off" in cli(*arguments).out
    (row,) = table(Path("masks"))
    assert (row["liver_status"], row["liver_ml"]) == ("cut_off", "") and float(row["liver_in_scan_ml"]) > 100
    save_nifti(Path("masks/half.nii.gz"), voxels("masks/half.nii.gz") % 2, scan.affine)
    assert "not_found" in cli(*arguments).out
    (row,) = table(Path("masks"))
    assert [row[f"spleen_{name}"] for name in ("status", "ml", "in_scan_ml", "mean")] == ["not_found", "", "", ""]


def test_images_in_memory(model, assessed):
    for seeds in ([30, 31], [31], [32]):
        results = chromaseg.predict([patient(seed)[0].to_nibabel() for seed in seeds], "masks", model)
    assert len(table(Path("masks"))) == len(assessed) == 3 and results[0].status["liver"] == "whole"


def test_a_folder_of_the_first_format_opens_whole(cli, assessed):
    out = shutil.copytree(STORED / "masks", Path("masks"))
    (before,), mask = table(out), (out / "p0.nii.gz").read_bytes()
    run = next((STORED / "study/runs").iterdir())
    assert cli("predict", STORED / "data/images/p1.nii.gz", "-o", out, "--model", run, "--trust-header").code == 0
    assert rows(out)["p0"]["liver_in_scan_ml"] == before["liver_ml"]
    assert cli("predict", STORED / "data/images/p0.nii.gz", "-o", out, "--model", run).code == 0
    after = rows(out)["p0"]
    assert len(assessed) == 1 and len(table(out)) == 2 and (out / "p0.nii.gz").read_bytes() == mask
    assert after["confidence"] == before["confidence"] and after["liver_mean"] and not after["edited"]


def test_a_folder_of_a_later_format_is_refused(out, model):
    (out / ".records/a.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="upgrade chromaseg"):
        chromaseg.predict("scans", out, model)


@pytest.mark.parametrize(
    "text",
    [
        "case,verdict,comment\n007,reject,'=too big\n",
        '\ufeffMy review;;\r\nCase;Verdict;Comment\r\n;;\r\n7; Rejected ;"\'=too big"\r\nother;accept;\r\n',
        "verdict\tcomment\tcase\tmask\nREJECT\t=too big\t07-Jan\tID\n",
    ],
)
def test_review_files_as_spreadsheets_save_them(model, text):
    chromaseg.predict(save_scan(Path("007.nii"), 30), "masks", model)
    Path("masks/review.csv").write_text(text.replace("ID", next(Path("masks/review/cases").iterdir()).stem))
    chromaseg.predict("007.nii", "masks", model)
    (row,) = table(Path("masks"))
    assert (row["verdict"], row["comment"], row["liver_ml"], row["liver_mean"]) == ("reject", "'=too big", "", "")


@pytest.mark.parametrize(("lines", "cause"), [("a,good", "no verdict"), ("a,fix\na,accept", "a second time")])
def test_an_unclear_review_is_refused(out, cli, run, lines, cause):
    (out / "review.csv").write_text(f"case,verdict\n{lines}\n")
    cli("predict", "scans", "-o", out, "--model", run).refused("review.csv", "line", cause)


def test_the_folder_is_a_dataset_of_edited_and_accepted_masks_wherever_it_is_moved(tmp_path, model, cli, run):
    names = ["accepted", "edited", "fixed", "rejected", "to_fix"]
    for seed, name in enumerate(names, 30):
        save_scan(tmp_path / f"project/scans/{name}.nii.gz", seed)
    write_series(tmp_path / "export/unseen", patient(36)[0])
    shutil.make_archive("project/scans/unseen", "zip", "export")
    chromaseg.predict("project/scans", "project/masks", model)
    Path("project").rename("moved")
    Path("moved/masks/review.csv").write_text("case,verdict\naccepted,accept\nfixed,fix\nrejected,reject\nto_fix,fix\n")
    left_ml = {name: erase_part(Path(f"moved/masks/{name}.nii.gz")) for name in ("edited", "fixed", "rejected")}

    dataset = chromaseg.find("moved/masks")
    assert [case.name for case in dataset.cases] == [*names, "unseen"]
    assert [case.name for case in dataset.cases if case.label] == names[:3]
    outcome = cli("train", "moved/masks", "-o", "tuned", "--init", run, "--steps", 2)
    assert outcome.code == 0 and "2 edited and 1 accepted" in outcome.err and "1 rejected" in outcome.err
    split = json.loads(Path("tuned/split.json").read_text())
    assert sorted(split["train"] + split["validation"]) == names[:3]
    measured = {row.case: row for row in chromaseg.measure("moved/masks", labels="liver")}
    assert measured["fixed"].volume_ml == pytest.approx(left_ml["fixed"], 1e-4) and measured["unseen"].volume_ml
    assert measured["rejected"].volume_ml is None and measured["to_fix"].volume_ml is None

    save_scan(Path("moved/scans/edited.nii.gz"), 50)
    dataset = chromaseg.find("moved/masks")
    assert "edited" not in [case.name for case in dataset.cases] and "set aside edited" in " ".join(dataset.notes)


def test_only_commands_that_go_by_the_review_say_which_masks_count_as_labels(cli, out):
    inspected, measured = cli("inspect", out), cli("measure", out)
    assert "count as labels" in inspected.out + inspected.err
    assert measured.code == 0 and "count as labels" not in measured.out + measured.err
