"""Volumes and grey levels of existing masks, whoever made them. It needs no torch."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock

from chromaseg import datasets, io
from chromaseg._support.errors import InputError, about
from chromaseg._support.files import PathLike
from chromaseg._support.progress import bar, log
from chromaseg.core import labels as label_names
from chromaseg.core.labels import Label
from chromaseg.core.measurement import Measurement, Status
from chromaseg.core.volume import Volume
from chromaseg.datasets import Case, content, patients
from chromaseg.datasets import masks as mask_folders
from chromaseg.datasets.cohort.dataset import COUNT_AS_LABELS, Cohort, StoredMask, is_cohort
from chromaseg.datasets.cohort.records import study_names
from chromaseg.datasets.cohort.source import full_path
from chromaseg.metrics.meanings import Meanings
from chromaseg.metrics.organs import measure_organs

MAX_THREADS = 4
"""Each holds a scan in memory, and more would mostly wait for the disk."""


@dataclass(frozen=True)
class Row:
    """One label of one case. Whatever is unknown is None, and a case that failed has one row, with its `error`."""

    case: str
    patient: str
    label: str | None = None
    status: Status | None = None
    volume_ml: float | None = None
    """None unless the organ is whole."""
    in_scan_ml: float | None = None
    """What the mask holds."""
    mean: float | None = None
    """Of the scan's values inside the label, as are `sd` and `median`."""
    sd: float | None = None
    median: float | None = None
    study: str | None = None
    """For DICOM: a name such as `p1_study2`."""
    series: str | None = None
    """The word that selects the case with `--series`."""
    modality: str | None = None
    spacing_mm: list[float] | None = None
    source: str | None = None
    """The scan's path."""
    verdict: str | None = None
    """For a mask in a `predict` folder: `accept`, `reject`, `fix` or `fixed`."""
    edited: bool | None = None
    """For a mask in a `predict` folder: whether it differs from the model's."""
    error: str | None = None


@dataclass(frozen=True)
class _Item:
    """A case, and how to read its mask on its scan's grid."""

    case: Case
    read_mask: Callable[[Volume], Volume]
    stored: StoredMask | None = None
    """What a `predict` folder knows of the mask, if it is from one."""

    @property
    def declares_its_labels(self) -> bool:
        """Whether the mask's model or dataset lists its labels, so that nobody looked for any other."""
        return bool(self.stored or self.case.names)


@dataclass(frozen=True)
class _Measured:
    """What was measured of one item."""

    item: _Item
    row: Row
    """What all of the case's rows share."""
    organs: dict[str, Measurement] = field(default_factory=dict)
    sample: Hashable = None
    """The scan's `content.sample`, which spares reading it again to look for copies."""


def measure(data: datasets.Data, masks: PathLike | None = None, labels: Iterable[str] | str = ()) -> list[Row]:
    """Measure each label of each mask: its status and volume, and the scan's mean, sd and median inside it.

    Args:
        data: The scans: anything that `find` takes or gives, or a folder that `predict` wrote.
        masks: A mask, or a folder of them named after the cases, or a `predict` folder. By default the data's own.
        labels: Which labels, each as `liver` or `liver=6`. By default all, and a value without a name is its number.

    Returns:
        A row per case and label. A case that cannot be measured gets one row with its `error`, and the rest go on.
    """
    meter = _Meter(label_names.parse(labels))
    items = _items(data, None if masks is None else Path(masks))
    measured = []
    threads = min(MAX_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads) as workers, bar("Measuring", len(items)) as advance:
        for one in workers.map(meter.measure, items):
            measured.append(one)
            advance()
    names = meter.label_names(measured)
    return [row for one in _with_patients_and_studies(measured) for row in _rows(one, names)]


def _rows(measured: _Measured, names: Sequence[str]) -> list[Row]:
    """A case's row for each of the labels with these `names`."""
    if measured.row.error:
        return [measured.row]
    stored = measured.item.stored
    is_wrong = bool(stored and stored.verdict.is_wrong)
    by_any_spelling = {label_names.key(name): organ for name, organ in measured.organs.items()}
    rows = []
    for name in names:
        organ = measured.organs.get(name) or by_any_spelling.get(label_names.key(name))
        if organ or not measured.item.declares_its_labels:
            organ = organ or Measurement("not_found")
            rows.append(replace(measured.row, label=name, status=organ.status, **organ.reported(is_wrong)))
    return rows


def _items(data: datasets.Data, masks: Path | None) -> list[_Item]:
    """The cases to measure, each with its mask."""
    dataset = datasets.find(data)
    for note in dataset.notes:
        if COUNT_AS_LABELS not in note:  # Every mask is measured, reviewed or not.
            log.info("%s", note)
    if masks is None:
        return _own_masks(dataset.cases)
    if is_cohort(masks):
        return _predicted_masks(dataset.cases, masks)
    return [_file_item(case, path) for case, path in mask_folders.pair(masks, dataset.cases)]


