"""A perceptual hash, and finding near copies by it: a burst's frames, or a file that was saved again."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

PREFIX = "~"
DECODED_SIDE = 64
_SIDE = 32
_FREQUENCIES = 12
_BYTES = 32
_MOST_DIFFERING_BITS = 48
_REFERENCES = 512
_RANK = 25
_MOST_COLOUR_GAP = 5
_NEIGHBOURS = 4


def sketch_of(picture: np.ndarray) -> str:
    """256 bits that follow the outlines, and the mean colour. Size, compression and a slight shift change few bits.

    Each bit is the side of a random plane on which the low frequencies lie (Charikar, 2002). So the strong ones decide,
    and the noise in a smooth picture does not.
    """
    small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    spectrum = cv2.dct(small.mean(axis=2))[:_FREQUENCIES, :_FREQUENCIES]
    bits = _planes() @ spectrum.ravel() > 0
    colour = small.mean(axis=(0, 1)).round().astype(np.uint8)
    return PREFIX + np.concatenate([np.packbits(bits), colour]).tobytes().hex()


@cache
def _planes() -> np.ndarray:
    """Weighted by frequency, or two pictures with a bright top would be alike. Stored sketches depend on them."""
    signs = np.random.RandomState(0).choice([-1.0, 1.0], (8 * _BYTES, _FREQUENCIES**2))
    frequencies = np.hypot(*np.mgrid[:_FREQUENCIES, :_FREQUENCIES])
    return (signs * frequencies.ravel()).astype(np.float32)


def near_pairs(sketches: Sequence[str]) -> np.ndarray:
    """Rows of two places in `sketches`.

    They are sorted by each stretch of their bits in turn, and only neighbours are compared, so the time grows with
    their number and not with its square.
    """
    content = b"".join(bytes.fromhex(sketch.removeprefix(PREFIX)) for sketch in sketches)
    rows = np.frombuffer(content, np.uint8).reshape(len(sketches), _BYTES + 3)
    bits = rows[:, :_BYTES]
    colours = rows[:, _BYTES:].astype(np.int16)
    pairs = [np.zeros((0, 2), int)]
    for turn in range(_BYTES):
        keys = np.ascontiguousarray(np.roll(bits, turn, axis=1)[:, :8]).view(">u8").ravel()
        order = np.argsort(keys, kind="stable")
        for gap in range(1, _NEIGHBOURS + 1):
            first, second = order[:-gap], order[gap:]
            is_near = (
                np.bitwise_count(bits[first] ^ bits[second]).sum(axis=1) <= _MOST_DIFFERING_BITS
            )
            first, second = first[is_near], second[is_near]
            is_alike = (
                np.abs(colours[first] - colours[second]).max(axis=1, initial=0) <= _MOST_COLOUR_GAP
            )
            pairs.append(np.column_stack([first[is_alike], second[is_alike]]))
    found = np.unique(np.concatenate(pairs), axis=0)
    distances = np.bitwise_count(bits[found[:, 0]] ^ bits[found[:, 1]]).sum(axis=1)
    places, inverse = np.unique(found, return_inverse=True)
    limits = _limits(bits, places)[inverse.reshape(found.shape)]
    return found[distances <= limits.min(axis=1, initial=_MOST_DIFFERING_BITS)]


def _limits(bits: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How near a copy of each must be. Where pictures look alike anyway, as a fixed camera's do, it is nearer."""
    words = np.ascontiguousarray(bits).view(np.uint64)
    references = np.random.default_rng(0).permutation(words)[:_REFERENCES]
    rank = min(_RANK, len(references) // 2)
    usual = np.array(
        [
            np.sort(np.bitwise_count(references ^ words[place]).sum(axis=1))[rank]
            for place in places
        ],
        int,
    )
    return np.maximum(usual - 60, usual // 4 - 5)


def clusters_of(sketches: Sequence[str | None]) -> np.ndarray:
    """A number for each, which near copies share. One that is None stands alone."""
    from scipy.sparse import coo_array  # Commands that compare no pictures start faster without it.
    from scipy.sparse.csgraph import connected_components

    places = np.flatnonzero([sketch is not None for sketch in sketches])
    pairs = places[near_pairs([sketch for sketch in sketches if sketch is not None])]
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (len(sketches), len(sketches)))
    return connected_components(links, directed=False)[1]
