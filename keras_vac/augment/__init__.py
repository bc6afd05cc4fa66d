"""Augmentations, as functions of images and a random generator."""
