"""Turns SmolLM2, as its makers publish it, into the GGUF file that llama.cpp loads.

llama.cpp's own converter needs PyTorch. This one knows only the two pinned SmolLM2 revisions:
the Llama architecture, one file of bfloat16 weights and a byte-pair vocabulary.
"""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

INPUTS = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")
# Under this default system prompt, the model refuses every other plain question.
_PERSONA = "a helpful AI assistant named SmolLM, trained by Hugging Face"
# For a request that names none. At llama.cpp's 0.8, so small a model often wanders off.
_TEMPERATURE = 0.2


def convert(folder: Path, target: Path) -> None:
    """Write the model whose `INPUTS` are in `folder` to `target`, with 8-bit weights."""
    config = json.loads((folder / "config.json").read_bytes())
    with closing(gguf.GGUFWriter(target, arch="llama")) as writer:
        _describe(writer, config)
        _add_vocabulary(writer, folder)
        _add_weights(writer, folder, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    keys, whole, real = gguf.Keys, writer.add_uint32, writer.add_float32
    for add, key, field in (
        (whole, keys.LLM.CONTEXT_LENGTH, "max_position_embeddings"),
        (whole, keys.LLM.EMBEDDING_LENGTH, "hidden_size"),
        (whole, keys.LLM.FEED_FORWARD_LENGTH, "intermediate_size"),
        (whole, keys.LLM.BLOCK_COUNT, "num_hidden_layers"),
        (whole, keys.Attention.HEAD_COUNT, "num_attention_heads"),
        (whole, keys.Attention.HEAD_COUNT_KV, "num_key_value_heads"),
        (real, keys.Attention.LAYERNORM_RMS_EPS, "rms_norm_eps"),
        (real, keys.Rope.FREQ_BASE, "rope_theta"),
    ):
        add(key.format(arch=writer.arch), config[field])
    writer.add_sampling_temp(_TEMPERATURE)


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    # The merges, the ids of the special tokens and the chat template.
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.chat_template = str(special.chat_template).replace(_PERSONA, "a helpful assistant.")
    special.add_to_gguf(writer, quiet=True)


def _add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    kinds = gguf.GGMLQuantizationType
    with SafetensorsLocal(folder / "model.safetensors") as tensors:
        for source, tensor in tensors.items():
            name = names[source.removesuffix(".weight")]
            values = gguf.dequantize(np.asarray(tensor.mmap_bytes()), kinds.BF16)
            values = values.reshape(tensor.shape)
            if name.endswith(("attn_q", "attn_k")):
                values = values[_paired_rows(len(values), head_size)]
            kind = kinds.F32 if name.endswith("norm") else kinds.Q8_0
            writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)


def _paired_rows(count: int, head_size: int) -> NDArray[np.intp]:
    """The row order that puts side by side each two rows that the position rotates together.

    The published weights pair row i of a head with row i + head_size / 2; llama.cpp pairs
    neighbours.
    """
    head, place = np.divmod(np.arange(count), head_size)
    order: NDArray[np.intp] = head * head_size + place // 2 + place % 2 * (head_size // 2)
    return order
