"""The convolution block that both networks are made of, and its faster form for prediction."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class ConvNorm(nn.Module):
    """A zero-padded convolution, batch norm and, unless switched off, ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, relu: bool = True) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.relu = relu

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        return x.relu_() if self.relu else x


def head(inputs: int, classes: int) -> nn.Conv2d:
    """The last layer. It starts out leaning to background, as nearly every pixel is."""
    layer = nn.Conv2d(inputs, classes, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.bias[:1], 4.0)
    return layer


def frozen(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    """A copy for prediction only, with batch norm folded into the convolutions."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for block in network.modules():
        if isinstance(block, ConvNorm) and isinstance(block.norm, nn.BatchNorm2d):
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()
    return network.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
