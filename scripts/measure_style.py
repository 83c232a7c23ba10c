"""What StyleAug changes and what it keeps, on the slices of a labelled dataset: measure_style.py DATA"""

import sys

import numpy as np
import torch
from scipy import ndimage

import chromaseg
from chromaseg.augment import StyleAug
from chromaseg.prepare import Preparation, prepare

torch.manual_seed(0)
restyle, rows, originals = StyleAug(p=1), [], []
for case in chromaseg.find(sys.argv[1]).cases[::3]:
    scan = case.scan()
    truth, slices = case.truth(scan), prepare(scan, Preparation())
    livers = slices.sample(np.isin(truth.array, truth.labels["liver"]).astype(np.uint8)).numpy() > 0
    index = livers.sum((1, 2)).argmax()
    grey, inside = slices.images[index].float(), ndimage.binary_erosion(livers[index], iterations=3)

    def describe(image, inside=inside):
        texture = (image - ndimage.gaussian_filter(image, 2))[inside].std()
        return image[inside].mean(), texture, ndimage.gaussian_gradient_magnitude(image, 2).ravel()

    before = describe(grey.numpy())
    originals.append(before[2])
    for image in restyle(grey.expand(4, 1, -1, -1))[:, 0].numpy():
        after = describe(image)
        other = np.corrcoef(originals[-2], after[2])[0, 1] if len(originals) > 1 else np.nan
        rows.append([after[0] - before[0], after[1] / before[1], np.corrcoef(before[2], after[2])[0, 1], other])
names = (
    "change in the liver's grey level",
    "texture in the liver, times",
    "edges against the original",
    "against another scan",
)
for name, column in zip(names, np.transpose(rows), strict=True):
    print(f"{name}: " + ", ".join(f"{value:.2f}" for value in np.nanpercentile(column, (10, 50, 90))))
print(f"10th, 50th and 90th percentiles of {len(rows)} draws")
