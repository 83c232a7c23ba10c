"""The planner's rules: from a fingerprint to settings, each with its reason.

Lengths come from the data and are stated in pixels, so the same rules serve a mouse, a heart and an abdomen.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chromaseg.prepare.frame import PLANES, SLIGHT_DEGREES, degrees_apart, nearest_plane
from chromaseg.training.fingerprint import Fingerprint
from chromaseg.training.recipe import Recipe

_SLICE_PIXELS = 128 * 160
"""What a step can afford for each slice. A preset's `steps` are counted at this size."""
_BODY_MARGIN = 1.25
"""A whole-body field is this much wider than the body, which leaves room for a larger patient and for zooming."""
_PIXELS_ACROSS = 6
"""Through the thinnest label. With fewer, a border that is one pixel off costs much of its Dice."""
_MOST_ENLARGED = 0.8
"""The network halves its input at once, so pixels this much finer than the scan's still show it more."""
_NEARLY = 0.85
"""A pixel this close to the whole-body one is not worth giving up the whole body for."""
_PATCH_SIDES = 96, 128
"""Smaller patches show too little to tell where they are. Larger ones leave too few steps."""
_PATCH_MARGIN = 1.35
"""A patch is this much wider than all the labels together, where it can be."""
_EXTENT_IN_THICKNESSES = 5
"""A compact organ is about this long. One that is longer, such as a vessel or the skull, need not fit in a patch."""
_SLICE_STEP, _CONTEXT, _BEND = 1.25, 4.2, 7.5
"""In pixels: the finest step between slices, the distance to the context slices, and the height of a wavy cut."""
_LEAST_SYMMETRY = 0.55
"""Axial slices of a body score 0.7 to 0.9. Slices that are planned on an organ score about 0.4."""
_LEFT_RIGHT = np.array([1.0, 0, 0])
_SIDELONG_DEGREES = 20.0
"""How far the left-right axis may be from lying in the slices, or from facing them, for sides to be told apart."""
_SOFT_TISSUE = -125.0, 275.0
"""In HU: from fat to enhanced vessels."""
_BRAIN = -40.0, 160.0
"""In HU. Grey matter, white matter and fluid differ by tens."""
_HEAD_MM = 230.0
"""No adult head is longer or wider, and every adult trunk is."""
_WINDOW_MARGIN = 100.0
"""In HU, beyond a label's values, so that its border is not lost in black or white."""
_LOWEST_HU, _HIGHEST_HU = -1000.0, 1500.0
_COST_OF_A_CLASS = 0.012
"""The share by which a step slows for each class that is scored at full resolution."""
_MOST_STEPS, _MOST_SMALL_STEPS = 2.0, 9500
"""Small patches buy more steps, but cost more than their area says: so at most this factor, and this many in all."""
_MUCH_UNKNOWN = 0.25
"""With more undrawn, most cuts that leave a drawn slice would hit nothing known."""
_FULL_RESOLUTION_PIXELS = 12
"""A label that is thinner than this gains from a score for each pixel."""
_TOO_THIN_TO_REPAINT, _AS_SCANNED = 4.5, 0.5
"""With a label of fewer pixels across, this share of each batch keeps its contrast."""
_LESION_SPREAD = 1.0
"""Organs differ in volume by well under a factor of e between patients, and lesions by more."""
_LESION_NAME = re.compile("tumou?r|lesion|cancer|carcinoma|metasta|nodule|cyst|mass|scar|edema|infarct|necro", re.I)


@dataclass
class Choices:
    """The settings that the rules chose, by dotted name, and why. What the user `fixed` is never replaced."""

    fixed: Mapping[str, Any]
    values: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def choose(self, name: str, value: Any, reason: str) -> Any:
        """Record a choice, and give the value that holds: the user's, or else this one."""
        given: Any = self.fixed
        for part in name.split("."):
            given = given.get(part) if isinstance(given, Mapping) else None
        self.values[name], self.reasons[name] = (value, reason) if given is None else (given, "you set it")
        return self.values[name]

    def as_settings(self) -> dict[str, Any]:
        """The values in sections, as a settings file has them."""
        settings: dict[str, Any] = {}
        for name, value in self.values.items():
            *sections, last = name.split(".")
            section = settings
            for part in sections:
                section = section.setdefault(part, {})
            section[last] = value
        return settings


