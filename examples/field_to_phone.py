"""A shipped model fails on dark, shaken pictures. Mend it with no new labels, and drop it in.

It needs the litert extra. The first two steps make what you would already have.
"""

from importlib.resources import files
from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image, ImageEnhance, ImageFilter

import keras_vac as vac

IMAGES, EPOCHS, STEPS = 6000, 5, 1200

# 1. Good pictures of garments in photos/, and others as a bad camera sees them in night/. A few
# more of those are labelled, in night-test/, only so that this example can be scored.
sample = np.load(files("keras_vac") / "data/sample/fashion_mnist.npz")
names = [name.replace("/", " or ") for name in sample["class_names"]]
uses = ["night", "night-test", "photos/val", "photos/test"] + ["photos/train"] * 6
labels = sample["y_train"]
for number, image in enumerate(sample["x_train"][:IMAGES]):
    picture = Image.fromarray(np.pad(image.squeeze(), 2)).convert("RGB")
    use = uses[number % len(uses)]
    if use.startswith("night"):
        shaken = picture.filter(ImageFilter.BoxBlur((2.5, 0)))
        picture = ImageEnhance.Brightness(shaken).enhance(0.2)
    folder = Path(use) if use == "night" else Path(use, names[labels[number]])
    folder.mkdir(parents=True, exist_ok=True)
    picture.save(folder / f"{number}.png")

# 2. A model in plain Keras, which takes 0 to 1, and the file that a phone runs.
keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((32, 32, 3))])
for width in (16, 32):
    model.add(layers.Conv2D(width, 3, activation="relu"))
    model.add(layers.MaxPooling2D())
model.add(layers.Flatten())
model.add(layers.Dense(len(names), activation="softmax"))
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
batches = keras.utils.image_dataset_from_directory("photos/train", image_size=(32, 32))
model.fit(batches.map(lambda images, labels: (images / 255, labels)), epochs=EPOCHS, verbose=2)
model.save("garments.keras")
model.export("old.tflite", format="litert", verbose=False)

# 3. What is wrong with the field pictures?
print(vac.diagnose("night", "photos"))

# 4. Learn from them. The teacher, DINOv2, would make little of so few grey pixels.
run = vac.harden(
    "garments.keras", "photos", "runs/hard", field="night", teacher="none", steps=STEPS
)

# 5. Write a file that the phone's program can run unchanged.
vac.export(run, "new.tflite", like="old.tflite")

# 6. Score the two files.
results = vac.evaluate(
    ["old.tflite", "new.tflite"], "photos", ["clean"], field={"night": "night-test"}
)
print(results)
results.save("runs/field-report")
