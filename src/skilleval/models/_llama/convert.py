"""Converting a SmolLM-style model from safetensors to an 8-bit GGUF file."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from skilleval._core.errors import UnavailableError

_Q8 = gguf.GGMLQuantizationType.Q8_0
_Q8_BLOCK = 32
_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


def check_convertible(folder: Path) -> None:
    """Refuses a model that would convert without an error and then produce nonsense."""
    config, tokenizer = _read(folder, "config"), _read(folder, "tokenizer")
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
    needs = {
        "the Llama architecture": config.get("model_type") == "llama",
        "plain rotary positions": not config.get("rope_scaling")
        and (config.get("rope_parameters") or {}).get("rope_type", "default") == "default",
        "SmolLM's kind of tokenizer": [step["type"] for step in steps] == ["Digits", "ByteLevel"],
        "a chat template": isinstance(_chat_template(folder), str),
    }
    if lacking := [name for name, is_met in needs.items() if not is_met]:
        raise UnavailableError(
            f"it cannot be converted, because it lacks {' and '.join(lacking)}. "
            'Use a GGUF build of it: a file, or "owner/name/file.gguf".'
        )


def convert(folder: Path, weights: Sequence[Path], target: Path) -> None:
    config = _read(folder, "config")
    heads = config["num_attention_heads"]
    shared_heads = config.get("num_key_value_heads") or heads
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, folder, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for file in weights:
        for name, tensor in read_tensors(file):
            new_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if new_name is None:
                raise UnavailableError(f"it cannot be converted, because its tensor {name} is unknown.")
            if ".q_proj." in name or ".k_proj." in name:
                tensor = interleaved(tensor, heads if ".q_proj." in name else shared_heads)
            if tensor.ndim == 2 and tensor.shape[1] % _Q8_BLOCK == 0:
                writer.add_tensor(new_name, gguf.quantize(tensor, _Q8), raw_dtype=_Q8)
            else:
                writer.add_tensor(new_name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read_tensors(file: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """A safetensors file is the length of a JSON header, the header, and then the data."""
    with file.open("rb") as stream:
        header_size = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(header_size))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] not in _STORED_AS:
                raise UnavailableError(f"it cannot be converted, because {name} is of type {entry['dtype']}.")
            stream.seek(8 + header_size + entry["data_offsets"][0])
            values = np.fromfile(stream, _STORED_AS[entry["dtype"]], math.prod(entry["shape"]))
            if entry["dtype"] == "BF16":
                # numpy has no bfloat16, which is the upper half of a float32.
                values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
            yield name, values.astype(np.float32, copy=False).reshape(entry["shape"])


def interleaved(rows: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """llama.cpp rotates neighbouring rows together, where transformers pairs a head's two halves."""
    return rows.reshape(heads, 2, -1, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(folder, "tokenizer")
    tokens = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(tokens)
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    end = config["eos_token_id"]
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(end[0] if isinstance(end, list) else end)
    writer.add_add_bos_token(False)
    writer.add_chat_template(_chat_template(folder))


def _chat_template(folder: Path) -> Any:
    own_file = folder / "chat_template.jinja"
    if own_file.is_file():
        return own_file.read_text(encoding="utf-8")
    return _read(folder, "tokenizer_config").get("chat_template")


def _read(folder: Path, name: str) -> dict[str, Any]:
    settings: dict[str, Any] = json.loads((folder / f"{name}.json").read_bytes())
    return settings
