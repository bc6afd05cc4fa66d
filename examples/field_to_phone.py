"""From a spreadsheet of labels and dark, shaken pictures to a phone's model that can abstain.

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
images = sample["x_train"][:IMAGES]
labels = sample["class_names"][sample["y_train"][:IMAGES]]
uses = ["field", "test", "validation", "validation"] + ["train"] * 6  # Of every ten pictures.
rows = [("file", "label", "split")]
for number, image in enumerate(images):
    picture = Image.fromarray(np.pad(image.squeeze(), 2))
    label = labels[number].replace("/", " or ")
    use = uses[number % len(uses)]
    if use == "field":
        shaken = picture.filter(ImageFilter.BoxBlur((2.5, 0)))
        picture = ImageEnhance.Brightness(shaken).enhance(0.2)
        file = Path("field", label, f"{number}.png")
    else:
        file = Path("pictures", f"{number}.png")
        rows.append((file.as_posix(), label, use))
    file.parent.mkdir(parents=True, exist_ok=True)
    picture.save(file)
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

# 3. What is wrong with the field pictures? This needs no labels, and its last line says what to
# harden against.
arguments = ["diagnose", "field", "--data=labels.csv", "--output=runs/diagnosis"]
diagnosis = subprocess.check_output([sys.executable, "-m", "keras_vac", *arguments], text=True)
print(diagnosis)
_, flag, advice = diagnosis.rpartition("--against=")
against = advice.strip().split(",") if flag else []

# 4. Harden it, and export a file that answers only where at most MAX_RISK percent of its answers
# are wrong.
hard = vac.harden(plain, "labels.csv", "runs/hard", against, epochs=EPOCHS)
phone = vac.export(hard, "garments.tflite", data="labels.csv", max_risk=MAX_RISK)

# 5. Score all three on the field pictures.
results = vac.evaluate(
    [plain, hard, phone], "labels.csv", ["corruptions"], cells=15, field={"night": "field"}
)
print(results)
results.save("runs/field-report")
