"""The blur curriculum around a model.fit of your own, beside the same model without it."""

from importlib.resources import files

import keras
import numpy as np
import tensorflow as tf

import keras_vac as vac

IMAGES, EPOCHS = 6000, 10
sample = np.load(files("keras_vac") / "data/sample/fashion_mnist.npz")  # Or any arrays of yours.
x_train = sample["x_train"][:IMAGES].reshape(-1, 28, 28, 1)
y_train = sample["y_train"][:IMAGES]
x_test = sample["x_test"][:IMAGES].reshape(-1, 28, 28, 1)
y_test = sample["y_test"][:IMAGES]
train_ds = tf.data.Dataset.from_tensor_slices((x_train, y_train)).shuffle(IMAGES).batch(64)


def new_model():
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
            keras.layers.Conv2D(64, 3, strides=2, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(10),
        ]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


plain = new_model()
plain.fit(train_ds, epochs=EPOCHS, shuffle=False, verbose=2)

curriculum = vac.BlurCurriculum(sigma_max=2)
blurred_ds = curriculum.apply(train_ds)
blurred = new_model()
blurred.fit(blurred_ds, epochs=EPOCHS, callbacks=[curriculum], shuffle=False, verbose=2)

results = vac.evaluate({"plain": plain, "curriculum": blurred}, (x_test, y_test), cells=15)
print(results)
