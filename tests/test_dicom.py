import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.fileset import FileSet

import chromaseg
from chromaseg import InputError
from tests.support import ORDERS, at_world, same_in_world, slice_points, stored_as, tilted, turned, write_series


@pytest.fixture
def scan(pair):
    return pair[0]


def scrambled(k):
    return f"IM {k * 7 % 61}"


@pytest.mark.parametrize("order", [0, 3, 9, 24, 33, 46])
def test_axial_coronal_sagittal_and_oblique_under_any_names(tmp_path, scan, order):
    scan = stored_as(turned(scan, (12, -8, 5)), ORDERS[order])
    write_series(tmp_path, scan, names=scrambled)
    (tmp_path / "notes.txt").write_text("stray")
    (tmp_path / "._IM 0").write_bytes(b"\0" * 200)
    found = chromaseg.read(tmp_path)
    assert found.modality == "CT" and same_in_world(scan, found)


@pytest.mark.parametrize("tilt", [False, True])
@pytest.mark.parametrize("keep", [None, [*range(8), *range(9, 20)], [0, 1, 2, 3, 5, 7, 9, 12]])
def test_tilt_gaps_and_uneven_steps_put_each_slice_at_its_place(tmp_path, scan, tilt, keep):
    found = chromaseg.read(write_series(tmp_path, tilted(scan) if tilt else scan, keep))
    for path in tmp_path.iterdir():
        points, dataset = slice_points(path)
        assert np.array_equal(at_world(found, points), dataset.pixel_array.ravel())
    assert bool(keep) == any("regular grid" in note for note in found.notes)


def test_a_slice_shifted_in_its_plane(tmp_path, scan):
    def shift(dataset, k):
        dataset.ImagePositionPatient[0] = f"{dataset.ImagePositionPatient[0] + (k == 9) * 2 * scan.spacing[0]:.4f}"

    found = chromaseg.read(write_series(tmp_path, scan, edit=shift))
    assert np.abs(found.array[2:, :, 9] - scan.array[:-2, :, 9]).max() <= 1


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.DeflatedExplicitVRLittleEndian])
def test_compressed(tmp_path, scan, syntax):
    def compress(dataset, k):
        if syntax.is_deflated:
            dataset.file_meta.TransferSyntaxUID = syntax
        else:
            dataset.compress(syntax)

    assert same_in_world(scan, chromaseg.read(write_series(tmp_path, scan, edit=compress)))


def test_files_without_a_preamble(tmp_path, scan):
    for path in write_series(tmp_path, scan).iterdir():
        dataset = pydicom.Dataset(pydicom.dcmread(path))
        pydicom.dcmwrite(path, dataset, implicit_vr=True, little_endian=True)
        assert b"DICM" not in path.read_bytes()[:132]
    assert same_in_world(scan, chromaseg.read(tmp_path))


def test_each_slice_has_its_own_rescale(tmp_path, scan):
    def rescale(dataset, k):
        dataset.RescaleSlope, dataset.RescaleIntercept = 0.5 if k % 2 else 1, -k
        dataset.PixelData = ((dataset.pixel_array + k) * (1 + k % 2)).astype(np.int16).tobytes()

    assert same_in_world(scan, chromaseg.read(write_series(tmp_path, scan, edit=rescale)))


@pytest.mark.parametrize(("modality", "inverted"), [("MR", True), ("CT", True), ("CT", False)])
def test_monochrome1(tmp_path, scan, modality, inverted):
    stored = scan.array - scan.array.min()

    def flag(dataset, k):
        values = 4095 - dataset.pixel_array if inverted else dataset.pixel_array
        dataset.set_pixel_data(values.astype(np.uint16), "MONOCHROME1", 12)

    tags = {"RescaleIntercept": int(scan.array.min()), "RescaleSlope": 1} if modality == "CT" else {}
    found = chromaseg.read(write_series(tmp_path, replace(scan, array=stored, modality=modality), edit=flag, **tags))
    assert np.array_equal(found.array, scan.array if modality == "CT" else stored)


