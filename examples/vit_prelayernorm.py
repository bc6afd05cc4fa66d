"""A small vision transformer with and without PreLayerNorm, under changing contrast."""

import keras_vac as vac

IMAGES, EPOCHS = 4000, 4

runs = {
    norm: vac.train(
        "sample",
        f"runs/vit-{norm}",
        model="quick_vit",
        patch_norm=norm,
        limit=IMAGES,
        epochs=EPOCHS,
    )
    for norm in ("none", "pre")
}
results = vac.evaluate(runs, "sample", ["contrast", "ecpe"], limit=IMAGES)
print(results)
results.save("runs/vit-report")
