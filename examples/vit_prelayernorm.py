"""A small vision transformer with and without PreLayerNorm, under changing contrast."""

import keras_vac as vac

IMAGES, EPOCHS = 4000, 4

runs = {}
for norm in ("none", "pre"):
    folder = f"runs/vit-{norm}"
    runs[norm] = vac.train(
        "sample", folder, model="quick_vit", patch_norm=norm, limit=IMAGES, epochs=EPOCHS
    )
results = vac.evaluate(runs, "sample", ["contrast", "ecpe"], limit=IMAGES)
print(results)
results.save("runs/vit-report")
