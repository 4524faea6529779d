"""The built-in `tiny` model in PyTorch behind FastAPI, with every cheap speed-up taken."""

import orjson
import torch
from fastapi import FastAPI, Request, Response

from tests.parity.twin import TINY, Twin, sinusoids

MAX_TOKENS = 512

torch.set_num_threads(1)  # There is a worker process for each core.
app = FastAPI()
model = Twin(TINY).eval()
layer = model.encoder.layers[0]
attend = torch.nn.MultiheadAttention(TINY["d_model"], TINY["heads"], batch_first=True).eval()
attend.load_state_dict(layer.self_attn.state_dict())
positions = sinusoids(MAX_TOKENS, model.embedding.embedding_dim)
future = torch.ones(MAX_TOKENS, MAX_TOKENS, dtype=torch.bool).triu(1)


@app.post("/v1/forward")
async def forward(request: Request) -> Response:
    body = orjson.loads(await request.body())
    length = len(body["tokens"][0])
    with torch.inference_mode():
        x = model.embedding(torch.tensor(body["tokens"])) + positions[:length]
        mask = future[:length, :length] if body["masks"]["causal"] else None
        attended, weights = attend(x, x, x, attn_mask=mask, average_attn_weights=False)
        x = layer.norm1(x + attended)
        x = layer.norm2(x + layer.linear2(layer.linear1(x).relu()))
    reply = {"output": x.tolist(), "attention": [weights.tolist()]}
    return Response(orjson.dumps(reply), media_type="application/json")
