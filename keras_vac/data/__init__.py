"""Labelled images from arrays, folders and TFDS."""
