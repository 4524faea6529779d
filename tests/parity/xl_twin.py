"""The model of a `config` with `xl` positions, computed as the paper does: a segment at a time,
with each layer's input handed on as memory, and no gradient through that."""

from typing import Any

import torch
from torch import nn

from tests.parity.learner import PAD, Batch, Learner
from tests.parity.twin import Json, additive_mask, sinusoids


class XlTwin(Learner):
    def __init__(self, config: Json) -> None:
        super().__init__(config)
        width = config["d_model"]
        torch.manual_seed(config["seed"])
        self.embedding.reset_parameters()
        for layer in getattr(self, self.first).layers:
            attention, fused = layer.self_attn, nn.Linear(width, 3 * width)
            attention.in_proj_weight, attention.in_proj_bias = fused.weight, fused.bias
            attention.out_proj.reset_parameters()
            attention.distance_proj = nn.Linear(width, width, bias=False)
            for name in ("content_bias", "distance_bias"):
                bias = torch.empty(width).uniform_(-(width**-0.5), width**-0.5)
                attention.register_parameter(name, nn.Parameter(bias))
            layer.linear1.reset_parameters()
            layer.linear2.reset_parameters()
        if not config["tie_embeddings"]:
            self.head.reset_parameters()

    def attend(self, attention: Any, x: torch.Tensor, mask: torch.Tensor) -> Any:
        """x is the memory, then the segment. Returns the segment's result and its weights."""
        (n_queries, n_keys), width = mask.shape[-2:], self.config["d_model"]
        fused = nn.functional.linear(x, attention.in_proj_weight, attention.in_proj_bias)
        q, k, v = fused.chunk(3, dim=-1)
        distances = torch.arange(n_keys)[-n_queries:, None] - torch.arange(n_keys)
        waves = sinusoids(n_keys, width)[distances.abs()]
        waves = torch.cat([waves[..., ::2] * distances.sign()[..., None], waves[..., 1::2]], dim=-1)

        def heads(values: torch.Tensor) -> torch.Tensor:
            return values.unflatten(-1, (self.config["heads"], -1))

        q, r = q[:, -n_queries:], attention.distance_proj(waves)
        content = torch.einsum("bihd,bjhd->bhij", heads(q + attention.content_bias), heads(k))
        place = torch.einsum("bihd,ijhd->bhij", heads(q + attention.distance_bias), heads(r))
        weights = ((content + place) * heads(q).shape[-1] ** -0.5 + mask).softmax(dim=-1)
        z = torch.einsum("bhij,bjhd->bihd", weights, heads(v))
        return attention.out_proj(z.flatten(2)), weights

    def block(self, layer: Any, memory: torch.Tensor, x: torch.Tensor, mask: torch.Tensor) -> Any:
        both, is_pre = torch.cat([memory, x], dim=1), self.config["norm"] == "pre"
        out, weights = self.attend(layer.self_attn, layer.norm1(both) if is_pre else both, mask)
        x = x + out if is_pre else layer.norm1(x + out)
        out = layer.linear2(layer.activation(layer.linear1(layer.norm2(x) if is_pre else x)))
        return x + out if is_pre else layer.norm2(x + out), weights

    def read_segments(
        self, ids: torch.Tensor, masks: Json, *, detaches: bool = True
    ) -> dict[str, torch.Tensor]:
        config, (n_rows, length), stack = self.config, ids.shape, getattr(self, self.first)
        layers = stack.layers
        shape = n_rows, config["heads"], length, length
        mask = additive_mask({"causal": self.first == "decoder"} | masks, shape).view(shape)
        vectors = self.embedding(ids)
        scaled = vectors * (config["d_model"] ** 0.5 if config["scale_embeddings"] else 1)
        memories, outputs = [scaled[:, :0]] * len(layers), []
        attention = torch.zeros(len(layers), *shape)
        for start in range(0, length, config["segment_length"]):
            x = scaled[:, start : start + config["segment_length"]]
            end = start + x.shape[1]
            block = ..., slice(start, end), slice(start - memories[0].shape[1], end)
            for n, (layer, memory) in enumerate(zip(layers, memories, strict=True)):
                both = torch.cat([memory, x], dim=1)
                kept = both[:, max(both.shape[1] - config["memory_length"], 0) :]
                memories[n] = kept.detach() if detaches else kept
                x, attention[n][block] = self.block(layer, memory, x, mask[block])
            outputs.append(stack.norm(x))
        output = torch.cat(outputs, dim=1)
        logits = output @ self.embedding.weight.T if config["tie_embeddings"] else self.head(output)
        return {"vectors": vectors, "output": output, "attention": attention, "logits": logits}

    def forward(self, request: Json) -> dict[str, torch.Tensor]:
        """Attribution is gradient times input, through the memory, for a row's last position."""
        ids = torch.tensor(request["tokens"])
        results = self.read_segments(ids, request.get("masks", {}), detaches=False)
        if "attribute" in request:
            logit = results["logits"][:, -1, request["attribute"]["id"]].sum()
            (gradient,) = torch.autograd.grad(logit, results["vectors"])
            results["attribution"] = (gradient * results["vectors"]).sum(dim=-1)
        return {name: results[name].detach() for name in request["return"]}

    def loss(self, batch: Batch, label_smoothing: float) -> torch.Tensor:
        # A padding token still sees itself, so that its row, which no label reads, has no NaN.
        is_other = ~torch.eye(batch.shifted.shape[1], dtype=torch.bool)
        is_read = (batch.labels != PAD)[:, None, :, None]
        blocked = (batch.shifted == PAD)[:, None, None] & (is_other | is_read)
        logits = self.read_segments(batch.shifted, {"blocked": blocked.tolist()})["logits"]
        return nn.functional.cross_entropy(
            logits.transpose(1, 2), batch.labels, ignore_index=PAD, label_smoothing=label_smoothing
        )
