"""BigAug on images and masks: nine transforms, each with p = 0.5.

The draws differ between libraries, so the check is the mean change per pixel. Peers get their nearest transforms.
"""

import numpy as np
import torch

from benchmarks.inputs import slices
from benchmarks.timing import seconds


def _measure(images, batches, augment):
    took = seconds(lambda: [augment(*batch)[0].shape for batch in batches], budget=4)
    change = [np.abs(np.asarray(augment(*batch)[0]) - np.asarray(batch[0])).mean() for batch in batches * 4]
    return {"seconds": took / len(images), "check": float(np.mean(change))}


def chromaseg(data, scratch):
    from chromaseg.augment import BigAug

    images, masks = slices(data)
    return _measure(images, list(zip(images.split(8), masks.split(8), strict=True)), BigAug())


def albumentations(data, scratch):
    import albumentations as A
    import cv2

    cv2.setNumThreads(1)
    pipeline = A.Compose(
        [
            A.GaussianBlur(sigma_limit=(0.25, 1.5)),
            A.UnsharpMask(sigma_limit=(0.25, 1.5), threshold=0),
            A.GaussNoise(std_range=(0.01, 0.1)),
            A.RandomBrightnessContrast(0.1, 0),
            A.RandomGamma((50, 450)),
            A.RandomBrightnessContrast(0.1, 0.1),
            A.Rotate(20),
            A.Affine(scale=(0.4, 1.6), keep_ratio=True),
            A.ElasticTransform(alpha=500, sigma=11.5, approximate=True, noise_distribution="uniform"),
        ],
        seed=0,
    )
    images, masks = (part[:, 0].numpy() for part in slices(data))
    return _measure(images, list(zip(images, masks, strict=True)), lambda i, m: [*pipeline(image=i, mask=m).values()])


def monai_pipeline():
    from monai import transforms as T

    both = {"keys": ("image", "mask"), "mode": ("bilinear", "nearest"), "padding_mode": "zeros", "prob": 0.5}
    clip = T.Lambdad("image", lambda x: x.clamp(0, 1))
    return T.Compose(
        [
            T.RandGaussianSmoothd("image", (0.25, 1.5), (0.25, 1.5), prob=0.5),
            T.RandGaussianSharpend("image", prob=0.5),
            T.RandGaussianNoised("image", 0.5, std=0.1),
            T.RandShiftIntensityd("image", 0.1, prob=0.5),
            clip,
            T.RandAdjustContrastd("image", 0.5, (0.5, 4.5)),
            T.RandScaleIntensityd("image", 0.1, prob=0.5),
            clip,
            T.RandAffined(
                rotate_range=0.35, scale_range=0.6, spatial_size=(256, 256), cache_grid=True, **both | {"prob": 0.75}
            ),
            T.Rand2DElasticd(spacing=(20, 20), magnitude_range=(0, 0.7), **both),
        ]
    )


def monai(data, scratch):
    from monai.data import set_track_meta

    set_track_meta(False)
    pipeline, (images, masks) = monai_pipeline(), slices(data)
    return _measure(
        images, list(zip(images, masks, strict=True)), lambda i, m: [*pipeline({"image": i, "mask": m}).values()]
    )


def kornia(data, scratch):
    import kornia.augmentation as K

    pipeline = K.AugmentationSequential(
        K.RandomGaussianBlur(9, (0.25, 1.5)),
        K.RandomSharpness(2.0),
        K.RandomGaussianNoise(std=0.055),
        K.RandomBrightness((0.9, 1.1), p=0.5),
        K.RandomContrast((0.9, 1.1), p=0.5),
        K.RandomGamma((0.5, 4.5), p=0.5),
        K.RandomAffine(20, scale=(0.4, 1.6), p=0.75),
        K.RandomElasticTransform((63, 63), (11.5, 11.5), (4.0, 4.0)),
        data_keys=["input", "mask"],
    )
    images, masks = slices(data, 16)
    with torch.no_grad():
        return _measure(images, list(zip(images.split(8), masks.float().split(8), strict=True)), pipeline)