def apply_rules(data: Fingerprint, preset: Recipe, fixed: Mapping[str, Any]) -> Choices:
    """What to change in `preset` for this `data`. `fixed` has the user's own settings."""
    choices = Choices(fixed)
    _choose_plane(choices, data)
    _choose_window(choices, data)
    _choose_lesions(choices, data)
    pixel_mm = _choose_pixel(choices, data, preset.detail)
    if pixel_mm:
        size, is_whole = _choose_field(choices, data, pixel_mm, preset.detail)
        _choose_depth(choices, data, pixel_mm, is_whole)
        _choose_contrast(choices, data, preset, pixel_mm)
        _choose_length(choices, data, preset, size, pixel_mm)
    return choices


def _choose_plane(choices: Choices, data: Fingerprint) -> None:
    if data.normal is None:
        choices.choose("preparation.plane", "axial", "the slices are thin enough to be cut any way")
        return
    normal, thick = np.array(data.normal), f"the slices are {data.step_mm:.3g} mm thick"
    named = nearest_plane(normal)
    tilt, from_sagittal = degrees_apart(normal, PLANES[named][:, 2]), degrees_apart(normal, _LEFT_RIGHT)
    shows_both_sides = from_sagittal > 90 - _SIDELONG_DEGREES
    if from_sagittal < _SIDELONG_DEGREES or (
        shows_both_sides and (data.symmetry >= _LEAST_SYMMETRY or data.has_sided_pair)
    ):
        plane, reason = named, f"{thick}, so they are used as acquired"
    elif shows_both_sides:
        plane, reason = "acquired", f"{thick} and not symmetric, so the headers cannot be right that they are {named}"
    else:
        plane, reason = "acquired", f"{thick} and oblique, so they are used as acquired, turned and mirrored any way"
    if choices.choose("preparation.plane", plane, reason) == plane and tilt > SLIGHT_DEGREES:
        choices.choose("preparation.normal", data.normal, f"they lie {tilt:.0f} degrees from {named}")


def _choose_window(choices: Choices, data: Fingerprint) -> None:
    ranges = [label.hounsfield for label in data.labels.values() if label.hounsfield]
    low, high = (min(low for low, _ in ranges), max(high for _, high in ranges)) if ranges else (0, 0)
    is_head = max(data.body_mm) < _HEAD_MM
    if is_head and _BRAIN[0] <= low and high <= _BRAIN[1]:
        window, reason = _BRAIN, "for CT: soft tissue in a part no larger than a head"
    elif _SOFT_TISSUE[0] <= low and high <= _SOFT_TISSUE[1]:
        window, reason = _SOFT_TISSUE, "for CT: soft tissue"
    else:
        black = _SOFT_TISSUE[0] if low >= _SOFT_TISSUE[0] else max(round(low - _WINDOW_MARGIN, -1), _LOWEST_HU)
        white = _SOFT_TISSUE[1] if high <= _SOFT_TISSUE[1] else min(round(high + _WINDOW_MARGIN, -1), _HIGHEST_HU)
        window, reason = (black, white), f"the labels span {low:.0f} to {high:.0f} HU"
    choices.choose("preparation.window", window, reason)


def _choose_lesions(choices: Choices, data: Fingerprint) -> None:
    for name, label in data.labels.items():
        if label.spread > _LESION_SPREAD or _LESION_NAME.search(name):
            choices.choose("leave_out", ["lesions"], f"{name} may be a lesion, so made-up ones must not be ignored")
            return


def _choose_pixel(choices: Choices, data: Fingerprint, detail: float) -> float:
    whole_body = _BODY_MARGIN * math.sqrt(math.prod(data.body_mm) / _SLICE_PIXELS) / detail
    pixel_mm, reason = whole_body, "the whole body then fits in a slice, and every label is thick enough"
    if data.labels:
        thinnest = min(data.labels, key=lambda name: data.labels[name].thickness_mm)
        thickness = data.labels[thinnest].thickness_mm
        needs = {n: min(p.extent_mm, _EXTENT_IN_THICKNESSES * p.thickness_mm) for n, p in data.labels.items()}
        largest = max(needs, key=lambda name: needs[name])
        finest, why = max(
            (thickness / _PIXELS_ACROSS / detail, f"{thinnest} is only {thickness:.1f} mm thick"),
            (needs[largest] / _PATCH_SIDES[1] / detail, f"{thinnest} is thin, but {largest} must fit in a patch"),
        )
        if finest < _NEARLY * whole_body:
            pixel_mm, reason = finest, why
    if pixel_mm < _MOST_ENLARGED * data.pixel_mm:
        pixel_mm, reason = _MOST_ENLARGED * data.pixel_mm, f"the scans' own pixels are {data.pixel_mm:.2g} mm"
    return float(choices.choose("preparation.pixel_mm", _rounded(pixel_mm), reason))


