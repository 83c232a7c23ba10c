"""The MONAI script that `chromaseg predict` is timed against: DICOM_FOLDER RUN OUTPUT_FOLDER."""

import sys

import torch
from monai import transforms as T
from monai.data import MetaTensor
from safetensors.torch import load_file

from chromaseg.networks.unet import UNet

folder, run, output = sys.argv[1:]
network = UNet(1, 2, 16).eval()
network.load_state_dict(load_file(f"{run}/model.safetensors"))
scan = T.Compose([T.LoadImage(reader="PydicomReader", ensure_channel_first=True), T.Orientation("LPS")])(folder)
planes = T.ScaleIntensity(channel_wise=True)(scan[0].as_tensor().permute(2, 1, 0).clamp(-1024, 3071))
small = torch.nn.functional.interpolate(torch.as_tensor(planes)[:, None], (256, 256), mode="bilinear", antialias=True)
with torch.inference_mode():
    found = torch.cat([network(part).softmax(1)[:, 1:] for part in small.split(1)])
    mask = torch.nn.functional.interpolate(found, planes.shape[1:], mode="bilinear") > 0.5
result = MetaTensor(mask.permute(1, 3, 2, 0).byte(), meta=scan.meta)
T.SaveImage(output, output_dtype="uint8", separate_folder=False, print_log=False)(result)
