"""Plain fine-tuning with timm and PyTorch, from a folder to an exported model.

python scripts/benchmarks/timm_script.py DATA OUTPUT NETWORK SIDE EPOCHS
"""

import sys

import timm
import torch
from torchvision import datasets, transforms


def main(data: str, output: str, network: str, side: int, epochs: int) -> None:
    steps = [
        transforms.RandomResizedCrop(side, (0.35, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
    images = datasets.ImageFolder(f"{data}/train", transforms.Compose(steps))
    batches = torch.utils.data.DataLoader(images, 32, shuffle=True)
    model = timm.create_model(network, pretrained=True, num_classes=len(images.classes))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(batches))
    for _ in range(epochs):
        for batch, labels in batches:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(batch), labels, label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            schedule.step()
    traced = torch.jit.trace(model.eval(), torch.zeros(1, 3, side, side))
    traced.save(output)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
