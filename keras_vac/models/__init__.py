"""The networks of both papers. Keras is imported only when one is built."""

from keras_vac.models.catalog import build, names

__all__ = ["build", "names"]
