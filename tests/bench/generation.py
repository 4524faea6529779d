"""SmolLM2's greedy generation, against llama.cpp. Both sides are timed over HTTP."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from tests.bench import llama_peer
from tests.bench.models import folder_of, kernels_of, serve, tokens
from tests.bench.timing import Call, Effort, Work, heading, milliseconds, race, ratio, row
from tests.parity.server import Server

NAME = "SmolLM2-135M"
LONG, SHORT, CLIENTS = 512, 16, 8
# Each of attnd's formats, with those of llama.cpp that it stands against. "none" is bfloat16.
RIVALS = {"int8": ["Q8_0", "BF16"], "none": ["F16"]}


@contextmanager
def endless_folder() -> Iterator[Path]:
    """The model with no end token, so that every reply is as long as was asked."""
    with folder_of(NAME) as folder:
        file = folder / "config.json"
        config = json.loads(file.read_text()) | {"eos_token_id": None}
        file.unlink()  # a link into the download
        file.write_text(json.dumps(config))
        yield folder


def generate(prompt: list[int], n_new: int) -> dict[str, Any]:
    return {"tokens": [prompt], "max_new_tokens": n_new}


def our_call(server: Server, prompt: list[int], n_new: int) -> Call:
    return Call(server, "/v1/generate", generate(prompt, n_new))


def their_call(server: Server, prompt: list[int], n_new: int) -> Call:
    return Call(server, "/completion", llama_peer.completion(prompt, n_new))


def check_same_work(ours: Server, peer: Server, n_new: int) -> None:
    """Rounding soon parts two greedy texts, so only the start of an evident one must agree."""
    text = {"text": "1, 2, 3, 4, 5, 6, 7,"}
    prompt = ours.post("/v1/tokenize", text)["tokens"][0]
    written = ours.post("/v1/generate", generate(prompt, n_new))["results"][0]["tokens"]
    request = llama_peer.completion(prompt, n_new) | {"return_tokens": True}
    theirs = peer.post("/completion", request)["tokens"]
    if written[:4] != theirs[:4] or not len(written) == len(theirs) == n_new:
        raise RuntimeError(f"attnd wrote {written}, and llama.cpp {theirs}")


def rate_row(label: str, n_tokens: int, times: dict[str, float]) -> None:
    """attnd's tokens a second, and then each other's, with attnd's lead over it."""
    ours, *_ = times.values()
    others = [
        f"{name}: {n_tokens / time:,.0f} ({ratio(time / ours)})" for name, time in times.items()
    ]
    row(label, f"{n_tokens / ours:,.0f}", "; ".join(others[1:]))


def one_client(ours: Server, form: str, n_new: int, effort: Effort) -> None:
    with ExitStack() as stack:
        peers = {
            rival: stack.enter_context(llama_peer.serve(NAME, rival)) for rival in RIVALS[form]
        }
        for peer in peers.values():
            check_same_work(ours, peer, 8)
        cases = {
            f"a prompt of {LONG}": (LONG, 1),
            f"{n_new} after a prompt of {SHORT}": (SHORT, n_new),
        }
        for label, (length, n) in cases.items():
            prompt = tokens(length)[0]
            contenders: dict[str, Work] = {"attnd": our_call(ours, prompt, n)}
            contenders |= {rival: their_call(peer, prompt, n) for rival, peer in peers.items()}
            rate_row(
                f"--quantize {form}: {label}", length if n == 1 else n, race(contenders, effort)
            )


def many_clients(ours: Server, form: str, n_new: int, effort: Effort) -> None:
    prompts, rival = tokens(*[SHORT] * CLIENTS), RIVALS[form][0]
    with llama_peer.serve(NAME, rival, CLIENTS) as peer, ThreadPoolExecutor(CLIENTS) as pool:
        our_calls = [our_call(ours, prompt, n_new) for prompt in prompts]
        their_calls = [their_call(peer, prompt, n_new) for prompt in prompts]
        contenders: dict[str, Work] = {
            "attnd": lambda: list(pool.map(Call.__call__, our_calls)),
            "attnd with 1 client": our_calls[0],
            f"{rival} with {CLIENTS} slots": lambda: list(pool.map(Call.__call__, their_calls)),
        }
        times = race(contenders, effort)
    times["attnd with 1 client"] *= CLIENTS
    rate_row(f"--quantize {form}: {CLIENTS} clients, in all", CLIENTS * n_new, times)


def cached_prefix(cold: Server, warm: Server, effort: Effort) -> list[str]:
    """Each request is the prefix and one token that was never sent before."""
    prefix, fresh = tokens(LONG)[0], count(2000)
    contenders: dict[str, Work] = {
        "cold": our_call(cold, [*prefix, 1999], 1),
        "cached": lambda: our_call(warm, [*prefix, next(fresh)], 1)(),
    }
    contenders["cached"]()
    slow, fast = race(contenders, effort).values()
    return [milliseconds(slow), milliseconds(fast), ratio(slow / fast)]


def generation(effort: Effort) -> None:
    """SmolLM2: a prompt, decoding, 8 clients and a cached prefix."""
    n_new, effort, first_tokens = 8 if effort.is_quick else 64, effort.for_long_work(), {}
    with serve() as server:
        sides = f"attnd uses {kernels_of(server)}, and llama.cpp {llama_peer.instructions(NAME)}"
    heading(f"{NAME} (tokens a second); {sides}", "Work", "attnd", "Against")
    for form in RIVALS:
        with (
            endless_folder() as folder,
            serve(folder, f"--quantize={form}", "--prefix-cache=0") as cold,
            serve(folder, f"--quantize={form}") as warm,
        ):
            one_client(cold, form, n_new, effort)
            many_clients(cold, form, n_new, effort)
            first_tokens[form] = cached_prefix(cold, warm, effort)
    heading(
        f"The first token after a prefix of {LONG} (ms)", "--quantize", "Cold", "Cached", "Ratio"
    )
    for form, cells in first_tokens.items():
        row(form, *cells)
