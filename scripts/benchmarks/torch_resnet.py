"""`preact_resnet18` in PyTorch, layer for layer."""

from itertools import pairwise

from torch import Tensor, nn


class _Block(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        stride = filters // inputs
        self.activate = _norm_relu(inputs)
        self.branch = nn.Sequential(
            _conv(inputs, filters, 3, stride), _norm_relu(filters), _conv(filters, filters, 3)
        )
        self.shortcut = _conv(inputs, filters, 1, stride) if stride > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activate(x)
        residual = self.branch(activated)
        if self.shortcut is None:
            return residual + x
        return residual + self.shortcut(activated)


def _conv(inputs: int, filters: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, filters, size, stride, padding=size // 2, bias=False)


def _norm_relu(channels: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


def preact_resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = _conv(3, 64, 3)
    blocks = [_Block(inputs, filters) for inputs, filters in pairwise(widths)]
    head = [_norm_relu(512), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)]
    return nn.Sequential(stem, *blocks, *head)
