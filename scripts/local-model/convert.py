"""Downloads a SmolLM2 model and writes it as an 8-bit GGUF file: `convert.py REPOSITORY FILE`.

llama.cpp's own converter is not in its packages, and needs PyTorch. This one knows only the Llama architecture.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import ml_dtypes  # noqa: F401  Teaches numpy the bfloat16 that the weights are in.
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
QUANTISED = gguf.GGMLQuantizationType.Q8_0


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    add_shape(writer, config)
    add_vocabulary(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    # Hugging Face rotates each head's first half with its second, and llama.cpp each row with its neighbour.
    paired = np.arange(head_size).reshape(2, -1).T.ravel()
    for source, stored in load_file(folder / "model.safetensors").items():
        name, weights = names.get_name(source, try_suffixes=[".weight"]), stored.astype(np.float32)
        if source.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights.reshape(-1, head_size, weights.shape[1])[:, paired].reshape(weights.shape)
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quantize(weights, QUANTISED), raw_dtype=QUANTISED)


if __name__ == "__main__":
    repository, target = sys.argv[1], Path(sys.argv[2])
    # The file appears only once it is whole, so an interrupted conversion is not taken for a model.
    with TemporaryDirectory(dir=target.parent) as scratch:
        snapshot_download(repository, allow_patterns=FILES, local_dir=scratch)
        convert(Path(scratch), Path(scratch, target.name))
        Path(scratch, target.name).replace(target)
