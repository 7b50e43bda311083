"""Where FramePack's models are at each stage of a sample. The moves and their order are those of its F1 demo."""

from __future__ import annotations

from typing import Any

from memtax.models.framepack.load import Models

FREE_GB_TO_DECODE = 8


class Resident:
    """The networks stay on the GPU, so no stage moves any. Without Llama, its weights come a layer at a time."""

    def __init__(self, models: Models, device: str, *, with_llama: bool) -> None:
        for network in models.networks:
            if with_llama or network is not models.text_encoder:
                network.to(device)
        if not with_llama:
            from diffusers_helper import memory

            memory.DynamicSwapInstaller.install_model(models.text_encoder, device=memory.gpu)
            memory.fake_diffusers_current_device(models.text_encoder, memory.gpu)

    def for_text(self) -> None: ...

    def for_encoder(self, encoder: Any) -> None: ...

    def for_sampling(self) -> None: ...

    def for_decoding(self) -> None: ...


class Offloaded:
    """The GPU holds one stage's models at a time, and as much of the transformer as fits."""

    def __init__(self, models: Models, preserved_gb: float) -> None:
        # This import raises without a GPU.
        from diffusers_helper import memory

        self._memory, self._models, self._preserved_gb = memory, models, preserved_gb
        for network in (models.transformer, models.text_encoder):
            memory.DynamicSwapInstaller.install_model(network, device=memory.gpu)

    def for_text(self) -> None:
        memory, models = self._memory, self._models
        memory.unload_complete_models(*models.networks)
        memory.fake_diffusers_current_device(models.text_encoder, memory.gpu)
        self.for_encoder(models.text_encoder_2)

    def for_encoder(self, encoder: Any) -> None:
        self._memory.load_model_as_complete(encoder, target_device=self._memory.gpu)

    def for_sampling(self) -> None:
        self._memory.unload_complete_models()
        self._memory.move_model_to_device_with_memory_preservation(
            self._models.transformer, target_device=self._memory.gpu, preserved_memory_gb=self._preserved_gb
        )

    def for_decoding(self) -> None:
        self._memory.offload_model_from_device_for_memory_preservation(
            self._models.transformer, target_device=self._memory.gpu, preserved_memory_gb=FREE_GB_TO_DECODE
        )
        self.for_encoder(self._models.vae)
