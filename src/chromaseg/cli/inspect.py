"""`chromaseg inspect`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from chromaseg._support.files import natural
from chromaseg._support.progress import counted
from chromaseg.cli import options
from chromaseg.cli.output import print_json, print_table

if TYPE_CHECKING:
    from chromaseg.workflows.inspect import CaseReport, PlanReport, Report

_HEADER = ("case", "patient", "series", "modality", "voxels", "mm", "axes", "labels")


def run(
    data: options.Data,
    series: options.Series = None,
    modality: options.Modality = None,
    label_dir: options.LabelDir = None,
    plan: Annotated[bool, Option("--plan", help="Also show what `train` would choose, and why.")] = False,
    label: options.Labels = None,
    preset: Annotated[str | None, Option(help="With --plan, as for `train`.")] = None,
    config: options.Config = None,
    sparse: Annotated[bool, Option("--sparse", help="With --plan, as for `train`.")] = False,
    partial: Annotated[bool, Option("--partial", help="With --plan, as for `train`.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the cases that were found, and what is wrong with them."""
    from chromaseg import find, inspect

    dataset = find(data, series or (), modality, label_dir)
    report = inspect(
        dataset, plan=plan, labels=label or (), preset=preset, config=config, sparse=sparse, partial=partial
    )
    if as_json:
        print_json(report)
    else:
        _print(report)
    if report["problems"]:
        raise Exit(1)


def _print(report: "Report") -> None:
    print(f"{report['layout']}: {counted(len(report['cases']), 'scan')} of {counted(report['patients'], 'patient')}")
    by_patient = sorted(report["cases"], key=lambda case: natural(case["patient"]))
    print_table(_HEADER, [_row(case) for case in by_patient], left=len(_HEADER))
    for note in [*report["notes"], *_case_notes(report["cases"]), *_label_advice(report["cases"])]:
        print(f"note: {note}")
    if plan := report.get("plan"):
        _print_plan(plan)
    for problem in report["problems"]:
        print(f"problem: {problem}")


def _print_plan(plan: "PlanReport") -> None:
    split, recipe = plan["split"], plan["recipe"]
    alongside = f", and {', '.join(plan['other_labels'])} alongside" if plan["other_labels"] else ""
    print(f"\nplan: learn {', '.join(plan['labels'])}{alongside}")
    print(f"plan: train on {len(split['train'])} patients, and validate on {', '.join(split['validation']) or 'none'}")
    print(f"plan: the strategy {recipe['strategy']}, for {_length(recipe)}")
    print(
        *plan["choices"] or ["plan: the data decides no setting, since the preset or your settings fix them"], sep="\n"
    )


def _length(recipe: dict[str, Any]) -> str:
    return f"{recipe['steps']} steps" if recipe["steps"] else f"{recipe['epochs']} epochs"


def _row(case: "CaseReport") -> list[str]:
    shape = "x".join(str(side) for side in case["shape"] or ())
    spacing = "x".join(f"{step:.3g}" for step in case["spacing_mm"] or ())
    labels = []
    for name, label in case["labels"].items():
        labels.append(name if name.isdecimal() else f"{name}={','.join(map(str, label['values']))}")
    cells = [case["case"], case["patient"], case["series"], case["modality"], shape, spacing, case["axes"]]
    return [cell or "-" for cell in (*cells, " ".join(labels))]


def _case_notes(cases: list["CaseReport"]) -> Iterator[str]:
    """Each note once, with the cases that it is about."""
    cases_with: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        notes = list(case["notes"])
        if case["missing_labels"]:
            notes.append(f"its mask lacks {', '.join(case['missing_labels'])}")
        if found := case["sparse"]:
            notes.append(f"its mask looks sparse: {found['drawn']} of {found['slices']} slices are drawn")
        if case["ignored_percent"]:
            notes.append(f"{case['ignored_percent']:.3g}% of its mask is marked `ignore`")
        for note in notes:
            cases_with[note].append(case["case"])
    for note, names in cases_with.items():
        is_about_all = len(names) == len(cases) > 1
        yield f"{'each case' if is_about_all else ', '.join(names)}: {note}"


def _label_advice(cases: list["CaseReport"]) -> Iterator[str]:
    cases = [case for case in cases if case["modality"] != "mask"]  # Masks without scans cannot be trained on.
    if any(case["missing_labels"] for case in cases):
        yield "a label that a mask lacks is taught as absent; if it was only left undrawn, train with --partial"
    if any(case["sparse"] for case in cases):
        yield "if the slices between the drawn ones were left undrawn, train with --sparse"
