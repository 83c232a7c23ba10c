"""What a run says of itself when it ends: on screen, and in its model card."""

import re
from collections.abc import Sequence

from chromaseg._support.progress import counted
from chromaseg.model.config import ModelConfig
from chromaseg.training.plan import Plan
from chromaseg.training.validation import LabelScore

MODEL_CARD = "README.md"
"""The name under which model hubs and archives show it."""
_SIMULATED = (
    "The simulated contrasts are those same scans under other grey-level curves. They hint at robustness, and are no "
    "score on another modality."
)


def closing_lines(config: ModelConfig, scores: Sequence[LabelScore], dropped: Sequence[str]) -> list[str]:
    """The validation table, the clean-up rules and any label that is never found. `dropped` is as for `model_card`."""
    lines = _validation(scores)
    lines += [f"clean-up of {line}" for line in _cleanup(config, dropped)] if config.cleanup or dropped else []
    return lines + _never_found(scores)


def model_card(
    config: ModelConfig, plan: Plan, scans: int, scores: Sequence[LabelScore], dropped: Sequence[str]
) -> str:
    """A page in Markdown that names no patient and no path. `dropped` has the labels whose clean-up was reduced."""
    record = config.training
    start = _plain(plan.recipe.encoder or "random weights")
    if "parent" in record:
        start = f"the model with the digest {record['parent']['digest']}"
    patients = f"{len(plan.split.train)} training and {len(plan.split.validation)} validation patients"
    adapted_on = record.get("adapted_on")
    facts = {
        "labels": ", ".join(f"{number} {_plain(name)}" for number, name in enumerate(config.labels, 1)),
        "labelled data": f"{counted(scans, 'scan')}, of {patients}" if scans else "none in this run",
        "unlabelled data": f"{counted(adapted_on, 'scan')}, model-labelled" if adapted_on else "none",
        "modalities seen": ", ".join(record["modalities"]),
        "recipe": _plain(
            f"preset {plan.recipe.preset}, strategy {plan.recipe.strategy}, network {config.network.kind}, "
            f"seed {plan.recipe.seed}"
        ),
        "started from": start,
        "licence": _plain(config.licence) or "not stated: the terms of its training data apply",
        "made by": f"chromaseg {record['chromaseg']}",
    }
    page = ["# A chromaseg model", "", "For research only. Its masks need review.", ""]
    page += ["    chromaseg predict SCANS -o masks --model THIS_FOLDER", "", "| | |", "|---|---|"]
    page += [f"| {name} | {value} |" for name, value in facts.items()]
    sections = {
        "Plan": plan.choices() or ["The settings are those of the preset or the starting model; config.json has them."],
        "Validation": _validation(scores) + _never_found(scores),
        "Clean-up": _cleanup(config, dropped),
    }
    for title, lines in sections.items():
        page += ["", f"## {title}", "", *("    " + " ".join(line.splitlines()) for line in lines)]
    return "\n".join(page) + "\n"


def _validation(scores: Sequence[LabelScore]) -> list[str]:
    if not scores:
        return ["No patient was held out, so there is no validation score."]
    header = ["label", "scans", "Dice", "HD95 mm", *(f"simulated: {name}" for name in scores[0].simulated_dice)]
    rows = [header]
    for score in scores:
        simulated = [_number(value, 3) for value in score.simulated_dice.values()]
        rows.append([score.label, str(score.scans), _number(score.dice, 3), _number(score.hd95_mm, 1), *simulated])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return ["The validation patients' whole scans, in 3D. They also helped choose the clean-up.", *table, _SIMULATED]


def _cleanup(config: ModelConfig, dropped: Sequence[str]) -> list[str]:
    lines = []
    for name in config.labels:
        rule = config.cleanup.get(name)
        why = " (more lowered the validation Dice)" if name in dropped else ""
        lines.append(f"{name}: {rule.in_words() if rule else 'none'}{why}")
    return lines


def _never_found(scores: Sequence[LabelScore]) -> list[str]:
    return [
        f"{score.label} is never found in the validation patients. Check its masks with `chromaseg inspect`; "
        "then try more --steps, or a model for it alone with --label"
        for score in scores
        if score.never_found
    ]


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _plain(text: str) -> str:
    """Users' text, which Markdown then shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))
