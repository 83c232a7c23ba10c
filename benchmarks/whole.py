"""From the CHAOS CT's DICOM folder to a saved mask, as a whole process. The check is the mask's Dice."""

import statistics
import sys

from benchmarks import inference
from benchmarks.inputs import CT
from benchmarks.timing import process

setup = inference.setup


def _measure(data, output, command):
    from chromaseg import evaluate

    runs = [process([sys.executable, *command], 2) for _ in range(3)]
    dice = evaluate(next(output.glob("*.nii.gz")), data / CT).summary["liver"]["dice"]
    return {"seconds": statistics.median(run[0] for run in runs), "check": dice, "own_peak_mb": runs[-1][1]}


def _ours(data, output, model):
    options = "-o", output / "mask.nii.gz", "--overwrite", "--model", model
    return _measure(data, output, ["-m", "chromaseg", "predict", data / CT / "DICOM_anon", *options])


def chromaseg(data, scratch):
    return _ours(data, scratch / "ours", scratch / "unet")


def monai(data, scratch):
    command = "-m", "benchmarks.monai_predict", data / CT / "DICOM_anon", scratch / "unet", scratch / "monai"
    return _measure(data, scratch / "monai", command)