def _choose_field(choices: Choices, data: Fingerprint, pixel_mm: float, detail: float) -> tuple[tuple[int, int], bool]:
    """The size of what the network sees, and whether that is the whole body."""
    needed_mm = np.maximum(data.body_mm, 2 * np.array(data.label_reach_mm))
    # Half a step of 16 pixels more than is needed, so that rounding never cuts a label off.
    sides = np.maximum(_BODY_MARGIN * np.array(data.body_mm) / pixel_mm, needed_mm / pixel_mm + 8)
    size = [_side(side) for side in sides]
    reason = "it holds the whole body"
    if math.prod(size) * _NEARLY > _SLICE_PIXELS * detail**2:
        side = np.clip(_PATCH_MARGIN * data.all_labels_mm / pixel_mm, *np.multiply(_PATCH_SIDES, detail))
        size, reason = [_side(side)] * 2, f"the labels together are {data.all_labels_mm:.0f} mm across"
    height, width = choices.choose("preparation.size", size, reason)
    if (np.multiply((height, width), pixel_mm) >= needed_mm).all():
        sampling = choices.choose("sampling", "slices", "each shows the whole body")
    else:
        sampling = choices.choose("sampling", "patches", "the body does not fit; every label is drawn equally often")
    if sampling == "patches":
        choices.choose("preparation.body_share", 0.999, "patches come from anywhere in the body")
        choices.choose("absent_dice", False, "a label that a batch lacks would be taught never to appear")
    else:
        choices.choose("preparation.body_share", 0.98, "the field grows for a larger patient")
    return (height, width), sampling == "slices"


def _choose_depth(choices: Choices, data: Fingerprint, pixel_mm: float, is_whole: bool) -> None:
    choices.choose("preparation.slice_mm", _rounded(_SLICE_STEP * pixel_mm), "thinner slices would only add time")
    if data.unknown_share > _MUCH_UNKNOWN:
        reason = "the neighbours of a drawn slice are not drawn"
        choices.choose("preparation.context_mm", 0, reason)
        choices.choose("bend_mm", 0, reason)
        return
    choices.choose("preparation.context_mm", _rounded(_CONTEXT * pixel_mm), "about four pixels")
    if is_whole:
        choices.choose("bend_mm", _rounded(_BEND * pixel_mm), "wavy cuts show the organs in new arrangements")
    else:
        choices.choose("bend_mm", 0, "a wavy cut would tear thin labels")


def _choose_contrast(choices: Choices, data: Fingerprint, preset: Recipe, pixel_mm: float) -> None:
    thin = [name for name, label in data.labels.items() if label.thickness_mm < _TOO_THIN_TO_REPAINT * pixel_mm]
    if thin and any(step["transform"] == "tissues" for step in preset.augmentation):
        choices.choose("as_scanned", _AS_SCANNED, f"{thin[0]} is too thin to be learnt from its shape alone")


def _choose_length(choices: Choices, data: Fingerprint, preset: Recipe, size: tuple[int, int], pixel_mm: float) -> None:
    cost = math.prod(size) / _SLICE_PIXELS / preset.detail**2
    if preset.network.kind == "resunet":
        thinnest = min((label.thickness_mm for label in data.labels.values()), default=0) / pixel_mm
        reason = f"the thinnest label is {thinnest:.0f} pixels thick"
        if choices.choose("network.options.full_resolution", thinnest < _FULL_RESOLUTION_PIXELS, reason):
            cost *= 1 + _COST_OF_A_CLASS * len(data.labels)
    most = max(preset.steps, min(_MOST_STEPS * preset.steps, _MOST_SMALL_STEPS))
    steps = round(min(preset.steps / cost, most), -2)
    choices.choose("steps", int(steps), "as many as take the preset's time")


def _side(pixels: float) -> int:
    """The nearest size that the networks take."""
    return int(np.clip(16 * round(pixels / 16), 32, 1024))


def _rounded(length_mm: float) -> float:
    return float(f"{length_mm:.2g}")
