"""GPT-2's greedy decoding with float32 weights, against transformers."""

import torch

from tests.bench.models import folder_of, serve
from tests.bench.timing import Call, Effort, Work, heading, race, ratio, row
from tests.parity.reference import load_model

# "Once upon a time, in a village by the sea, there"
PROMPT = [7454, 2402, 257, 640, 11, 287, 257, 7404, 416, 262, 5417, 11, 612]


def decoding(effort: Effort) -> None:
    """GPT-2's tokens a second, the prompt's time included."""
    n_new = 8 if effort.is_quick else 64
    with folder_of("GPT-2") as folder, serve(folder, "--prefix-cache=0") as server:
        model = load_model(folder)

        @torch.inference_mode()
        def generate() -> list[int]:
            whole = model.generate(torch.tensor([PROMPT]), max_new_tokens=n_new, do_sample=False)
            return whole[0, len(PROMPT) :].tolist()

        request = {"tokens": [PROMPT], "max_new_tokens": n_new}
        written = server.post("/v1/generate", request)["results"][0]["tokens"]
        if written != generate() or len(written) != n_new:
            raise RuntimeError("attnd and transformers wrote different texts")
        contenders: dict[str, Work] = {"attnd": Call(server, "/v1/generate", request)}
        contenders["transformers"] = generate
        ours, peer = (n_new / time for time in race(contenders, effort).values())

    title = f"{n_new} tokens after a prompt of {len(PROMPT)} (tokens a second)"
    heading(title, "Model", "attnd", "transformers", "Ratio")
    row("GPT-2", f"{ours:.1f}", f"{peer:.1f}", ratio(ours / peer))
