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


class _Packed(nn.Module):
    """A convolution and its ReLU as one oneDNN call, on weights that are laid out for it once."""

    def __init__(self, conv: nn.Conv2d, relu: bool) -> None:
        super().__init__()
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        weight = torch.ops.mkldnn._reorder_convolution_weight(conv.weight, *geometry, None)
        self.arguments: tuple = (weight, conv.bias, *geometry, "relu" if relu else "none", [], "")

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(x, *self.arguments)


def frozen(network: nn.Module, dtype: torch.dtype, portable: bool = False) -> nn.Module:
    """A copy for prediction only, with batch norm folded in. A `portable` one uses only standard operations."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    blocks = {name: block for name, block in network.named_modules() if isinstance(block, ConvNorm)}
    for block in blocks.values():
        block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()  # type: ignore[arg-type]
    network.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    onednn = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    for name, block in blocks.items():
        if onednn and block.conv.weight.is_cpu and not portable:
            network.set_submodule(name, _Packed(block.conv, block.relu))
    return network
