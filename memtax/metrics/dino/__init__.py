"""The cosine of two frames' DINOv2 embeddings (Oquab et al., 2023), which a small shift hardly lowers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memtax.metrics.dino.weights import OnDinov2
from memtax.metrics.metric import Better, Kernel

if TYPE_CHECKING:
    from memtax.metrics.settings import Scoring


class Dino(OnDinov2):
    name = "dino"
    title = "DINO"
    better: Better = "higher"
    limits = (None, 1.0)
    tolerance = (0.01, 0.002)
    recipe = "class-token 224x224"

    def kernel(self, scoring: Scoring) -> Kernel:
        from memtax.metrics.dino.network import network_on
        from memtax.metrics.dino.similarity import Similarity

        return Similarity(network_on(scoring.device))
