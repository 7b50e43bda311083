"""The kernel of `dino`."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from memtax.core.protocol import Frame
from memtax.media.images import resize
from memtax.metrics.dino.network import SIDE, Network
from memtax.metrics.metric import Kernel


@dataclass(eq=False)
class _Embedded:
    pixels: Frame
    embedding: Tensor | None = None


class Similarity(Kernel):
    """On a CPU each thread embeds the frame that it prepares. A GPU embeds a batch's frames together."""

    def __init__(self, network: Network) -> None:
        self.batch, self._network = network.batch, network
        # Batches share pictures, which must be embedded once.
        self._lock = threading.Lock()

    def prepare(self, pixels: Frame) -> _Embedded:
        # Stretched, since the usual centre crop would drop half of a wide frame.
        picture = _Embedded(resize(pixels, SIDE, SIDE))
        if self.batch == 1:
            self._embed([picture])
        return picture

    def measure(self, pairs: Sequence[tuple[_Embedded, _Embedded]]) -> list[float]:
        with self._lock:
            pictures = dict.fromkeys(picture for pair in pairs for picture in pair)
            if unembedded := [picture for picture in pictures if picture.embedding is None]:
                self._embed(unembedded)
        return [min(float(a.embedding @ b.embedding), 1.0) for a, b in pairs]  # type: ignore[operator]

    def _embed(self, pictures: list[_Embedded]) -> None:
        embeddings = self._network.tokens([picture.pixels for picture in pictures])[:, 0].cpu().double()
        for picture, embedding in zip(pictures, embeddings, strict=True):
            picture.embedding = embedding
