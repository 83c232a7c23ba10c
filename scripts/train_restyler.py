"""Train the StyleAug weights that chromaseg ships.

    python scripts/train_restyler.py src/chromaseg/weights/restyler.safetensors

Content and style pictures are all generated here, so no scan and nobody's artwork is in the weights. The loss network
is `timm/vgg16.tv_in1k`, fetched from the Hugging Face hub.
"""

import argparse

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

from chromaseg.networks.restyler import STYLE_SIZE, Restyler

SIZE, BATCH, STYLES = 64, 8, 48
STYLE_WEIGHT, CONTENT_WEIGHT = 1.0, 1.2


def cloud(cells_y, cells_x, size=SIZE):
    return F.interpolate(torch.randn(1, 1, cells_y, cells_x), (size, size), mode="bicubic")[0, 0]


def between(low, high):
    return int(torch.randint(low, high, ()))


def leaves(count, smallest, largest, size=SIZE):
    """Overlapping wobbly discs of random grey, with the edge statistics of a photograph."""
    y, x = torch.meshgrid(torch.arange(size), torch.arange(size), indexing="ij")
    y, x = y + 2 * cloud(6, 6, size), x + 2 * cloud(6, 6, size)
    picture = torch.rand(()).expand(size, size)
    radii = smallest * (largest / smallest) ** torch.rand(count).sort(descending=True).values
    for radius, (cy, cx, stretch, grey) in zip(radii, torch.rand(count, 4), strict=True):
        inside = (radius - torch.hypot((y - cy * size) * (0.6 + stretch), x - cx * size)).clamp(0, 1)
        picture = torch.lerp(picture, grey, inside)
    return picture


def content_picture():
    picture = leaves(between(6, 40), 1.5, 30) + 0.04 * cloud(4, 4) + 0.02 * torch.rand(()) * torch.randn(SIZE, SIZE)
    return (picture.clamp(0, 1) ** (0.6 + 1.6 * torch.rand(()))).expand(3, -1, -1)


def style_picture(index, size=96):
    """Dabs, clouds, contour lines or brush strokes, in a random palette."""
    pattern = [
        lambda: leaves(300, 1.5, between(4, 14), size),
        lambda: (cloud(6, 6, size) + 0.6 * cloud(*[between(16, 64)] * 2, size)).sigmoid(),
        lambda: 0.5 + 0.5 * torch.sin(between(3, 9) * cloud(6, 6, size)),
        lambda: (cloud(5, 5, size) + cloud(between(5, 12), between(30, 60), size)).sigmoid().rot90(between(0, 2)),
    ][index % 4]()
    knots = between(2, 6)
    palette = F.interpolate((0.6 * torch.rand(1, 1, knots) + 0.4 * torch.rand(1, 3, knots)), 256, mode="linear")[0]
    palette = (palette - palette.mean()) / palette.std() * (0.1 + 0.25 * torch.rand(())) + 0.2 + 0.6 * torch.rand(())
    return palette.clamp(0, 1)[:, (pattern * 255).long()]


class Features(nn.Module):
    """VGG-16's relu1_2, relu2_2 and relu3_3."""

    def __init__(self):
        super().__init__()
        self.weights = {
            name.removeprefix("features."): value
            for name, value in load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors")).items()
            if name.startswith("features.")
        }

    def forward(self, x):
        x, found = ((x - 0.45) / 0.225).contiguous(memory_format=torch.channels_last), []
        for stage in ((0, 2), (5, 7), (10, 12, 14)):
            x = F.max_pool2d(x, 2) if found else x
            for layer in stage:
                x = F.conv2d(x, self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"], padding=1).relu()
            found.append(x)
        return found


def grams(features):
    rows = [f.permute(0, 2, 3, 1).flatten(1, 2) for f in features]
    return [(r.mT @ r).float() / r.shape[1] for r in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--steps", type=int, default=2500)
    args = parser.parse_args()
    torch.manual_seed(0)
    vgg, network = Features(), Restyler().to(memory_format=torch.channels_last)
    for name, parameter in network.named_parameters():
        if "fc_" in name:
            nn.init.constant_(parameter, float("gamma" in name and name.endswith("bias")))
    contents = torch.stack([content_picture() for _ in range(3000)])
    style_grams = grams(vgg(torch.stack([style_picture(index) for index in range(STYLES)])))
    # The origin of the embedding stands for a picture's own style, so a blend towards it weakens the restyling.
    embeddings = 0.5 * torch.randn(STYLES, STYLE_SIZE)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1.5e-3, total_steps=args.steps, pct_start=0.05)
    for step in range(args.steps):
        pictures, styles = contents[torch.randint(len(contents), (BATCH,))], torch.randint(STYLES, (BATCH,))
        strength = torch.rand(BATCH, 1)
        with torch.autocast("cpu", torch.bfloat16):
            own = vgg(pictures)
            inputs = pictures.contiguous(memory_format=torch.channels_last)
            made = vgg(network(inputs, strength * embeddings[styles]))
        style_loss = 0
        for got, before, wanted in zip(grams(made), grams(own), style_grams, strict=True):
            target = torch.lerp(before, wanted[styles], (1.5 * strength[..., None]).clamp(max=1))
            style_loss += ((got - target).square().sum((1, 2)) / target.square().sum((1, 2))).mean()
        content_loss = F.mse_loss(made[2].float(), own[2].float()) / own[2].float().square().mean()
        optimiser.zero_grad()
        (STYLE_WEIGHT * style_loss + CONTENT_WEIGHT * content_loss).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: style {style_loss.item():.3f}, content {content_loss.item():.3f}", flush=True)
    weights = {name: value.half().contiguous() for name, value in network.state_dict().items()}
    weights["pbn_embedding_mean"] = embeddings.mean(0, keepdim=True)
    weights["pbn_embedding_covariance"] = embeddings.T.cov()
    weights["imagenet_embedding_mean"] = torch.zeros(1, STYLE_SIZE)
    save_file(weights, args.output)


if __name__ == "__main__":
    main()
