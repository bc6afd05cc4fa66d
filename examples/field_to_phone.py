"""From a spreadsheet of labels and a folder of dark, shaken pictures to a phone's model that can abstain.

It needs the litert extra. The first step makes the data; with your own, start at the second.
"""

import csv
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

import keras_vac as vac

IMAGES, EPOCHS, MAX_RISK = 6000, 5, 5

# 1. Garments in labels.csv, and others as a bad camera sees them in field/.
sample = np.load(files("keras_vac") / "data/sample/fashion_mnist.npz")
pictures = [Image.fromarray(np.pad(image.squeeze(), 2)) for image in sample["x_train"][:IMAGES]]
rows = [("file", "label", "split")]
for number, (picture, label) in enumerate(
    zip(pictures, sample["class_names"][sample["y_train"]], strict=False)
):
    label, use = (
        label.replace("/", " or "),
        {0: "field", 1: "test", 2: "validation", 3: "validation"}.get(number % 10, "train"),
    )
    file = (
        Path("field", label, f"{number}.png")
        if use == "field"
        else Path("pictures", f"{number}.png")
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    if use == "field":
        ImageEnhance.Brightness(picture.filter(ImageFilter.BoxBlur((2.5, 0)))).enhance(0.2).save(
            file
        )
    else:
        picture.save(file)
        rows.append((file.as_posix(), label, use))
with Path("labels.csv").open("w", newline="") as stream:
    csv.writer(stream).writerows(rows)

# 2. The model that fails in the field.
plain = vac.train(
    "labels.csv",
    "runs/plain",
    curriculum="none",
    epochs=EPOCHS,
    batch_size=32,
    learning_rate=0.05,
    crop="none",
)

# 3. What is wrong with the field pictures? This needs no labels, and its last line says what to harden against.
command = [
    sys.executable,
    "-m",
    "keras_vac",
    "diagnose",
    "field",
    "--data=labels.csv",
    "--output=runs/diagnosis",
]
print(diagnosis := subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)
against = diagnosis.rpartition("--against=")[2].strip().split(",")

# 4. Harden it, and export a file that answers only where at most MAX_RISK percent of its answers are wrong.
hard = vac.harden(plain, "labels.csv", "runs/hard", against, epochs=EPOCHS)
phone = vac.export(hard, "garments.tflite", data="labels.csv", max_risk=MAX_RISK)

# 5. Score all three on the field pictures.
results = vac.evaluate(
    [plain, hard, phone], "labels.csv", ["corruptions"], cells=15, field={"night": "field"}
)
print(results)
results.save("runs/field-report")
