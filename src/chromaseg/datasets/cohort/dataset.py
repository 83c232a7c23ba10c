"""A cohort folder as a dataset, and as the masks for another dataset. Nothing here changes the folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from chromaseg import io
from chromaseg._support.errors import InputError
from chromaseg._support.files import children, natural
from chromaseg.core.volume import Volume
from chromaseg.datasets import content, inventory
from chromaseg.datasets.case import RECORDS, Case, Dataset
from chromaseg.datasets.cohort import OWN_NAMES, PAGE
from chromaseg.datasets.cohort.mask_files import MASK_ENDINGS
from chromaseg.datasets.cohort.records import Record, Records
from chromaseg.datasets.cohort.source import Content, ScanFinder
from chromaseg.datasets.cohort.verdicts import Reviews, Verdict

LAYOUT = "masks from predict"
COUNT_AS_LABELS = "masks count as labels"
"""In the note that says which masks training would use."""


@dataclass(frozen=True)
class StoredMask:
    """One case's mask as it stands in a cohort folder."""

    record: Record
    path: Path
    """The file that counts, where the mask is there in several formats."""
    verdict: Verdict
    study: str | None
    """For DICOM: the name of the case's study in the folder's table."""
    problem: str | None = None
    """Why the mask cannot be used, if it was edited into something that cannot be read."""

    def read(self, grid: Volume | None) -> Volume:
        """The mask on `grid`, with its label names even if an editor has dropped them."""
        if self.problem:
            raise InputError(self.problem)
        mask = io.read_mask(self.path, grid)
        return replace(mask, labels=self.record.mask.values) if self.record.mask else mask

    @property
    def state(self) -> str:
        """`edited` or `accepted` for a mask to learn from; otherwise why it is not one."""
        if self.problem:
            return "unreadable"
        if self.verdict.is_wrong:
            return "rejected" if self.verdict.word == "reject" else "still to fix"
        if self.record.edited:
            return "edited"
        return "accepted" if self.verdict.word == "accept" else "not reviewed"


def is_cohort(folder: Path) -> bool:
    """Whether `predict` wrote `folder`."""
    return (folder / RECORDS).is_dir()


def written_paths(folder: Path) -> set[Path]:
    """The files and folders in the cohort `folder` that belong to it. Anything else there is the user's."""
    names = [path.name.removesuffix(".json") for path in children(folder / RECORDS)]
    masks = [name + ending for name in names for ending in ("", *MASK_ENDINGS)]
    return {path for name in masks if (path := folder / name).is_file()} | {folder / name for name in OWN_NAMES}


def detect(folder: Path) -> Dataset:
    """The scans of the cohort in `folder`, labelled where the user has edited or accepted the mask.

    A note counts the masks of each kind. Whatever else lies in the folder is set aside.
    """
    cohort = Cohort(folder)
    cases, states = [], Counter[str]()
    for stored, case in cohort.with_scans():
        states[stored.state] += 1
        if stored.record.mask and stored.state in ("edited", "accepted"):
            case = replace(case, label=stored.path, names=stored.record.mask.values)
        if stored.problem:
            cohort.notes.append(stored.problem)
        cases.append(case)
    edited, accepted = states.pop("edited", 0), states.pop("accepted", 0)
    summary = f"{folder}: {edited} edited and {accepted} accepted {COUNT_AS_LABELS}"
    if states:
        summary += "; left unlabelled: " + ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
    if not (edited or accepted):
        summary += f"; to train on masks, edit them or accept them in {PAGE}"
    used = sorted(written_paths(folder))
    set_aside = inventory.left_over(folder, Dataset(LAYOUT, cases, used=used))
    return Dataset(LAYOUT, cases, [*cohort.notes, *inventory.notes(folder, set_aside), summary], set_aside, used)


class Cohort:
    """The masks in a cohort folder as they stand, by case name. `notes` says what was set aside."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.records = Records(folder)
        records = sorted(self.records.by_name.values(), key=lambda record: natural(record.name))
        self._reviews = Reviews(folder, records)
        self._studies = self.records.studies()
        with_masks = [record for record in records if record.predicted and self.records.mask_files(record)]
        self.masks = {record.name: self._stored(record) for record in with_masks}
        self.notes = list(self._reviews.notes)
        if count := len(self.records.unreadable):
            self.notes.append(f"{folder}: {count} of its records are old or damaged; run predict on their scans again")

    def with_scans(self) -> Iterator[tuple[StoredMask, Case]]:
        """Each mask with its scan, as a case without a label. A scan that is gone or has changed gets a note."""
        finder = ScanFinder(self.folder)
        for name, stored in self.masks.items():
            record = stored.record
            if case := finder.find(name, record.place, record.content):
                yield stored, replace(case, patient=record.patient, patient_is_stated=record.patient_is_stated)
            else:
                where = f"no longer at {record.place.path}" if record.place else "at no recorded path"
                self.notes.append(f"set aside {name}: its scan is {where}; run predict on it again, into {self.folder}")

    def masks_of(self, cases: Sequence[Case]) -> dict[str, StoredMask]:
        """The masks of those `cases` whose scans are in the folder, under whatever name. Keyed by the cases' names."""
        known = [(stored, stored.record.content) for stored in self.masks.values() if stored.record.content]
        found = {}
        for case in cases:
            with suppress(InputError):  # Whatever reads the scan for its own sake reports the fault.
                if matches := _same_scans(case, known):
                    namesakes = [stored for stored in matches if stored.record.name == case.name]
                    found[case.name] = (namesakes or matches)[0]
        return found

    def unrecorded_masks(self) -> dict[str, Path]:
        """The mask files whose scans the folder does not know, by their names less the ending."""
        known = [stored.record for stored in self.masks.values() if stored.record.content]
        recorded = {path for record in known for path in self.records.mask_files(record)}
        masks = [path for path in children(self.folder) if path.name.lower().endswith(io.WRITABLE)]
        return {io.stem(path): path for path in masks if path not in recorded}

    def _stored(self, record: Record) -> StoredMask:
        path, problem = self.records.mask_files(record)[0], None
        try:
            record = self.records.current(record)
            assert record.mask
            path = self.folder / record.mask.name
        except InputError as error:
            problem = str(error)
        return StoredMask(record, path, self._reviews.verdict(record), self._studies.get(record.name), problem)


def _same_scans(case: Case, known: list[tuple[StoredMask, Content]]) -> list[StoredMask]:
    """The masks whose scan is that of `case`. It is decoded only if its files are unknown and its grid is not."""
    files = case.content_digest()
    if same_files := [stored for stored, scan in known if scan.files == files]:
        return same_files
    grid = content.grid_key(case.grid())
    if not any(content.grid_key(scan.grid()) == grid for _, scan in known):
        return []
    ours = Content.of(case, case.scan())
    return [stored for stored, scan in known if scan.is_same(ours)]
