"""Cuts a large text into pieces, at places that its content chooses. So two versions of it share most of their pieces.

A document lists all of its pieces, and they never nest, which is what every version of agentq can read. So there are
only some dozens, up to several megabytes. They get smaller towards both ends, where a value usually grows: adding to
either end stores a few times what was added, and a change in the middle stores about a sixteenth of the whole.
"""

import heapq
import re
from itertools import accumulate, pairwise
from zlib import crc32

_MOST_CUTS = 32
_BETWEEN_CUTS = 8192
_SMALLEST = 512
# In UTF-8 that is under a megabyte, which Redis takes however it is set up.
_LARGEST = 250_000
_MIXER = 0x9E3779B97F4A7C15F39CC0605CEDC835
_CANDIDATE = re.compile(rb"[\xa6\xa7].{64}", re.DOTALL)


def cut(text: str) -> list[str]:
    """The pieces in order. The first and the last are short, and the first is not empty."""
    inner = _chosen_places(text) or [1]
    before = (inner[0] - distance for distance in _halves(inner[0] - 1))
    after = (inner[-1] + distance for distance in _halves(len(text) - inner[-1]))
    stretches = pairwise([0, *sorted([*before, *inner, *after]), len(text)])
    starts = [place for start, end in stretches for place in range(start, max(end, start + 1), _LARGEST)]
    return [text[start:end] for start, end in pairwise([*starts, len(text)])]


def _chosen_places(text: str) -> list[int]:
    letters = text.encode() if text.isascii() else text.encode("utf-32-le")[::4]
    # One long multiplication is a rolling hash: each byte of the product depends on the sixteen letters before it.
    hashes = (int.from_bytes(letters, "little") * _MIXER).to_bytes(len(letters) + 16, "little")
    candidates = pairwise(found.start() for found in _CANDIDATE.finditer(hashes))
    ranked = ((crc32(letters[start:end]), end) for start, end in candidates)
    return sorted(place for _, place in heapq.nsmallest(min(len(text) // _BETWEEN_CUTS, _MOST_CUTS), ranked))


def _halves(length: int) -> list[int]:
    """Distances that divide a length into powers of two, the largest first. Most stay the same as the length grows."""
    powers = (1 << bit for bit in reversed(range(length.bit_length())))
    return list(accumulate(power for power in powers if length & power and power >= _SMALLEST))