def _own_masks(cases: Sequence[Case]) -> list[_Item]:
    """The labelled cases and, of a `predict` folder, also those whose masks nobody has accepted yet."""
    folders = {case.collection for case in cases if case.collection and is_cohort(Path(case.collection))}
    stored = {folder: Cohort(Path(folder)).masks_of(cases) for folder in folders}
    items = []
    for case in cases:
        if mask := stored.get(case.collection, {}).get(case.name):
            items.append(_Item(case, mask.read, mask))
        elif case.label:
            items.append(_Item(case, case.truth))
    if not items:
        raise InputError("the scans have no masks of their own; give a folder of masks with --masks")
    if unlabelled := len(cases) - len(items):
        log.info("%d of the scans have no mask, and are not measured", unlabelled)
    return items


def _predicted_masks(cases: Sequence[Case], folder: Path) -> list[_Item]:
    """A `predict` folder knows each mask's scan, so names count only for the masks that it has no record of."""
    cohort = Cohort(folder)
    for note in cohort.notes:
        log.info("%s", note)
    stored = cohort.masks_of(cases)
    others = [case for case in cases if case.name not in stored]
    by_name = {case.name: path for case, path in mask_folders.by_name(cohort.unrecorded_masks(), others)}
    items = []
    for case in cases:
        mask = stored.get(case.name)
        items.append(_Item(case, mask.read, mask) if mask else _file_item(case, by_name[case.name]))
    return items


def _file_item(case: Case, path: Path | None) -> _Item:
    """`case` with the mask at `path`. Only the case's own mask has the dataset's label names."""
    if path and case.label and case.label.resolve() == path.resolve():
        return _Item(case, case.truth)

    def read(scan: Volume) -> Volume:
        if path is None:
            raise InputError("has no mask among those given")
        return io.read_mask(path, scan)

    return _Item(replace(case, names={}), read)


class _Meter:
    """Measures the `wanted` labels, or all labels if there are none, from any number of threads."""

    def __init__(self, wanted: Sequence[Label]) -> None:
        self._wanted = wanted
        self._meanings, self._lock = Meanings("the masks", "--label"), Lock()

    def measure(self, item: _Item) -> _Measured:
        """One case. It raises only if its mask gives a label another meaning than the others do."""
        case, row = item.case, _case_row(item)
        try:
            scan = case.scan()
            mask = item.read_mask(scan)
        except InputError as error:
            return _Measured(item, replace(row, error=str(error)))
        with self._lock:
            mask = self._meanings.settle(mask, self._wanted, case.name)
        try:
            with about(case.name):
                mask = replace(mask, labels=self._values(mask))
        except InputError as error:
            return _Measured(item, replace(row, error=str(error)))
        row = replace(row, modality=scan.modality, spacing_mm=scan.spacing.round(4).tolist())
        if case.is_dicom:
            row = replace(row, series=case.dicom_series().name)
        return _Measured(item, row, measure_organs(mask, scan), content.sample(scan))

    def label_names(self, measured: Sequence[_Measured]) -> list[str]:
        """The labels of the whole cohort, each under its first spelling. Names come first, and then numbers."""
        self._meanings.lacking()  # Raises for a wanted name that no mask has.
        if self._wanted:
            return [label.name for label in self._wanted]
        spellings: dict[tuple[str, ...], str] = {}
        for one in measured:
            for name in one.organs:
                spellings.setdefault(label_names.key(name), name)
        names = [name for name in spellings.values() if not name.isdecimal()]
        numbers = sorted((name for name in spellings.values() if name.isdecimal()), key=int)
        return names + numbers or [label_names.FOREGROUND]

    def _values(self, mask: Volume) -> dict[str, tuple[int, ...]]:
        """The values in `mask` of each label to measure."""
        if self._wanted:
            return {label.name: label.values_in(mask, alone=len(self._wanted) == 1) for label in self._wanted}
        named = {value for values in mask.labels.values() for value in values}
        unnamed = {str(value): (value,) for value in label_names.values(mask) if value not in named}
        return {**mask.labels, **unnamed}


def _case_row(item: _Item) -> Row:
    """What is known of a case before its scan is read."""
    case = item.case
    source = None if case.in_memory else str(full_path(case.image))
    row = Row(case.name, case.patient, series=next(iter(case.series), None), source=source)
    if stored := item.stored:
        row = replace(row, case=stored.record.name, verdict=stored.verdict.word or None, edited=stored.record.edited)
    return row


def _with_patients_and_studies(measured: Sequence[_Measured]) -> list[_Measured]:
    """`measured`, with one name per patient and per study in its rows. A `predict` folder's own names are kept."""
    cases = patients.identify([one.item.case for one in measured], [one.sample for one in measured])
    dicom = [case for case, one in zip(cases, measured, strict=True) if case.is_dicom and not one.row.error]
    studies = study_names((case.name, case.patient, case.dicom_series().study) for case in dicom)
    result = []
    for case, one in zip(cases, measured, strict=True):
        stored = one.item.stored
        patient = stored.record.patient if stored else case.patient
        study = stored.study if stored else studies.get(case.name)
        result.append(replace(one, row=replace(one.row, patient=patient, study=study)))
    return result