@pytest.fixture
def export(tmp_path, scan):
    """As from a PACS: nested, with a DICOMDIR, two echoes in one series, a localizer and a dose report."""
    root, echoes = tmp_path / "export", {"SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": 5}
    folder = root / "DICOM" / "0001"
    write_series(folder, scan, names=lambda k: f"A{k}", SeriesNumber=2, SeriesDescription="Low dose abdomen")
    for echo in (1, 2):
        volume = replace(scan, array=np.abs(scan.array) * echo, modality="MR")
        write_series(folder, volume, names=lambda k, e=echo: f"E{e}_{k}", EchoNumbers=echo, **echoes)
    write_series(folder, scan, [0, 1], lambda k: f"L{k}", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_series(folder, scan, [0, 1], lambda k: f"D{k}", SeriesNumber=999, SeriesDescription="Dose Report")
    shutil.copy(folder / "A3", root / "DICOM" / "a second copy")
    FileSet().write(root)
    return root


@pytest.mark.parametrize("zipped", [False, True])
def test_a_pacs_export(export, scan, zipped):
    path = shutil.make_archive(export, "zip", export) if zipped else export
    found = chromaseg.find(path)
    assert [case.series[0] for case in found.cases] == ["2", "5-1", "5-2"]
    assert len({case.patient for case in found.cases}) == 1 and len({case.name for case in found.cases}) == 3
    assert "localizer" in str(found.notes) and "dose report" in str(found.notes)
    assert same_in_world(scan, found.cases[0].scan())
    assert np.array_equal(chromaseg.read(path, series="5-2").array, 2 * np.abs(scan.array))


def test_one_output_for_several_series_asks_which(export, cli, run, tmp_path):
    arguments = "predict", export, "-o", tmp_path / "mask.nii.gz", "--model", run
    cli(*arguments).refused("2, 5-1, 5-2", "--series")
    cli(*arguments, "--series", "7").refused("no series '7'")
    assert cli(*arguments, "--series", "2").code == 0


@pytest.mark.parametrize("length", [0, 100, 140, 300, 500, 700, 3000])
def test_a_truncated_last_slice_is_never_passed_over(tmp_path, scan, length):
    last = write_series(tmp_path, scan) / "019.dcm"
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(InputError, match=r"019\.dcm"):
        chromaseg.read(tmp_path)


def write_pngs(folder, mask, names):
    folder.mkdir()
    for k in range(mask.shape[2]):
        Image.fromarray((mask.array[:, :, k].T == 1).astype(np.uint8) * 255).save(folder / f"{names(k)}.png")
    return folder


@pytest.mark.parametrize("names", [lambda k: f"s{k}", lambda k: f"s{99 - k}", scrambled])
def test_png_masks_pair_by_name(tmp_path, pair, names):
    scan = chromaseg.read(write_series(tmp_path / "scan", pair[0], names=lambda k: f"{names(k)}.dcm"))
    own = names if names is scrambled else lambda k: f"mask_{names(k)}"
    mask = chromaseg.read_mask(write_pngs(tmp_path / "png", pair[1], own), scan)
    assert np.array_equal(mask.array > 0, pair[1].array == 1)


def test_png_masks_are_not_guessed_into_place(tmp_path, pair):
    scan = chromaseg.read(write_series(tmp_path / "scan", pair[0], names=scrambled))
    for like, cause in ((scan, "not in slice order"), (pair[0], "no geometry")):
        with pytest.raises(InputError, match=cause):
            chromaseg.read_mask(write_pngs(tmp_path / cause, pair[1], str), like)


def test_a_dicom_mask_series_with_its_scans_intercept(tmp_path, pair):
    keep = [*range(8), *range(9, 20)]
    scan = chromaseg.read(write_series(tmp_path / "scan", pair[0], keep))
    mask = chromaseg.read_mask(write_series(tmp_path / "mask", pair[1], keep, RescaleIntercept=-1024), scan)
    assert np.array_equal(mask.array[:, :, keep], pair[1].array[:, :, keep])
