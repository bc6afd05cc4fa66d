"""Files that Keras 2 wrote, rebuilt from stock Keras 3 layers. No code in them is run."""
