"""Learn to segment organs in one imaging modality, then segment another.

Names are imported when first used, so that work which needs no network does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from chromaseg import augment as augment
    from chromaseg.cohort import predict as predict
    from chromaseg.datasets import find as find
    from chromaseg.errors import InputError as InputError
    from chromaseg.export import export_onnx as export_onnx
    from chromaseg.inspection import inspect as inspect
    from chromaseg.io import read as read
    from chromaseg.io import read_mask as read_mask
    from chromaseg.io import write as write
    from chromaseg.metrics.evaluation import evaluate as evaluate
    from chromaseg.metrics.scores import score as score
    from chromaseg.segmenter import Segmenter as Segmenter
    from chromaseg.study.runner import run_study as run_study
    from chromaseg.training.adaptation import adapt as adapt
    from chromaseg.training.run import train as train
    from chromaseg.volume import Volume as Volume

_HOMES = {
    "InputError": "errors",
    "Segmenter": "segmenter",
    "Volume": "volume",
    "adapt": "training.adaptation",
    "evaluate": "metrics.evaluation",
    "export_onnx": "export",
    "find": "datasets",
    "inspect": "inspection",
    "predict": "cohort",
    "read": "io",
    "read_mask": "io",
    "run_study": "study.runner",
    "score": "metrics.scores",
    "train": "training.run",
    "write": "io",
}


def __getattr__(name: str) -> Any:
    if name == "augment":
        return import_module("chromaseg.augment")
    if name in _HOMES:
        return getattr(import_module(f"chromaseg.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'chromaseg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, "augment", "__version__"]
