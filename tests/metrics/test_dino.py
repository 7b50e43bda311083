"""`dino` and `obj_consist`. They run on DINOv2-small, but for the comparison with MemoBench's evaluator."""

import json
import os
import runpy
import shutil
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from torch.nn.modules.module import register_module_forward_pre_hook

from memtax.core.errors import ConfigError, InputError, MissingInput
from memtax.media.read import InMemory, Trimmed, read_frames
from memtax.metrics.columns import column_named, columns_of
from memtax.metrics.dino import network
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.engine.scoring import score_closure, score_videos
from memtax.metrics.settings import Scoring, definition
from memtax.models.toys import Forget, Recall
from tests.support.oracles import clip
from tests.support.probes import missing_its_pose, request_for, rollout, scored

BOTH = Scoring(metrics=["dino", "obj_consist"])
PHASES = (22, 57)


def from_the_hub(size):
    try:
        return Path(snapshot_download(f"facebook/dinov2-{size}", allow_patterns=["config.json", "model.safetensors"]))
    except Exception as error:
        pytest.skip(f"needs facebook/dinov2-{size} from the hub: {type(error).__name__}")


@pytest.fixture(scope="module")
def _small():
    pytest.importorskip("transformers")
    return from_the_hub("small")


@pytest.fixture
def small(_small, monkeypatch):
    monkeypatch.setenv("MEMTAX_DINO", str(_small))
    return _small


@pytest.mark.slow
def test_recall_with_a_pose_error_of_two_degrees_still_beats_forget(small, town):
    asked, scoring = request_for(town, "A"), Scoring(metrics=["ssim", "dino"])
    videos = rollout(Recall, missing_its_pose(asked, 2), 192), rollout(Forget, asked, 192)
    recall, forget = (scored(video, asked, "A", scoring) for video in videos)
    assert recall.get("dino") > forget.get("dino") + 0.15
    assert recall.ssim < 0.6


def obj_consist(video, bounds=PHASES):
    [scores] = score_videos([video], video, Scoring(metrics=["obj_consist"]), phase_bounds=bounds)
    return scores


def test_obj_consist_has_the_evaluators_value(small, real_data):
    """MemoBench's own function gave this figure, on these weights."""
    video = real_data / "memobench-previews/generated/wan/007.mp4"
    assert obj_consist(video).get("obj_consist") == pytest.approx(62.64, abs=0.01)


def test_a_frozen_video_wins_obj_consist_and_is_told_so(small):
    scores = obj_consist(InMemory(np.stack(clip(1, 0) * 8), "still"), (2, 7))
    assert scores.get("obj_consist") == pytest.approx(100, abs=1e-3)
    assert "A frozen video wins obj_consist" in scores.warnings[0]
    assert "frozen video wins" in column_named("obj_consist").title
    assert list(columns_of({"obj_consist": "higher"}, phases=True, gains=False)) == ["obj_consist"]


def test_without_phases_obj_consist_is_null_with_a_reason(small):
    scores = score_closure(InMemory(np.stack(clip(2, 0)), "video"), None, BOTH, VideoOptions(gain=True))
    stored = json.loads(scores.model_dump_json())
    assert (stored["obj_consist"], stored["warnings"]) == (None, []) and "phase" in stored["nulls"]["obj_consist"]
    assert 0 < stored["dino"] < 1
    assert column_named("obj_consist").partial


def both_scores(device):
    video, truth = (InMemory(np.stack(clip(5, seed)), "frames") for seed in (1, 2))
    scoring = Scoring(metrics=BOTH.metrics, device=device)
    [scores] = score_videos([video], Trimmed(truth, 2), scoring, phase_bounds=(0, 1))
    return [*scores.per_frame.get("dino"), scores.get("obj_consist") / 100]


def test_batches_give_the_scores_of_single_frames_from_one_shared_model(small, monkeypatch, tmp_path):
    expected, made, passes = both_scores("cpu"), [], []

    def batched(folder, device, batch, real=network.Network):
        made.append(real(folder, device, 4))
        return made[-1]

    def count_pictures(module, inputs):
        if type(module).__name__ == "Dinov2Model":
            passes.append(len(inputs[0]))

    # Weights in another folder are loaded anew.
    (tmp_path / "linked").symlink_to(small)
    monkeypatch.setenv("MEMTAX_DINO", str(tmp_path / "linked"))
    monkeypatch.setattr(network, "Network", batched)
    with register_module_forward_pre_hook(count_pictures):
        assert both_scores("cpu") == pytest.approx(expected, abs=1e-5)
    assert len(made) == 1 and set(passes) == {4} and len(passes) <= 4


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_gives_the_cpus_scores(small):
    assert both_scores("cuda") == pytest.approx(both_scores("cpu"), abs=1e-4)


