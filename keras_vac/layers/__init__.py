"""Keras layers. Importing this package registers them, which `keras.saving.load_model` needs."""
