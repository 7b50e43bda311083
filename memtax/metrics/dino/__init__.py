"""The cosine of two frames' DINOv2 embeddings (Oquab et al., 2023), which a small shift hardly lowers."""

from __future__ import annotations

from memtax.metrics.dino.weights import digest_of, dinov2_folder
from memtax.metrics.metric import Better, Kernel, KernelOptions, Metric
from memtax.metrics.profiles import Profile


class OnDinov2(Metric):
    """What the metrics on this network have in common."""

    uses_torch = True
    packages: tuple[str, ...] = ("torch", "transformers")
    recipe: str

    def definition(self, profile: Profile) -> dict[str, str]:
        return {self.name: self.recipe, "dinov2_sha256": digest_of(dinov2_folder())}

    def check(self) -> str:
        from memtax.metrics.dino.network import network_on

        network_on("cpu")
        return f"DINOv2 weights in {dinov2_folder()}"


class Dino(OnDinov2):
    name = "dino"
    title = "DINO"
    better: Better = "higher"
    limits = (None, 1.0)
    tolerance = (0.01, 0.002)
    recipe = "class-token 224x224"

    def kernel(self, scoring: KernelOptions) -> Kernel:
        from memtax.metrics.dino.network import network_on
        from memtax.metrics.dino.similarity import Similarity

        return Similarity(network_on(scoring.device))
