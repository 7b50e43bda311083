"""Real libraries read caches, variables and their own logs. None of that may look like a changed model."""

import os
import subprocess

import pytest

SAVE_WEIGHTS = """
import sys, torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
torch.manual_seed(int(sys.argv[1]))
blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [8]}
unet = UNet2DModel(sample_size=16, layers_per_block=1, norm_num_groups=4, **blocks)
DDPMPipeline(unet, DDPMScheduler()).save_pretrained("weights")
"""
SAMPLE = """
import numpy as np, torch, wandb
from diffusers import DiffusionPipeline

def load(config):
    wandb.init(project="world", mode="offline", config={"steps": config.sampler.steps})
    return DiffusionPipeline.from_pretrained(config.weights)

def sample(pipeline, config, seed):
    settings = {"generator": torch.manual_seed(seed), "num_inference_steps": config.sampler.steps}
    image = pipeline(**settings).images[0]
    wandb.log({"seed": seed, "image": wandb.Image(image)})
    return np.repeat(np.asarray(image)[None], 162, axis=0)
"""
FILES = {
    "conf/config.yaml": "defaults: [{sampler: fast}, _self_]\nweights: weights\nseed: 0\nout: ???\n",
    "conf/sampler/fast.yaml": "steps: 2\n",
    "world.py": SAMPLE,
    "infer.py": """
import hydra, numpy as np, world

@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(config):
    np.save(f"{config.out}/video.npy", world.sample(world.load(config), config, config.seed))

main()
""",
    "model.py": """
import hydra, world

class Model:
    def __init__(self, device):
        with hydra.initialize(config_path="conf", version_base=None):
            self.config = hydra.compose("config")
        self.pipeline = world.load(self.config)

    def rollout(self, request):
        yield world.sample(self.pipeline, self.config, request.seed)
""",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [{"adapter": "model.py:Model"}, {"command": ["python", "infer.py", "seed={seed}", "out='{out_dir}'"]}],
    ids=["class", "command"],
)
def test_a_model_on_diffusers_hydra_and_wandb_runs_twice_and_its_changes_are_seen(bench, table):
    python, project = os.environ.get("MEMTAX_DIFFUSERS_PYTHON"), bench.project
    if not python:
        pytest.skip("needs a Python with diffusers, hydra-core and wandb: set MEMTAX_DIFFUSERS_PYTHON")

    def train(seed):
        subprocess.run([python, "-c", SAVE_WEIGHTS, str(seed)], cwd=project.folder, check=True)

    train(0)
    bench.write(FILES)
    project.configure(methods={"toy": {**table, "python": python, "gpus": 0}})
    assert "2 generated" in project.run()
    assert "0 generated, 0 scored from existing videos, 2 reused" in project.run()
    project.samples(3)
    assert "1 generated, 0 scored from existing videos, 2 reused" in project.run()
    assert "3 reused" in project.run()

    bench.write({"conf/sampler/fast.yaml": "steps: 3\n"})
    train(1)
    asked = project.run(status=1)
    assert "conf/sampler/fast.yaml" in asked and "weights/unet/diffusion_pytorch_model.safetensors" in asked
