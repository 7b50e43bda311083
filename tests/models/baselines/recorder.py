"""Modules that take the place of an upstream checkout, and note what an adapter hands them."""

import functools
import sys
from pathlib import PurePath
from unittest.mock import MagicMock

import numpy as np
import torch
from PIL import Image

GPU = "cpu:0"
"""A device that works without a GPU, and that the adapters take for one."""


class Recorder:
    def __init__(self, patch, folder, gpu_gib=80):
        self.patch, self.folder = patch, folder
        self.calls = []
        """What can alter a frame: [function, arguments] for each call of a watched function."""
        self.networks = {}
        self.encoded = []
        """Each prompt that reached the text encoder."""
        self.placed = {}
        """Arguments that only say where things are kept."""
        self._root = MagicMock(name="upstream")
        patch.setattr(sys, "path", sys.path.copy())
        patch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
        patch.setattr(torch.cuda, "mem_get_info", lambda *_: (int((gpu_gib - 0.5) * 2**30), gpu_gib * 2**30))

    def module(self, name):
        parts = name.split(".")
        for end in range(1, len(parts) + 1):
            module = functools.reduce(getattr, parts[:end], self._root)
            module.__spec__ = None
            self.patch.setitem(sys.modules, ".".join(parts[:end]), module)
        return module

    def note(self, name, /, *args, **keywords):
        self.calls.append(
            [name, {str(key): self._plain(value) for key, value in [*enumerate(args), *keywords.items()]}]
        )

    def watch(self, owner, name, answer=None):
        """Note each call of this function. `answer` gets the same arguments, and gives the result."""

        def watched(*args, **keywords):
            self.note(name, *args, **keywords)
            return answer(*args, **keywords) if answer else None

        setattr(owner, name, watched)

    def network(self, name, where="cpu"):
        """It has no weights. `places` lists where it has been, and `cast` is the last precision that it was given."""
        network = self.networks[name] = MagicMock(name=name, places=[where], cast=None)

        def to(*args, **keywords):
            for value in [*args, *keywords.values()]:
                if isinstance(value, torch.dtype):
                    network.cast = value
                elif network.places[-1] != str(value):
                    network.places.append(str(value))
            return network

        network.to, network.cpu = to, lambda: to("cpu")
        network.eval = network.requires_grad_ = lambda *_: network
        return network

    def encode(self, prompt):
        """What a pipeline does with a prompt."""
        assert self.networks["text_encoder"].places[-1] == GPU, "the text encoder is not on the GPU"
        self.encoded.append(prompt)
        return f"encoded {prompt}"

    def file(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return self.folder / name

    def paths(self, *options):
        return {option: str(self.folder / option) for option in options}

    def video(self, frames, height, width):
        """Made-up pixels in [0, 1], shaped (frames, height, width, 3). No two frames or calls give the same."""
        return torch.from_numpy(np.random.RandomState(len(self.calls)).rand(frames, height, width, 3)).float()

    def _plain(self, value):
        if isinstance(value, dict):
            return {str(key): self._plain(one) for key, one in value.items()}
        if isinstance(value, (list, tuple)):
            return [self._plain(one) for one in value]
        if isinstance(value, (np.ndarray, torch.Tensor, Image.Image)):
            return summary(value)
        if isinstance(value, torch.Generator):
            return f"generator seeded with {value.initial_seed()}"
        if isinstance(value, MagicMock):
            return value._extract_mock_name()
        if isinstance(value, (str, PurePath, torch.dtype)):
            return str(value).replace(str(self.folder), ".")
        return value


def summary(array):
    """The type, the shape and two sums under fixed weights. Rounding moves them a little, any other change a lot."""
    values = array.detach().double().numpy() if torch.is_tensor(array) else np.asarray(array, np.float64)
    kind = str(getattr(array, "dtype", "image")).removeprefix("torch.")
    sums = [float((_weights(row)[: values.size] * values.ravel()).sum()) for row in range(2)]
    return [f"{kind}{list(values.shape)}", *(round(one, 6) for one in sums)]


@functools.cache
def _weights(row):
    return np.random.RandomState(row).uniform(-1, 1, 1 << 20)
