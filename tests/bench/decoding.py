"""GPT-2's greedy decoding with float32 weights, against transformers.

A llama-server on PATH is timed too. Build it with -DGGML_NATIVE=ON: a generic build may use only
SSE3, which would flatter attnd.
"""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gguf
import torch

from tests.bench.models import folder_of, serve
from tests.bench.peers import peer_server
from tests.bench.timing import THREADS, Call, Effort, Work, heading, race, ratio, row
from tests.parity.reference import load_model

# "Once upon a time, in a village by the sea, there"
PROMPT = [7454, 2402, 257, 640, 11, 287, 257, 7404, 416, 262, 5417, 11, 612]


def write_gguf(model: Any, folder: Path, file: Path) -> None:
    config, writer = model.config, gguf.GGUFWriter(file, "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)

    pairs = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(pairs["vocab"], key=pairs["vocab"].get))
    writer.add_token_merges(pairs["merges"])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
    for name, tensor in model.transformer.state_dict().items():
        is_transposed = name.startswith("h.") and tensor.dim() == 2
        values = (tensor.T if is_transposed else tensor).contiguous().numpy()
        writer.add_tensor(names.get_name(f"transformer.{name}", (".weight", ".bias")), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def decoding(effort: Effort) -> None:
    """GPT-2's tokens a second, the prompt's time included."""
    n_new = 8 if effort.is_quick else 64
    with folder_of("GPT-2") as folder, serve(folder) as server, ExitStack() as peers:
        model = load_model(folder)

        @torch.inference_mode()
        def generate() -> list[int]:
            whole = model.generate(torch.tensor([PROMPT]), max_new_tokens=n_new, do_sample=False)
            return whole[0, len(PROMPT) :].tolist()

        request: dict[str, Any] = {"tokens": [PROMPT], "max_new_tokens": n_new}
        ours = server.post("/v1/generate", request)["results"][0]["tokens"]
        if ours != generate() or len(ours) != n_new:
            raise RuntimeError("attnd and transformers wrote different texts")
        contenders: dict[str, Work] = {"attnd": Call(server, "/v1/generate", request)}
        contenders["transformers"] = generate

        if program := shutil.which("llama-server"):
            write_gguf(model, folder, folder / "gpt2.gguf")
            command = [program, "--model", str(folder / "gpt2.gguf"), "--threads", str(THREADS)]
            command += ["--parallel", "1", "--cache-ram", "0", "--offline", "--log-disable"]
            request = {"prompt": PROMPT, "n_predict": n_new, "cache_prompt": False}
            request |= {"samplers": ["top_k"], "top_k": 1}
            peer = peers.enter_context(peer_server(command, "/completion", request))
            theirs = peer.post("/completion", request | {"return_tokens": True})["tokens"]
            # Its keys and values are 16-bit, so a late token may differ.
            if theirs[:8] != ours[:8] or len(theirs) != n_new:
                raise RuntimeError("attnd and llama.cpp wrote different texts")
            contenders["llama.cpp"] = Call(peer, "/completion", request)
        rates = {name: n_new / time for name, time in race(contenders, effort).items()}

    title = f"GPT-2, {n_new} tokens after a prompt of {len(PROMPT)} (tokens a second)"
    heading(title, "Peer", "attnd", "The peer", "Ratio")
    our_rate = rates.pop("attnd")
    for name, rate in rates.items():
        row(name, f"{our_rate:.1f}", f"{rate:.1f}", ratio(our_rate / rate))
