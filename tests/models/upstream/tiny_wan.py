"""The substitutes that WorldKV and ReWorld share. Both are built on Wan's modules."""

import functools

import torch

# The transformers' text width cannot be configured, so it is the one size that stays.
T5_SIZES = {"vocab_size": 32, "dim_attn": 8, "dim_ffn": 8, "num_heads": 1, "encoder_layers": 1}


def pretend_cuda_is_there():
    """Wan asks for the current GPU while it is being imported."""
    torch.cuda.current_device = lambda: 0
    torch.cuda.set_device = torch.cuda.memory._set_allocator_settings = lambda _: None
    torch.cuda.mem_get_info = lambda index: (1 << 40, 1 << 40)


def attention(q, k, v, k_lens=None):
    assert k_lens is None
    heads_first = (part.transpose(1, 2).float() for part in (q, k, v))
    return torch.nn.functional.scaled_dot_product_attention(*heads_first).transpose(1, 2).contiguous().to(q.dtype)


def shrink(module, name, **sizes):
    setattr(module, name, functools.partial(getattr(module, name), **sizes))


def randomised(network):
    """Wan starts its output and camera layers at zero, where no pose could show in the pixels."""
    for weight in network.parameters():
        if weight.ndim > 1 and not weight.any():
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    return network


def save_text_encoder(t5, folder):
    from tiny_hydra import save_tokenizer

    save_tokenizer(folder / "google/umt5-xxl")
    network = t5.umt5_xxl(encoder_only=True, **T5_SIZES)
    torch.save(network.state_dict(), folder / "models_t5_umt5-xxl-enc-bf16.pth")
