"""The CHAOS sample prediction against its truth: all of our scores, and only the Hausdorff distance of each peer."""

import numpy as np

from benchmarks.inputs import ct
from benchmarks.timing import seconds
from chromaseg import read_mask, score


def _pair(data):
    scan, truth = ct(data)
    return read_mask(data / "chaos_sample_prediction/CT/0/Results", scan), truth


def _arrays(data):
    masks = _pair(data)
    return [np.ascontiguousarray(mask.array.T > 0) for mask in masks], masks[0].spacing[::-1].tolist()


def _measure(hausdorff):
    return {"seconds": seconds(hausdorff, 1.5), "check": float(hausdorff())}


def chromaseg(data, scratch):
    masks = _pair(data)
    return _measure(lambda: score(*masks)["liver"].hausdorff_mm)


def monai(data, scratch):
    import torch
    from monai.metrics import compute_hausdorff_distance

    arrays, spacing = _arrays(data)
    tensors = [torch.from_numpy(array)[None, None] for array in arrays]
    return _measure(lambda: compute_hausdorff_distance(*tensors, include_background=True, spacing=spacing))


def surface_distance(data, scratch):
    from surface_distance import compute_robust_hausdorff, compute_surface_distances

    arrays, spacing = _arrays(data)
    return _measure(lambda: compute_robust_hausdorff(compute_surface_distances(*arrays, spacing), 100))


def simpleitk(data, scratch):
    import SimpleITK as sitk

    arrays, spacing = _arrays(data)
    images, tool = (
        [sitk.GetImageFromArray(array.view(np.uint8)) for array in arrays],
        sitk.HausdorffDistanceImageFilter(),
    )
    for image in images:
        image.SetSpacing(spacing[::-1])
    return _measure(lambda: tool.Execute(*images) or tool.GetHausdorffDistance())
