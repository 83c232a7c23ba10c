from typer import Exit

from chromaseg.cli import options
from chromaseg.cli.output import print_json, print_table


def run(
    data: options.Data,
    series: options.Series = None,
    modality: options.Modality = None,
    label_dir: options.LabelDir = None,
    as_json: options.Json = False,
) -> None:
    """Show the cases that were found, and what is wrong with them."""
    from chromaseg import find, inspect

    found = inspect(find(data, series or (), modality, label_dir))
    if as_json:
        print_json(found)
    else:
        print(f"{found['layout']}: {len(found['cases'])} scans of {found['patients']} patients")
        print_table(
            ("case", "patient", "series", "modality", "voxels", "mm", "axes", "labels"),
            [*map(_row, found["cases"])],
            left=8,
        )
        notes = [f"{case['case']}: {note}" for case in found["cases"] for note in case["notes"]]
        for line in [f"note: {note}" for note in found["notes"] + notes] + [f"problem: {p}" for p in found["problems"]]:
            print(line)
    if found["problems"]:
        raise Exit(1)


def _row(case: dict) -> list[str]:
    shape, spacing = (
        "x".join(f"{v:.{digits}g}" for v in case[name] or ()) for name, digits in (("shape", 6), ("spacing_mm", 3))
    )
    labels = " ".join(
        n if n.isdecimal() else f"{n}={','.join(map(str, v['values']))}" for n, v in case["labels"].items()
    )
    cells = case["case"], case["patient"], case["series"], case["modality"], shape, spacing, case["axes"], labels
    return [cell or "-" for cell in cells]
