"""A folder per case with the scan and its label in it, as in KiTS and TotalSegmentator."""

import re
from pathlib import Path

from chromaseg import io, modality
from chromaseg.datasets.case import Case, Dataset
from chromaseg.datasets.pairs import IMAGE_WORDS, LABEL_WORDS, patient_of
from chromaseg.files import children


def detect(folder: Path) -> Dataset | None:
    if case := _case(folder):
        return Dataset("a folder per case", [case])
    found = {child: _case(child) for child in children(folder) if child.is_dir()}
    cases = [case for case in found.values() if case]
    if not cases:
        return None
    notes = [f"{child}: holds no scan named like the others" for child, case in found.items() if not case]
    return Dataset("a folder per case", cases, notes)


def _case(folder: Path) -> Case | None:
    inside = children(folder)
    images, labels = (
        [path for path in inside if re.fullmatch(words, io.stem(path), re.IGNORECASE)]
        for words in (f"{IMAGE_WORDS}|ct|mri?", LABEL_WORDS)
    )
    if len(images) != 1 or not labels:
        return None
    name, label = folder.resolve().name, min(labels, key=Path.is_dir)
    return Case(name, patient_of(name), images[0], label, modality.stated(io.stem(images[0])))
