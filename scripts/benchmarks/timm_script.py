"""Plain fine-tuning with timm and PyTorch, from a folder to an exported model.

python scripts/benchmarks/timm_script.py DATA OUTPUT NETWORK SIDE EPOCHS

A NETWORK with no tag after a dot, such as resnet18, has random weights and downloads nothing.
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
    has_a_gpu = torch.cuda.is_available()
    device = "cuda" if has_a_gpu else "cpu"
    workers = 8 if has_a_gpu else 0
    batches = torch.utils.data.DataLoader(
        images, 32, shuffle=True, num_workers=workers, persistent_workers=has_a_gpu
    )
    model = timm.create_model(network, pretrained="." in network, num_classes=len(images.classes))
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(batches))
    for _ in range(epochs):
        for batch, labels in batches:
            optimizer.zero_grad()
            logits = model(batch.to(device))
            loss = torch.nn.functional.cross_entropy(logits, labels.to(device), label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            schedule.step()
    traced = torch.jit.trace(model.cpu().eval(), torch.zeros(1, 3, side, side))
    traced.save(output)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
