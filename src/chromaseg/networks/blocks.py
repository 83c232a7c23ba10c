"""The convolution block that both networks are made of, and its faster form for prediction."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class ConvNorm(nn.Module):
    """A zero-padded convolution, batch norm and, unless switched off, ReLU.

    Its input may come in two parts, `x` and `beside`, as if joined along the channels. `plus` is added before the ReLU,
    and may be overwritten.
    """

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, relu: bool = True) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.relu = relu

    def forward(self, x: Tensor, beside: Tensor | None = None, plus: Tensor | None = None) -> Tensor:
        x = self.norm(self.conv(x if beside is None else torch.cat([x, beside], 1)))
        x = x if plus is None else x + plus
        return x.relu_() if self.relu else x


def head(inputs: int, classes: int) -> nn.Conv2d:
    """The last layer. It starts out leaning to background, as nearly every pixel is."""
    layer = nn.Conv2d(inputs, classes, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.bias[:1], 4.0)
    return layer


class _Packed(nn.Module):
    """A `ConvNorm` as oneDNN calls that join, add and rectify as they convolve, on weights laid out for them once."""

    def __init__(self, conv: nn.Conv2d, relu: bool) -> None:
        super().__init__()
        self.conv, self.ending = conv, "relu" if relu else "none"
        self.geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self.weights: dict[tuple[int, int], Tensor] = {}

    def forward(self, x: Tensor, beside: Tensor | None = None, plus: Tensor | None = None) -> Tensor:
        if beside is not None:
            plus = self._convolve(beside, x.shape[1], None, plus, "none")
        return self._convolve(x, 0, self.conv.bias, plus, self.ending)

    def _convolve(self, x: Tensor, first: int, bias: Tensor | None, plus: Tensor | None, ending: str) -> Tensor:
        if (part := (first, x.shape[1])) not in self.weights:
            weight = self.conv.weight.narrow(1, *part).contiguous()
            self.weights[part] = torch.ops.mkldnn._reorder_convolution_weight(weight, *self.geometry, None)
        arguments = self.weights[part], bias, *self.geometry
        if plus is None:
            return torch.ops.mkldnn._convolution_pointwise(x, *arguments, ending, [], "")
        return torch.ops.mkldnn._convolution_pointwise_.binary(plus, x, *arguments, "add", 1.0, ending, [], "")


class _Pool(nn.Module):
    """Max pooling that does not record where each maximum was, which is most of torch's work."""

    def __init__(self, pool: nn.MaxPool2d) -> None:
        super().__init__()
        self.overlapping = pool.kernel_size == 3

    def forward(self, x: Tensor) -> Tensor:
        for axis in (2, 3):
            even, odd = x.unflatten(axis, (-1, 2)).unbind(axis + 1)
            x = torch.maximum(even, odd)
            if self.overlapping:
                later = x.narrow(axis, 1, x.shape[axis] - 1)
                torch.maximum(later, odd.narrow(axis, 0, x.shape[axis] - 1), out=later)
        return x


def _round_keeping_sums(weight: Tensor, dtype: torch.dtype) -> None:
    """Round each kernel, and give its smallest tap what the others lost.

    A first layer finds faint edges on a bright ground. With plain rounding its taps no longer cancel on that ground.
    """
    taps = weight.to(dtype).float().flatten(2)
    lost = (weight.flatten(2) - taps).sum(2, keepdim=True)
    weight.copy_(taps.scatter_add(2, taps.abs().argmin(2, keepdim=True), lost).view_as(weight))


def frozen(network: nn.Module, dtype: torch.dtype, portable: bool = False) -> nn.Module:
    """A copy for prediction only, with batch norm folded in. A `portable` one uses only standard operations."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    blocks = {name: block for name, block in network.named_modules() if isinstance(block, ConvNorm)}
    for block in blocks.values():
        block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()  # type: ignore[arg-type]
    _round_keeping_sums(next(iter(blocks.values())).conv.weight.data, dtype)
    network.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    onednn = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if onednn and next(network.parameters()).is_cpu and not portable:
        for name, block in blocks.items():
            network.set_submodule(name, _Packed(block.conv, block.relu))
        network.pool = _Pool(network.pool)  # type: ignore[arg-type]
    return network
