"""The settings of a training run. A preset is a part of a recipe, in TOML."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from chromaseg._support.errors import InputError
from chromaseg._support.settings import LISTED, Settings, merged, read_toml
from chromaseg.augment.cmap import Colormap
from chromaseg.networks import Network
from chromaseg.prepare import Preparation

PRESETS = Path(__file__).parent / "presets"
DEFAULT_PRESET = "standard"


class Recipe(Settings):
    """Every setting of a run. docs/training.md describes each.

    Stored plans lack the settings that were added after them, so a new setting's default must mean the behaviour
    that there was without it. Better values belong in the presets or the planner.
    """

    preset: str
    planned: bool = False
    """Whether the planner fits the preset to the data."""
    detail: float = Field(1, ge=0.25, le=4)
    network: Network
    preparation: Preparation
    strategy: str
    """Only a name. `augmentation` is what runs."""
    leave_out: Annotated[tuple[str, ...], LISTED] = ()
    augmentation: list[dict[str, Any]] = Field([])
    """The strategy's steps, each with all its arguments. The planner fills them in."""
    as_scanned: float = Field(0, ge=0, lt=1)
    """The share of each batch that gets only the strategy's spatial steps, and so keeps its own contrast."""
    colormap: Colormap = "gnuplot2"
    rank_colormaps: bool = False
    style_weights: str = ""
    encoder: str = ""
    seed: int = Field(0, ge=0, lt=2**32)
    epochs: int = Field(100, ge=1)
    steps: int = Field(0, ge=0)
    epoch_steps: int = Field(0, ge=0)
    batch_size: int = Field(ge=2, le=1024)
    learning_rate: float = Field(gt=0)
    encoder_rate: float = Field(1, ge=0)
    weight_decay: float = Field(0, ge=0)
    schedule: Literal["constant", "cosine"] = "constant"
    cross_entropy: float = Field(0, ge=0)
    absent_dice: bool = True
    sampling: Literal["slices", "patches"] = "slices"
    focus: float = Field(1, ge=1)
    bend_mm: float = Field(0, ge=0, le=100)
    other_labels: bool = False
    sparse: bool = False
    partial: bool = False
    completions: int = Field(0, ge=0, le=100)
    self_training: float = Field(0.375, gt=0, le=1)
    """The share of the steps, in a run that has unlabelled scans."""
    self_training_rate: float = Field(1e-3, gt=0)
    """The highest learning rate of those steps, where they follow steps on the labels alone."""
    rounds: int = Field(1, ge=1, le=100)
    unlabelled_leave_out: Annotated[tuple[str, ...], LISTED] = ("decoys", "grow", "tissues", "vessels", "lesions")
    validation: float = Field(0.2, ge=0, lt=1)
    keep: Literal["best", "last"] = "best"
    blend: float = Field(0, ge=0, lt=1)
    cleanup: bool = False
    margin: float = Field(0, ge=0, le=1)


def preset_values(name: str) -> dict[str, Any]:
    """The settings that the preset `name` fixes, with those of the preset that it is `like`."""
    known = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    if name.lower() not in known:
        raise InputError(f"unknown preset {name!r}; use one of {', '.join(known)}")
    values = read_toml(known[name.lower()])
    base = preset_values(values.pop("like")) if "like" in values else {}
    return merged(base, values) | {"preset": name.lower()}
