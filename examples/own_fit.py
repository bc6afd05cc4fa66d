"""The blur curriculum around a model.fit of your own, beside the same model without it."""

from importlib.resources import files

import keras
import numpy as np
import tensorflow as tf

import keras_vac as vac

IMAGES, EPOCHS = 6000, 10
sample = np.load(files("keras_vac") / "data/sample/fashion_mnist.npz")  # Or any arrays of yours.
x_train, x_test = (sample[name][:IMAGES].reshape(-1, 28, 28, 1) for name in ("x_train", "x_test"))
train_ds = (
    tf.data.Dataset.from_tensor_slices((x_train, sample["y_train"][:IMAGES]))
    .shuffle(IMAGES)
    .batch(64)
)


def new_model():
    blocks = [keras.layers.Conv2D(filters, 3, strides=2, activation="relu") for filters in (32, 64)]
    head = [keras.layers.Flatten(), keras.layers.Dense(10)]
    model = keras.Sequential(
        [keras.Input((28, 28, 1)), keras.layers.Rescaling(1 / 255), *blocks, *head]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


plain, blurred = new_model(), new_model()
plain.fit(train_ds, epochs=EPOCHS, shuffle=False, verbose=2)

curriculum = vac.BlurCurriculum(sigma_max=2)
blurred.fit(
    curriculum.apply(train_ds), epochs=EPOCHS, callbacks=[curriculum], shuffle=False, verbose=2
)

results = vac.evaluate(
    {"plain": plain, "curriculum": blurred}, (x_test, sample["y_test"][:IMAGES]), cells=15
)
print(results)
