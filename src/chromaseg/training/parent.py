"""Going on from a model, with `--init` or `adapt`: what is kept of it, and what cannot be changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from chromaseg._support.errors import InputError
from chromaseg._support.settings import merged
from chromaseg.augment import strategy as strategies
from chromaseg.model.config import ModelConfig
from chromaseg.model.ensemble import Ensemble
from chromaseg.model.segmenter import Segmenter
from chromaseg.training import migrate
from chromaseg.training.recipe import DEFAULT_PRESET, preset_values
from chromaseg.training.request import LOCAL, Request

_GENTLE_RATE = 1e-3
"""The highest rate for a network that is already trained. One that suits random weights would undo what it learnt."""
_FINE_TUNING = {"steps": 600, "epoch_steps": 100, "schedule": "cosine", "rank_colormaps": False, "blend": 0}
_OF_THE_DATA = ("sparse", "partial", "self_training")
"""Settings that describe the data that the model was trained on, and not the new data."""
_LAYOUT = ("sampling", "absent_dice", "bend_mm", "as_scanned")
"""Settings that the planner chose to go with the preparation, and so stay with it."""
_ADAPTING = {"steps": 400, "learning_rate": 5e-4, "blend": 0.4}
"""With no labels in the batch to hold it, the starting weights temper the errors in the model's own masks."""
_NEED_LABELS = ("validation", "keep", "rank_colormaps", "other_labels", "margin")
"""Settings that act only on scans with labels, so not in `adapt`."""


def settings_for(request: Request, model: Segmenter) -> dict[str, Any]:
    """The model's own settings, shorter and gentler, or else a named preset's; then the user's.

    The network and preparation are always the model's, and so is the augmentation unless the user names a strategy.
    """
    if isinstance(model, Ensemble):
        raise InputError("an ensemble can only predict; give one model to go on from")
    asked, own = dict(request.settings), _own_settings(model.config)
    if preset := asked.pop("preset", None):
        settings = preset_values(str(preset)) | {"strategy": own["strategy"]}
        settings |= {name: own[name] for name in ("colormap", "augmentation") if name in own}
        if settings.get("planned"):  # The model's own plan stands in for a new one.
            settings |= {name: own[name] for name in ("network", "preparation", *_LAYOUT) if name in own}
    else:
        settings = own | _FINE_TUNING | {"learning_rate": min(own["learning_rate"], _GENTLE_RATE)}
        settings |= _ADAPTING if request.verb == "adapt" else {}
    settings = merged(settings | {"encoder": "", "style_weights": ""}, asked)
    if "strategy" in asked:
        settings.pop("augmentation", None)
    elif _used_style_weights(own):
        if "style_weights" not in asked:
            raise InputError(
                "the starting model was trained with StyleAug weights from a folder; name it again as style_weights, "
                "or name another strategy"
            )
        steps = settings["augmentation"]
        settings["augmentation"] = [
            step | {"weights": None} if step["transform"] == "style" else step for step in steps
        ]
    _refuse_what_cannot_change(request, settings, model.config)
    return settings | {"network": model.config.network, "preparation": model.config.preparation}


def check_channels(model: Segmenter, steps: Sequence[dict[str, Any]]) -> None:
    """Refuse an augmentation that gives the model other channels than it takes."""
    if strategies.has_colormap(steps) != bool(model.config.colormap):
        how = "with" if model.config.colormap else "without"
        raise InputError(f"strategy: the starting model was trained {how} cmap, so this run must be")


def provenance(model: Segmenter) -> dict[str, Any]:
    """What a model that goes on from `model` records of it."""
    return {"digest": model.digest(), "licence": model.config.licence}


def _own_settings(config: ModelConfig) -> dict[str, Any]:
    """What the model was trained with. One that was put together by hand has no record, and gets the default's."""
    fixed: dict[str, Any] = {"network": config.network.model_dump(), "preparation": config.preparation.model_dump()}
    fixed |= {"colormap": config.colormap} if config.colormap else {}
    if "recipe" not in config.training:
        return preset_values(DEFAULT_PRESET) | fixed | ({"strategy": "ex+cmap"} if config.colormap else {})
    steps = migrate.steps_of_model(config.format_version, config.training["augmentation"])
    recipe = {name: value for name, value in config.training["recipe"].items() if name not in _OF_THE_DATA}
    return recipe | fixed | {"augmentation": steps, "leave_out": ()}


def _used_style_weights(own: Mapping[str, Any]) -> bool:
    styles = [step for step in own.get("augmentation", ()) if step["transform"] == "style"]
    return any(str(own.get("style_weights") or step.get("weights")).startswith(LOCAL) for step in styles)


def _refuse_what_cannot_change(request: Request, settings: Mapping[str, Any], config: ModelConfig) -> None:
    for section in ("network", "preparation"):
        kept, wanted = getattr(config, section).model_dump(mode="json"), to_jsonable_python(settings.get(section, {}))
        if not isinstance(wanted, dict):
            raise InputError(f"{section} should be a section of settings")
        for name, value in wanted.items():
            if name not in kept:
                raise InputError(f"unknown setting '{section}.{name}'; check its spelling and its section")
            if value != kept[name]:
                culprit = "it" if name in request.settings.get(section, {}) else "the preset"
                raise InputError(
                    f"{section}.{name} is {kept[name]!r} in the starting model, and cannot become {value!r}; "
                    f"leave {culprit} out"
                )
    if settings["encoder"]:
        raise InputError("encoder cannot be set, since the weights come from the starting model; leave it out")
    if request.verb == "adapt" and (unusable := [name for name in _NEED_LABELS if name in request.settings]):
        raise InputError(f"{unusable[0]} cannot be set, since adapting has no labels; leave it out")
