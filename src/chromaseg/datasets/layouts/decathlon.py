"""The Medical Segmentation Decathlon and nnU-Net, which grew out of it. Each channel is a case of its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from chromaseg import io
from chromaseg._support.errors import InputError
from chromaseg._support.files import children
from chromaseg._support.progress import counted
from chromaseg.core import modality
from chromaseg.datasets import description as descriptions
from chromaseg.datasets.case import Case, Dataset
from chromaseg.datasets.description import Description, Listed
from chromaseg.datasets.names import patient_of

_CHANNEL_FILE = re.compile(r"(.+)_(\d{4})")
_USUAL_PARTS = ("Tr", "Ts")


@dataclass(frozen=True)
class _Scan:
    """An image file, with the case that it belongs to. `channel` is None if the file holds all the channels."""

    name: str
    image: Path
    label: Path | None
    channel: int | None = None


def detect(folder: Path) -> Dataset | None:
    """The dataset that a `dataset.json` in `folder` describes, with its `imagesTr` and like folders or its lists."""
    path = folder / descriptions.FILE
    if not path.is_file():
        return None
    parts = _parts(folder)
    try:
        description = descriptions.read(path)
    except InputError:
        if parts:
            raise
        return None  # Other programs have files of this name too.
    scans = {scan.image: scan for part in parts for scan in _in_part(folder, part, description)}
    notes = _apply_lists(scans, description, path)
    if not (parts or scans):
        return None
    cases = [case for scan in scans.values() for case in _cases(scan, description)]
    return Dataset("nnU-Net" if description.is_nnunet else "Decathlon", cases, notes, used=[path])


def _parts(folder: Path) -> list[str]:
    """The endings of the image folders: `Tr`, `Ts`, and others such as `Va`."""
    found = [
        child.name[6:] for child in children(folder) if re.fullmatch("images[A-Z].*", child.name) and child.is_dir()
    ]
    return [part for part in _USUAL_PARTS if part in found] + [part for part in found if part not in _USUAL_PARTS]


def _in_part(folder: Path, part: str, description: Description) -> Iterator[_Scan]:
    images, masks = _volumes(folder / f"images{part}"), _volumes(folder / f"labels{part}")
    numbers: dict[str, set[int]] = {}
    for numbered in filter(None, map(_CHANNEL_FILE.fullmatch, images)):
        numbers.setdefault(numbered[1], set()).add(int(numbered[2]))
    for stem, image in images.items():
        name, channel = stem, None
        match = None if stem in masks else _CHANNEL_FILE.fullmatch(stem)
        if match and (match[1] in masks or _are_channels(numbers[match[1]], description)):
            name, channel = match[1], int(match[2])
        # Every training scan must have a label. One that is not there is reported when it is read.
        expected = folder / "labelsTr" / f"{name}{io.suffix(image)}" if part == "Tr" else None
        yield _Scan(name, image, masks.get(name, expected), channel)


def _are_channels(numbers: set[int], description: Description) -> bool:
    """Whether the endings of files that share a name count channels, as in `a_0000`, or cases, as in `amos_0012`."""
    declared = set(description.channels) or set(range(len(numbers)))
    return numbers <= declared and (0 in numbers or description.is_nnunet)


def _apply_lists(scans: dict[Path, _Scan], description: Description, path: Path) -> list[str]:
    """Changes `scans` to follow the description's file lists, and gives a note if some of those files are not there."""
    names = {scan.name for scan in scans.values()}
    missing = []
    for entry in description.listed:
        for scan in _listed_scans(entry, scans):
            if scan.image.exists():
                scans[scan.image] = scan
            elif scan.name not in names:  # The first nnU-Net lists `a.nii.gz` for `a_0000.nii.gz`.
                missing.append(scan.image)
    listed_labels = {entry.label for entry in description.listed}
    for image, scan in scans.items():
        is_left_out = bool(description.listed) and scan.label not in listed_labels
        if is_left_out and scan.label and not scan.label.exists():
            scans[image] = replace(scan, label=None)
    if not missing:
        return []
    return [f"{path}: lists {counted(len(missing), 'scan')} that cannot be found, such as {missing[0]}"]


def _listed_scans(entry: Listed, found: dict[Path, _Scan]) -> Iterator[_Scan]:
    """The files of one entry of a list. What it leaves unsaid is taken from what was `found` in the folders."""
    first = found.get(entry.images[0])
    name = entry.name or (first.name if first else io.stem(entry.images[0]).removesuffix("_0000"))
    for number, image in enumerate(entry.images):
        in_folder = found.get(image, _Scan(name, image, label=None))
        is_file_per_channel = bool(entry.name) or len(entry.images) > 1
        channel = number if is_file_per_channel else in_folder.channel
        yield _Scan(name, image, entry.label or in_folder.label, channel)


def _cases(scan: _Scan, description: Description) -> Iterator[Case]:
    """A case for each channel in the file."""
    several = len(description.channels) > 1
    all_channels = list(description.channels) or [0]
    numbers = all_channels if scan.channel is None else [scan.channel]
    for number in numbers:
        channel = description.channels.get(number, str(number))
        yield Case(
            name=f"{scan.name}_{re.sub(r'[^A-Za-z0-9]', '', channel)}" if several else scan.name,
            patient=patient_of(scan.name),
            image=scan.image,
            label=scan.label,
            modality=modality.stated(channel),
            series=(channel,),
            names=description.names,
            ignore=description.ignore,
            channel=number if several and scan.channel is None else None,
        )


def _volumes(folder: Path) -> dict[str, Path]:
    return {io.stem(path): path for path in children(folder) if io.suffix(path)} if folder.is_dir() else {}
