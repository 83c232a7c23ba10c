"""Unlabelled scans in any arrangement: volume files, DICOM folders and zips."""

from collections import Counter
from pathlib import Path

from chromaseg import io
from chromaseg.datasets.case import Case, Dataset
from chromaseg.errors import InputError
from chromaseg.files import walk
from chromaseg.io import archive


def collect(root: Path, zips: bool = True) -> Dataset:
    cases, notes, others = [], [], []
    for path in walk(root):
        name = _name(path, root)
        if io.suffix(path):
            cases.append(Case(name, name, path))
        elif archive.is_zip(path) and zips:
            try:
                inner = collect(archive.opened(path), zips=False)
            except InputError:
                inner = Dataset("", [Case(name, name, path)])  # Reading it reports the fault, as for any bad case.
            cases += inner.cases
            notes += inner.notes
        elif archive.is_zip(path):
            notes.append(f"{path.name}: set aside, a zip inside a zip")
        else:
            others.append(path)
    if others:
        from chromaseg.io.dicom.series import find_series

        found, aside = find_series(others)
        notes += [f"set aside {line}" for line in aside]
        per_folder = Counter(series.folder for series in found)
        patients: dict[str, str] = {}
        for series in found:
            name = _name(series.folder if root.is_dir() else root, root)
            name += f"_series{series.name}" * (per_folder[series.folder] > 1)
            words = (series.name, series.name.split("-")[0], series.uid)
            patient = patients.setdefault(series.patient, name)
            cases.append(Case(name, patient, series.folder if root.is_dir() else root, series=words, dicom=series))
    return Dataset("scans without labels", cases, notes)


def _name(path: Path, root: Path) -> str:
    if path == root:
        return io.stem(root.absolute() if root.name not in ("", "..") else root.resolve())
    return "_".join([*path.relative_to(root).parts[:-1], io.stem(path)])
