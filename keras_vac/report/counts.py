"""One small count for each image, as text that fits in JSON."""

import base64
import zlib

import numpy as np

MOST_IMAGES = 50_000_000  # Bounds the memory that a damaged file can claim.


def pack_counts(counts: np.ndarray) -> str:
    """Whole numbers from 0 to 255, as base64 of zlib of their bytes."""
    counts = np.asarray(counts)
    if counts.ndim != 1 or not np.all((counts >= 0) & (counts <= 255) & (counts % 1 == 0)):
        raise ValueError("Counts must be a row of whole numbers from 0 to 255.")
    return base64.b64encode(zlib.compress(counts.astype(np.uint8).tobytes())).decode("ascii")


def unpack_counts(packed: str) -> np.ndarray:
    """The uint8 counts that `pack_counts` was given. Other text raises ValueError."""
    inflater = zlib.decompressobj()
    try:
        raw = inflater.decompress(base64.b64decode(packed, validate=True), MOST_IMAGES)
    except (ValueError, zlib.error) as error:
        raise ValueError("These are not packed counts.") from error
    if not inflater.eof:
        raise ValueError(f"The packed counts are cut short, or number more than {MOST_IMAGES:,}.")
    return np.frombuffer(raw, np.uint8).copy()
