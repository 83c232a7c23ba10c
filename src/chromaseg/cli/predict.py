import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from chromaseg.cli import options
from chromaseg.cli.output import number, print_table


def run(
    data: options.Data,
    output: Annotated[Path, Option("-o", "--output", help="A .nii.gz, .nrrd or .dcm file, or a folder.")],
    model: Annotated[str, Option(help="A run folder. The bundled model finds liver, kidneys and spleen.")] = "bundled",
    file_format: Annotated[
        str, Option("--format", help="For a folder: nii.gz, nii, nrrd, seg.nrrd or dcm.")
    ] = "nii.gz",
    uncertainty: Annotated[
        bool, Option("--uncertainty", help="Also write a map of where the model is unsure.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace masks that are already there.")] = False,
    series: options.Series = None,
    modality: options.Modality = None,
    device: options.Device = None,
) -> None:
    """Segment scans: a mask, volumes and an overlay for each."""
    from chromaseg import find, predict

    dataset = find(data, series or (), modality)
    results = predict(
        dataset,
        output,
        options.model_folder(model),
        file_format=file_format,
        uncertainty=uncertainty,
        overwrite=overwrite,
        device=device,
    )
    if done := [result for result in results if not result.error]:
        header = ["case", "modality", "confidence", *(f"{name} mL" for name in done[0].volumes_ml)]
        print_table(
            header,
            [
                [r.name, r.modality, number(r.confidence, 2), *(number(ml, 1) for ml in r.volumes_ml.values())]
                for r in done
            ],
            left=2,
        )
    for result in results:
        for line in (
            [f"error: {result.name}: {result.error}"]
            if result.error
            else [f"note: {result.name}: {n}" for n in result.notes]
        ):
            print(line, file=sys.stderr)
    if len(done) < len(results):
        raise Exit(1)
