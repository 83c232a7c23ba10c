"""`chromaseg adapt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from chromaseg._support.progress import counted
from chromaseg.cli import options


def run(
    model: Annotated[str, Argument(help="A run, a zip, hf:OWNER/NAME or `bundled`.")],
    data: options.Data,
    output: options.Run,
    source: Annotated[
        list[Path] | None, Option(help="The labelled data that the model was trained on, to keep in each batch.")
    ] = None,
    label: options.Labels = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    config: options.Config = None,
    plugin: options.Plugins = None,
    series: options.Series = None,
    modality: options.Modality = None,
    device: options.Device = None,
) -> None:
    """Improve a model from unlabelled scans of the target modality."""
    from chromaseg import adapt, find
    from chromaseg._support import plugins

    plugins.load(plugin)
    dataset = find(data, series or (), modality)
    adapt(
        model,
        dataset,
        output,
        source=source or None,
        labels=label or (),
        steps=steps,
        seed=seed,
        config=config,
        device=device,
    )
    scans = counted(len(dataset.cases), "target scan")
    print(f"{output}: adapted on {scans}. Score it on other patients, and report it as adapted.")
