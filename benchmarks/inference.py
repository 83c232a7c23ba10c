"""The paper's U-Net at width 16 on 256x256 slices, with one set of weights. Peers get their best batch size."""

import torch

from benchmarks.inputs import CT, slices
from benchmarks.timing import seconds
from chromaseg import Segmenter, export_onnx, train

SETTINGS = {"preset": "paper-small", "strategy": "none", "validation": 0, "preparation": {"size": [256, 256]}}


def setup(data, scratch):
    if not (scratch / "unet").exists():
        export_onnx(train(data / CT, scratch / "unet", config=SETTINGS, steps=80), scratch / "unet.onnx")
    return {}


def _measure(data, run, batches):
    images = slices(data, 32)[0]
    with torch.inference_mode():
        took = min(seconds(lambda n=n: [run(part) for part in images.split(n)], 1.5) for n in batches)
        return {"seconds": took / len(images), "check": sum(float((run(part) > 0.5).sum()) for part in images.split(1))}


def chromaseg(data, scratch):
    model = Segmenter.load(scratch / "unet", "cpu")
    return _measure(data, model.slice_model, [model.batch_size(256 * 256)])


def onnxruntime(data, scratch):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = ort.InferenceSession(scratch / "unet.onnx", options, providers=["CPUExecutionProvider"])
    return _measure(data, lambda part: session.run(None, {"slices": part.numpy()})[0], [1, 4])


def monai(data, scratch):
    from monai.inferers import SimpleInferer

    network, inferer = Segmenter.load(scratch / "unet", "cpu").network.eval(), SimpleInferer()
    return _measure(data, lambda part: inferer(part, network).softmax(1)[:, 1], [1, 4])
