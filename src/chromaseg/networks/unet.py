"""The paper's network: Ronneberger et al.'s U-Net with zero padding and batch norm."""

from torch import Tensor, nn

from chromaseg.networks.blocks import ConvNorm, head


def _stage(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(ConvNorm(inputs, outputs), ConvNorm(outputs, outputs))


class UNet(nn.Module):
    def __init__(self, channels: int, classes: int, width: int = 64) -> None:
        super().__init__()
        widths = [width * 2**stage for stage in range(5)]
        self.down = nn.ModuleList(map(_stage, [channels, *widths], widths))
        self.pool = nn.MaxPool2d(2)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.up = nn.ModuleList(_stage(2 * w, w) for w in widths[-2::-1])
        self.head = head(width, classes)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for stage in self.down:
            skips.append(x := stage(self.pool(x) if skips else x))
        for grow, (first, second), skip in zip(self.grow, self.up, skips[-2::-1], strict=True):  # type: ignore[misc]
            x = second(first(grow(x), beside=skip))  # type: ignore[has-type]
        return self.head(x)