def test_the_weights_are_in_the_definition_and_no_tensor_is_ever_random(small, tmp_path, monkeypatch):
    whole = definition(BOTH)["dinov2_sha256"]
    assert whole == (small / "model.safetensors").resolve().name  # The hub's cache names a file by its SHA-256.
    monkeypatch.setenv("MEMTAX_DINO", str(tmp_path))
    shutil.copy(small / "config.json", tmp_path)
    with pytest.raises(MissingInput, match=r"MEMTAX_DINO names this, but there is no model\.safetensors"):
        BOTH.check()
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="cannot be loaded as DINOv2"):
        BOTH.check()
    tensors = load_file(small / "model.safetensors")
    del tensors["layernorm.bias"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"such as layernorm\.bias"):
        BOTH.check()
    assert definition(BOTH)["dinov2_sha256"] != whole


def test_a_missing_library_or_a_failed_download_names_its_fix(monkeypatch):
    def refuse(*_):
        raise OSError("no route")

    monkeypatch.delenv("MEMTAX_DINO", raising=False)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ConfigError, match=r"pip install .transformers"):
        BOTH.check()
    monkeypatch.setitem(sys.modules, "transformers", module_from_spec(ModuleSpec("transformers", None)))
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"could not be downloaded \(no route\)\. Set MEMTAX_DINO"):
        definition(BOTH)


def authors_model(checkout, name, folder):
    """The authors' own network, holding the hub's tensors under its names for them."""
    hub = load_file(folder / "model.safetensors")
    names = {
        "embeddings.position_embeddings": "pos_embed",
        "patch_embeddings.projection": "patch_embed.proj",
        "embeddings.": "",
        "encoder.layer.": "blocks.",
        "attention.output.dense": "attn.proj",
        "layer_scale": "ls",
        "lambda1": "gamma",
        "layernorm": "norm",
    }
    state = {}
    for key, tensor in hub.items():
        if ".query." in key:
            tensor = torch.cat([hub[key.replace("query", part)] for part in ("query", "key", "value")])
            key = key.replace("attention.attention.query", "attn.qkv")
        if ".attention.attention." not in key:
            for old, new in names.items():
                key = key.replace(old, new)
            state[key] = tensor
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(checkout)
        from dinov2.hub import backbones
    model = getattr(backbones, name)(pretrained=False)
    model.load_state_dict(state)
    return model.eval()


def evaluators_score(evaluation, model, video, folder):
    import cv2

    folder.mkdir()
    for index, frame in enumerate(read_frames(video)):
        if index == 0 or index >= PHASES[1]:
            cv2.imwrite(folder / f"{index:05d}.png", frame[..., ::-1])
        else:
            (folder / f"{index:05d}.png").touch()
    score = runpy.run_path(str(evaluation / "automated/metrics/geometry.py"))["object_centric_identity_consistency"]
    score.__globals__.update(_dino=model, _dino_device="cpu")
    frames = runpy.run_path(str(evaluation / "automated/io/frames.py"))["FrameReader"](folder)
    raw = score(frames, n_sample=9, device="cpu", start=PHASES[1], end=80)
    return 70 * raw["obj_identity_consistency"] + 30 * raw["obj_min_identity_consistency"]


@pytest.mark.filterwarnings("ignore:xFormers")
def test_obj_consist_matches_memobenchs_own_function_on_the_previews(real_data, tmp_path, monkeypatch):
    checkouts = [os.environ.get(name) for name in ("MEMTAX_MEMOBENCH_REPO", "MEMTAX_DINOV2_REPO")]
    if not all(checkouts):
        pytest.skip("needs checkouts of MemoBench and DINOv2: set MEMTAX_MEMOBENCH_REPO and MEMTAX_DINOV2_REPO")
    base = from_the_hub("base")
    monkeypatch.delenv("MEMTAX_DINO", raising=False)
    model, videos = authors_model(checkouts[1], "dinov2_vitb14", base), sorted(real_data.glob("*/generated/*/*.mp4"))
    assert len(videos) == 8
    for number, video in enumerate(videos):
        expected = evaluators_score(Path(checkouts[0], "evaluation"), model, video, tmp_path / str(number))
        measured = obj_consist(video).get("obj_consist")
        print(video.parent.name, video.stem, expected, measured)
        assert measured == pytest.approx(expected, abs=0.01)
