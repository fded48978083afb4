"""ONNX Runtime and llama.cpp on a decoder with 4-bit weights, each as its users run it."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path
from typing import Any, Protocol

import gguf
import llama_cpp as llama
import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

Tokens = NDArray[np.int64]
Logits = NDArray[np.float32]

VERSIONS = f"ONNX Runtime {ort.__version__}, llama-cpp-python {llama.__version__}"


class Decoder(Protocol):
    def feed(self, tokens: Tokens, cached: int, every_row: bool = False) -> Logits:
        """Keeps the first `cached` tokens, appends these, and gives at least the last logits."""


def genai_file(repository: str, cache: Path) -> Path:
    folder = cache / f"genai-{Path(repository).name}"
    if not folder.exists():
        unfinished = folder.with_suffix(".partial")
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", repository]
        options = ["-p", "int4", "-e", "cpu", "-o", str(unfinished), "-c", str(cache / "genai")]
        anonymous = ["--extra_options", "hf_token=false"]
        subprocess.run([*builder, *options, *anonymous], check=True, stdout=sys.stderr)
        unfinished.rename(folder)
    return folder / "model.onnx"


def session(model: Path, threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def float_logits(export: Path, sequences: Tokens) -> list[Logits]:
    """Of Optimum's export, with an empty cache."""
    model = session(export, 0)
    given = {i.name: i.shape for i in model.get_inputs()}
    empty = {
        name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
        for name, shape in given.items()
        if name.startswith("past_key_values")
    }
    positions = np.arange(sequences.shape[1])[None]
    rest = {"attention_mask": np.ones_like(positions), "position_ids": positions, **empty}
    return [model.run(["logits"], {"input_ids": ids[None], **rest})[0][0] for ids in sequences]


class OnnxRuntime:
    """Each past and its present are one buffer, as in ONNX Runtime GenAI."""

    def __init__(self, model: Path, threads: int, room: int) -> None:
        self.session = session(model, threads)
        self.binding = self.session.io_binding()
        config = json.loads(model.with_name("genai_config.json").read_text(encoding="utf-8"))
        sizes = config["model"]["decoder"]
        shape = (1, sizes["num_key_value_heads"], room, sizes["head_size"])
        self.binding.bind_output("logits")
        self.caches = []
        for name in (i.name for i in self.session.get_inputs() if "past" in i.name):
            self.caches.append(ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32)))
            self.binding.bind_ortvalue_input(name, self.caches[-1])
            present = name.replace("past_key_values", "present")
            self.binding.bind_ortvalue_output(present, self.caches[-1])

    def feed(self, tokens: Tokens, cached: int, every_row: bool = False) -> Logits:
        self.binding.bind_cpu_input("input_ids", tokens[None])
        self.binding.bind_cpu_input("attention_mask", np.ones((1, cached + len(tokens)), np.int64))
        self.binding.bind_output("logits")
        self.session.run_with_iobinding(self.binding)
        return np.asarray(self.binding.get_outputs()[0].numpy()[0])


def write_gguf(repository: str, path: Path) -> None:
    """A model of the Llama family, in float16 and without its tokenizer."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(repository).float()
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring channels, and Hugging Face the halves of a head.
            halves = weight.reshape(-1, 2, config.head_dim // 2, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        stored = weight.astype(np.float16 if weight.ndim == 2 else np.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@llama.llama_log_callback  # type: ignore[untyped-decorator]
def silence(_level: int, _text: bytes, _user: object) -> None:
    pass


def gguf_file(repository: str, cache: Path) -> Path:
    llama.llama_log_set(silence, None)
    llama.llama_backend_init()
    path = cache / f"{Path(repository).name}-Q4_0.gguf"
    if not path.exists():
        halves, unfinished = path.with_suffix(".f16"), path.with_suffix(".partial")
        write_gguf(repository, halves)
        options = llama.llama_model_quantize_default_params()
        options.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0
        if llama.llama_model_quantize(bytes(halves), bytes(unfinished), ctypes.byref(options)):
            raise SystemExit(f"llama.cpp could not quantize {halves}")
        halves.unlink()
        unfinished.rename(path)
    return path


class LlamaCpp:
    def __init__(self, model: Path, threads: int, room: int, flash_attention: bool) -> None:
        weights = llama.llama_model_load_from_file(bytes(model), llama.llama_model_default_params())
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = room
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash_attention)
        self.context = llama.llama_init_from_model(weights, options)
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(weights))
        self.batch = llama.llama_batch_init(room, 0, 1)

    def feed(self, tokens: Tokens, cached: int, every_row: bool = False) -> Logits:
        llama.llama_memory_seq_rm(llama.llama_get_memory(self.context), 0, cached, -1)
        batch = self.batch
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i] = token, cached + i
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
            batch.logits[i] = every_row or i == len(tokens) - 1
        if llama.llama_decode(self.context, batch):
            raise SystemExit("llama.cpp could not decode")
        shape = (len(tokens) if every_row else 1, self.vocabulary)
        return np.ctypeslib.as_array(llama.llama_get_logits(self.context), shape).copy()
