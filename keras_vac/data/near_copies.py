"""A perceptual hash, which finds near copies: a burst's frames, or a file that was saved again."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from keras_vac._utils.types import Picture

# A sketch is this prefix and then, in hexadecimal, the hash and the mean red, green and blue.
PREFIX = "~"
_HASH_BYTES = 32
_COLOUR_BYTES = 3

DECODED_SIDE = 64
_DCT_SIDE = 32
_FREQUENCIES = 12

_MOST_DIFFERING_BITS = 48
_MOST_COLOUR_GAP = 5
_NEIGHBOURS = 4  # How many of the next hashes in a sorted order each is compared with.
# A hash's usual distance from others is that to the 25th nearest of a sample of 512.
_SAMPLE_SIZE = 512
_USUAL_RANK = 25
# A long burst fills those places with its own frames. It is known by lying this many times nearer
# together than to the rest, as long as it is no more than this share of the pictures.
_BURST_CONTRAST = 3
_LONGEST_BURST = 0.2


def sketch_of(picture: Picture) -> str:
    """256 bits that follow the outlines, and the mean colour.

    Size, compression and a slight shift change few bits. Each bit is the side of a random plane on
    which the low frequencies lie (Charikar, 2002). So the strong ones decide, and the noise in a
    smooth picture does not.
    """
    small = cv2.resize(picture, (_DCT_SIDE, _DCT_SIDE), interpolation=cv2.INTER_AREA)
    pixels = small.astype(np.float32)
    spectrum = cv2.dct(pixels.mean(axis=2))[:_FREQUENCIES, :_FREQUENCIES]
    bits = _planes() @ spectrum.ravel() > 0
    colour = pixels.mean(axis=(0, 1)).round().astype(np.uint8)
    return PREFIX + np.concatenate([np.packbits(bits), colour]).tobytes().hex()


@cache
def _planes() -> np.ndarray:
    """The random planes, on which stored sketches depend.

    They are weighted by frequency, or two pictures with a bright top would be alike.
    """
    signs = np.random.RandomState(0).choice([-1.0, 1.0], (8 * _HASH_BYTES, _FREQUENCIES**2))
    frequencies = np.hypot(*np.mgrid[:_FREQUENCIES, :_FREQUENCIES])
    return (signs * frequencies.ravel()).astype(np.float32)


def clusters_of(sketches: Sequence[str | None]) -> np.ndarray:
    """A number for each, which near copies share. One that is None stands alone."""
    from scipy.sparse import coo_array  # Commands that compare no pictures start faster without it.
    from scipy.sparse.csgraph import connected_components

    count = len(sketches)
    present = [sketch for sketch in sketches if sketch is not None]
    indices = np.flatnonzero([sketch is not None for sketch in sketches])
    first, second = indices[near_pairs(present)].T
    edges = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    _, clusters = connected_components(edges, directed=False)
    return clusters


def near_pairs(sketches: Sequence[str]) -> np.ndarray:
    """The near copies, as rows of two indices into `sketches`."""
    hashes, colours = _parse(sketches)
    pairs = _candidate_pairs(hashes, colours)
    distances = _hamming_distances(hashes[pairs[:, 0]], hashes[pairs[:, 1]])
    members, inverse = np.unique(pairs, return_inverse=True)
    limits = _distance_limits(hashes, members)[inverse.reshape(pairs.shape)]
    pair_limits = limits.min(axis=1, initial=_MOST_DIFFERING_BITS)
    return pairs[distances <= pair_limits]


def _parse(sketches: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The hashes, as rows of bytes, and the mean colours."""
    content = b"".join(bytes.fromhex(sketch.removeprefix(PREFIX)) for sketch in sketches)
    rows = np.frombuffer(content, np.uint8).reshape(len(sketches), _HASH_BYTES + _COLOUR_BYTES)
    hashes = rows[:, :_HASH_BYTES]
    colours = rows[:, _HASH_BYTES:].astype(np.int16)
    return hashes, colours


def _candidate_pairs(hashes: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Pairs whose hashes and colours are close.

    The hashes are sorted by each stretch of their bits in turn, and only neighbours are compared,
    so the time grows with their number and not with its square.
    """
    pairs = []
    for shift in range(_HASH_BYTES):
        order = _order_by_stretch(hashes, shift)
        for gap in range(1, _NEIGHBOURS + 1):
            pairs.append(_close_pairs(order[:-gap], order[gap:], hashes, colours))
    return np.unique(np.concatenate(pairs), axis=0)


def _order_by_stretch(hashes: np.ndarray, shift: int) -> np.ndarray:
    """Sort by the first eight bytes, after rotating each hash by `shift` bytes."""
    stretches = np.roll(hashes, shift, axis=1)[:, :8]
    keys = np.ascontiguousarray(stretches).view(">u8").ravel()
    return np.argsort(keys, kind="stable")


def _close_pairs(
    first: np.ndarray, second: np.ndarray, hashes: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    """Those of the pairs (first[i], second[i]) that are close in hash and in colour."""
    is_near = _hamming_distances(hashes[first], hashes[second]) <= _MOST_DIFFERING_BITS
    first = first[is_near]
    second = second[is_near]
    colour_gaps = np.abs(colours[first] - colours[second]).max(axis=1, initial=0)
    is_alike = colour_gaps <= _MOST_COLOUR_GAP
    return np.column_stack([first[is_alike], second[is_alike]])


def _distance_limits(hashes: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """How near a copy of each of `hashes[indices]` must be.

    Where pictures look alike anyway, as a fixed camera's do, it is nearer.
    """
    words = np.ascontiguousarray(hashes).view(np.uint64)
    sample = np.random.default_rng(0).permutation(words)[:_SAMPLE_SIZE]
    usual = np.empty(len(indices), int)
    for position, index in enumerate(indices):
        usual[position] = _usual_distance(_hamming_distances(sample, words[index]))
    return np.maximum(usual - 60, usual // 4 - 5)


def _usual_distance(distances: np.ndarray) -> int:
    ascending = np.sort(distances)
    near = int(ascending[min(_USUAL_RANK, len(ascending) // 2)])
    past_any_burst = int(ascending[int(_LONGEST_BURST * len(ascending))])
    if _BURST_CONTRAST * near < past_any_burst:
        return past_any_burst
    return near


def _hamming_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.bitwise_count(first ^ second).sum(axis=1)
