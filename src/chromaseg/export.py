"""A model as ONNX, and the same model run by onnxruntime."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor

from chromaseg.errors import InputError
from chromaseg.files import PathLike, refuse_existing, write_bytes
from chromaseg.segmenter import Segmenter, SliceModel


def export_onnx(model: Segmenter | PathLike | None, path: PathLike) -> None:
    """Write the step from prepared slices to probabilities, colormap included. The config is in the metadata."""
    path = Path(path)
    refuse_existing(path)
    try:
        import onnx
        import onnxscript  # noqa: F401
    except ImportError:
        raise InputError("export needs two more packages: pip install onnx onnxscript") from None
    model = model if isinstance(model, Segmenter) else Segmenter.load(model, "cpu")
    preparation = model.config.preparation
    example = torch.zeros(2, preparation.channels, *preparation.size)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            SliceModel(model.network, model.config, torch.float32, portable=True).cpu().eval(),
            (example,),
            input_names=["slices"],
            output_names=["probabilities"],
            dynamic_shapes=(free,),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of this machine.
    onnx.helper.set_model_props(graph, {"chromaseg": model.config.model_dump_json()})
    write_bytes(path, graph.SerializeToString())


def with_onnxruntime(model: Segmenter, path: PathLike) -> Segmenter:
    """`model`, with the exported file in place of its network. Preparation and clean-up stay the same code."""
    import onnxruntime

    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])

    def run(slices: Tensor) -> Tensor:
        return torch.from_numpy(session.run(None, {"slices": slices.cpu().numpy()})[0])

    result = model.changed()
    result.slice_model = run
    return result
