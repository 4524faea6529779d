/**
 * The parts of the API's replies that the viewer reads. /openapi.json describes them all.
 *
 * @typedef {object} Model
 * @property {string} id
 * @property {string} family
 * @property {"encoder" | "decoder" | "encoder-decoder"} architecture
 * @property {"vocabulary" | "sequence" | "token" | "span" | null} head
 * @property {boolean} tokenizer
 * @property {boolean} chat  It has a chat template.
 * @property {"int8"} [precision]
 * @property {Sizes} sizes
 * @property {Mechanisms} mechanisms
 * @property {Block[]} blocks
 * @property {Block[]} [decoder_blocks]
 * @property {{max_tokens: number | null, max_text_tokens: number | null}} limits
 * @property {string[]} results
 * @property {string[]} [labels]
 * @property {Record<string, string[]>} activations
 *
 * @typedef {object} Sizes
 * @property {number} vocab_size
 * @property {number} d_model
 * @property {number} d_embed
 * @property {number | null} token_types
 * @property {number} d_output
 * @property {number} layers
 * @property {number | null} decoder_layers
 * @property {number | null} segment_length
 * @property {number | null} memory_length
 * @property {number | null} local_chunk_length
 * @property {number | null} lsh_chunk_length
 * @property {number} outputs
 * @property {number} parameters
 *
 * @typedef {object} Mechanisms
 * @property {"layer" | "rms"} norm_kind
 * @property {string} positions
 * @property {boolean} relative_bias
 * @property {string} activation
 * @property {boolean} gated
 * @property {boolean} scale_embeddings
 * @property {boolean} reversible
 * @property {number | null} logit_soft_cap
 *
 * @typedef {object} Block  One layer.
 * @property {number} heads
 * @property {number} key_heads
 * @property {number} d_head
 * @property {number} d_ff
 * @property {"full" | "local" | "lsh"} attention
 * @property {number} scale
 * @property {number | null} window
 * @property {number | null} soft_cap
 * @property {number | null} rotary_base
 * @property {number | null} rotary_width
 * @property {"head" | "all" | null} qk_norm
 * @property {boolean} parallel
 * @property {Partial<Record<"attn" | "cross" | "ffn", ("input" | "output" | "sum")[]>>} norms
 *
 * @typedef {object} Attributed
 * @property {number} [position]
 * @property {number} id
 * @property {string} label
 * @property {number} logit
 * @property {number} [baseline_logit]
 * @property {number} [gap]
 * @property {number} [steps]
 * @property {boolean} [settled]
 *
 * @typedef {{dtype: "f32" | "f16", shape: number[], data: string}} PackedTensor
 * @typedef {{id: number, label: string | null, prob: number}} Prediction
 * @typedef {Record<string, unknown>} Body
 * @typedef {{path: string, body?: Body}} ApiRequest  Without a body, a GET.
 *
 * @typedef {object} GenerateEvent
 * @property {number} token
 * @property {string} [piece]
 * @property {string} [text]
 * @property {number} [logprob]
 * @property {number[][][]} [attention]
 * @property {number[][][]} [cross_attention]
 * @property {(number | null)[]} [key_tokens]  Null for a key in memory.
 * @property {(string | null)[]} [key_pieces]
 * @property {number[]} [source_tokens]
 * @property {string[]} [source_pieces]
 * @property {string | null} finish_reason
 */
export {};
