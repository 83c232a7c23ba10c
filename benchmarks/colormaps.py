"""CmapAug: float slices in, a random map for each, RGB out."""

import random

import numpy as np

from benchmarks.inputs import slices
from benchmarks.timing import seconds
from chromaseg.augment import COLORMAPS, CmapAug


def chromaseg(data, scratch):
    images, module = slices(data)[0], CmapAug()
    took = seconds(lambda: [module(batch).shape for batch in images.split(8)])
    return {"seconds": took / len(images), "check": float(module.eval()(images).double().mean())}


def matplotlib(data, scratch):
    from matplotlib import colormaps

    images, maps = slices(data)[0][:, 0].numpy(), [colormaps[name] for name in COLORMAPS]
    took = seconds(lambda: [random.choice(maps)(image)[..., :3].shape for image in images])
    return {"seconds": took / len(images), "check": float(np.mean(colormaps["gnuplot2"](images)[..., :3]))}
