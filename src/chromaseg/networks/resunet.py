"""ResNet-18 up to its third stage, with a thin decoder. Its scores are at half the input's resolution."""

import re
from collections.abc import Mapping

from torch import Tensor, nn
from torch.nn import functional as F

from chromaseg.networks.blocks import ConvNorm, head


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = ConvNorm(inputs, outputs, 3, stride), ConvNorm(outputs, outputs)
        self.shortcut = ConvNorm(inputs, outputs, 1, stride, relu=False) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x), plus=self.shortcut(x))


class _Merge(nn.Module):
    def __init__(self, deep: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.deep, self.skip = ConvNorm(deep, outputs, 1, relu=False), nn.Conv2d(skip, outputs, 1)
        self.mix = ConvNorm(outputs, outputs)

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:
        return self.mix((F.interpolate(self.deep(deep), scale_factor=2.0) + self.skip(skip)).relu_())


class ResUNet(nn.Module):
    def __init__(self, channels: int, classes: int, width: int = 32) -> None:
        super().__init__()
        stages = (nn.Sequential(_Residual(a, b), _Residual(b, b)) for a, b in ((64, 64), (64, 128), (128, 256)))
        self.encoder = nn.ModuleList([ConvNorm(channels, 64, 7, 2), *stages])
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.decoder = nn.ModuleList(
            [_Merge(256, 128, 4 * width), _Merge(4 * width, 64, 2 * width), _Merge(2 * width, 64, width)]
        )
        self.head = head(width, classes)

    def forward(self, x: Tensor) -> Tensor:
        x, skips = (x - 0.45) / 0.225, []
        for number, stage in enumerate(self.encoder):
            skips.append(x := stage(self.pool(x) if number == 1 else x))
        for merge, skip in zip(self.decoder, skips[-2::-1], strict=True):
            x = merge(x, skip)
        return self.head(x)

    def load_encoder(self, resnet: Mapping[str, Tensor], colour: bool) -> None:
        """Take the weights of a torchvision or timm ResNet-18. With context slices, the middle one counts most."""
        weights = {}
        for name in self.encoder.state_dict():
            theirs = re.sub(r"^0\.conv", "conv1", re.sub(r"^0\.norm", "bn1", name))
            for ours, other in _BLOCK_NAMES.items():
                theirs = theirs.replace(ours, other)
            weights[name] = resnet[theirs if name.startswith("0") else f"layer{theirs}"]
        stem = weights["0.conv.weight"] if colour else weights["0.conv.weight"].sum(1, keepdim=True)
        if self.encoder.state_dict()["0.conv.weight"].shape != stem.shape:
            stem = (stem[:, None] * stem.new_tensor([0.15, 0.7, 0.15])[:, None, None, None]).flatten(1, 2)
        self.encoder.load_state_dict(weights | {"0.conv.weight": stem})


_BLOCK_NAMES = {"first.conv": "conv1", "first.norm": "bn1", "second.conv": "conv2", "second.norm": "bn2"}
_BLOCK_NAMES |= {"shortcut.conv": "downsample.0", "shortcut.norm": "downsample.1"}
