"""FramePack with tiny random weights. Run as `tiny_framepack.py REPO FOLDER`, it saves those weights.

The only substitute is the frame size. Loading, precisions, tokenizer classes and sampling are the real ones.
"""

import functools
import json
import sys
from pathlib import Path
from unittest import mock

import tiny_gpu

from memtax.models.framepack.adapter import FramePack

HEIGHT, WIDTH = 32, 64
WORDS = "The camera turns tilts moves holds still right left up down forward backward then and"


class TinyFramePack(FramePack):
    @functools.wraps(FramePack.__init__)
    def __init__(self, device, repo, **options):
        sys.path.insert(0, repo)
        from diffusers_helper.bucket_tools import bucket_options

        bucket_options[640] = [(HEIGHT, WIDTH)]
        tiny_gpu.simulate(FramePack)
        if device == "cpu":
            offload_to_the_cpu()
        super().__init__(device, repo, **options)


def offload_to_the_cpu():
    """Upstream's moves between host and GPU, with the CPU as the GPU."""
    import torch

    with mock.patch("torch.cuda.current_device", return_value=0):
        from diffusers_helper import memory
    memory.gpu, memory.get_cuda_free_memory_gb = torch.device("cpu"), lambda device=None: 23
    return memory


def save_transformers(folder):
    """The right one, and three that `from_pretrained` is not sure to refuse."""
    from diffusers_helper.models.hunyuan_video_packed import HunyuanVideoTransformer3DModelPacked as Packed

    sizes = {"num_attention_heads": 2, "attention_head_dim": 16, "rope_axes_dim": (4, 6, 6), "image_proj_dim": 16}
    sizes |= {"num_layers": 1, "num_refiner_layers": 1, "text_embed_dim": 16, "pooled_projection_dim": 8}
    model = Packed(**sizes, num_single_layers=2, has_image_proj=True, has_clean_x_embedder=True)
    model.save_pretrained(folder / "f1", max_shard_size="200KB")
    Packed(**sizes, num_single_layers=1).save_pretrained(folder / "unpacked")
    for name, layers in (("lacking", 3), ("surplus", 1)):
        model.register_to_config(num_single_layers=layers)
        model.save_pretrained(folder / name, max_shard_size="200KB")


def save_tokenizers(base):
    from diffusers.pipelines.hunyuan_video.pipeline_hunyuan_video import DEFAULT_PROMPT_TEMPLATE
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers
    from transformers import CLIPTokenizer, LlamaTokenizerFast

    # Whole words: in bytes, the template alone would fill the tokens that upstream keeps.
    words = Tokenizer(models.WordLevel(unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.WordLevelTrainer(special_tokens=["<unk>", "<s>", "</s>"])
    words.train_from_iterator([DEFAULT_PROMPT_TEMPLATE["template"], WORDS], trainer)
    llama = LlamaTokenizerFast(tokenizer_object=words, pad_token="</s>", padding_side="right", legacy=False)
    llama.save_pretrained(base / "tokenizer")

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    clip = base / "tokenizer_2"
    clip.mkdir()
    (clip / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    (clip / "merges.txt").write_text("#version: 0.2\n")
    CLIPTokenizer(clip / "vocab.json", clip / "merges.txt").save_pretrained(clip)
    return len(llama), len(tokens)


def save_encoders(base, redux):
    import transformers as hf
    from diffusers import AutoencoderKLHunyuanVideo

    llama_tokens, clip_tokens = save_tokenizers(base)
    sizes = {"intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 3}
    llama = hf.LlamaConfig(vocab_size=llama_tokens, hidden_size=16, initializer_range=0.5, **sizes)
    hf.LlamaModel(llama).save_pretrained(base / "text_encoder")
    clip = hf.CLIPTextConfig(vocab_size=clip_tokens, hidden_size=8, eos_token_id=clip_tokens - 1, **sizes)
    hf.CLIPTextModel(clip).save_pretrained(base / "text_encoder_2")
    vae = AutoencoderKLHunyuanVideo(block_out_channels=(4, 4, 4, 4), layers_per_block=1, norm_num_groups=2)
    vae.save_pretrained(base / "vae")
    siglip = hf.SiglipVisionConfig(hidden_size=16, image_size=32, patch_size=16, **sizes)
    hf.SiglipVisionModel(siglip).save_pretrained(redux / "image_encoder")
    hf.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(redux / "feature_extractor")


if __name__ == "__main__":
    import torch

    sys.path.insert(0, sys.argv[1])
    torch.manual_seed(0)
    save_transformers(Path(sys.argv[2]))
    save_encoders(Path(sys.argv[2], "base"), Path(sys.argv[2], "redux"))
