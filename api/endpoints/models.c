/* GET /v1/models and /v1/models/{name}: OpenAI's form, with what a client needs to draw a model. */
#include "api/endpoints/endpoint.h"
#include "api/request/texts.h"
#include "api/request/weight_names.h"
#include "core/tasks/forward.h"
#include "core/tasks/pooling.h"
#include "core/variants/reformer/reformer.h"

static json_t *size_or_null(size_t size) {
    return size == 0 || size == SIZE_MAX ? json_null() : json_integer((json_int_t)size);
}

static json_t *number_or_null(double number) {
    return number == 0 ? json_null() : json_real(number);
}

/* 0 is a count here, and null says that the model has no such chunks. */
static void set_neighbours(Document *document, json_t *sizes, const char *before, const char *after,
                           const Chunking *chunking) {
    document_set(document, sizes, before,
                 chunking ? json_integer((json_int_t)chunking->n_before) : json_null());
    document_set(document, sizes, after,
                 chunking ? json_integer((json_int_t)chunking->n_after) : json_null());
}

static json_t *describe_sizes(Document *document, const Model *model) {
    const Arch *arch = &model->arch;
    const LayerSpec *layer = arch_layer(arch, 0, 0);
    const Reformer *reformer = reformer_of(arch);
    bool has_lsh = arch_has_attention(arch, ATTENTION_LSH);
    bool has_local = arch_has_attention(arch, ATTENTION_LOCAL);
    Hashing hashing = has_lsh ? reformer->hashing : (Hashing){0};
    Segmenting segments = xl_of(arch->variant) ? xl_of(arch->variant)->segments : (Segmenting){0};
    const struct {
        const char *name;
        size_t size;
    } sizes[] = {
        {"vocab_size", arch->vocab_size},
        {"d_model", arch->d_model},
        {"d_embed", arch->d_embed},
        {"token_types", arch->n_token_types},
        {"d_output", arch_d_output(arch)},
        {"d_embedding", pooling_width(model)},
        {"d_ff", layer->d_ff},
        {"heads", layer->n_heads},
        {"key_heads", layer->n_key_heads},
        {"d_head", layer->d_head},
        {"layers", arch->n_layers[0]},
        {"decoder_layers", arch->n_layers[1]},
        {"local_chunk_length", has_local ? reformer->local.length : 0},
        {"lsh_chunk_length", has_lsh ? reformer->lsh.length : 0},
        {"hashes", hashing.n_rounds},
        {"buckets", hashing.buckets.factors[0] ? hashing_count(hashing.buckets) : 0},
        {"segment_length", segments.length},
        {"memory_length", segments.memory_length},
        {"outputs", arch->head.n_outputs},
        {"parameters", model->n_parameters},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        document_set(document, object, sizes[i].name, size_or_null(sizes[i].size));
    const Chunking *local = has_local ? &reformer->local : NULL;
    set_neighbours(document, object, "chunks_before", "chunks_after",
                   has_lsh ? &reformer->lsh : local);
    set_neighbours(document, object, "local_chunks_before", "local_chunks_after", local);
    return object;
}

static json_t *describe_attention(Document *document, const Arch *arch) {
    json_t *kinds = json_array();
    for (size_t layer = 0; layer < arch->n_layers[0]; layer++)
        document_append(document, kinds,
                        json_string(ARCH_ATTENTION_NAMES[arch_layer(arch, 0, layer)->attention]));
    return kinds;
}

static json_t *describe_clusters(Document *document, const Clusters *clusters) {
    json_t *firsts = clusters->count ? json_array() : json_null();
    for (size_t i = 0; i < clusters->count; i++)
        document_append(document, firsts, json_integer((json_int_t)clusters->firsts[i]));
    return firsts;
}

static json_t *describe_mechanisms(Document *document, const Model *model) {
    const Arch *arch = &model->arch;
    const LayerSpec *layer = arch_layer(arch, 0, 0);
    Activation transform = arch->head.transform;
    const struct {
        const char *name;
        json_t *value;
    } mechanisms[] = {
        {"norm", json_string(ARCH_NORM_PLACE_NAMES[arch_norm_place(arch)])},
        {"norm_kind", json_string(arch->norm.kind == NORM_RMS ? "rms" : "layer")},
        {"norm_eps", json_real(arch->norm.eps)},
        {"embedding_norm", json_boolean(arch->norm.on_embeddings)},
        {"final_norm", json_boolean(arch->norm.is_final)},
        {"positions", json_string(ARCH_POSITION_NAMES[arch->positions.kind])},
        {"relative_bias", json_boolean(arch->positions.buckets.n_buckets > 0)},
        {"activation", json_string(ARCH_ACTIVATION_NAMES[layer->activation])},
        {"gated", json_boolean(layer->is_gated)},
        {"scale_scores", json_boolean(layer->scale != 1 || layer->d_head == 1)},
        {"scale_embeddings", json_boolean(arch->scales_embeddings)},
        {"reversible", json_boolean(arch->residual != NULL)},
        {"attention", describe_attention(document, arch)},
        {"head_activation", transform == ACTIVATION_NONE
                                ? json_null()
                                : json_string(ARCH_ACTIVATION_NAMES[transform])},
        {"logit_soft_cap",
         number_or_null(arch->head.kind == HEAD_VOCABULARY ? arch->head.soft_cap : 0)},
        {"clusters", describe_clusters(document, &arch->clusters)},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(mechanisms); i++)
        document_set(document, object, mechanisms[i].name, mechanisms[i].value);
    return object;
}

static json_t *describe_norms(unsigned places) {
    return json_pack("[s*,s*,s*]", places & NORM_ON_INPUT ? "input" : NULL,
                     places & NORM_ON_OUTPUT ? "output" : NULL,
                     places & NORM_ON_SUM ? "sum" : NULL);
}

static json_t *describe_block(Document *document, const Arch *arch, size_t stack, size_t index) {
    static const char *const qk_norms[] = {[QK_NORM_HEAD] = "head", [QK_NORM_ALL] = "all"};
    const LayerSpec *layer = arch_layer(arch, stack, index);
    const Rotary *rotary = &arch->positions.rotaries[layer->rotary];
    json_t *block = json_object();
    document_set(document, block, "heads", size_or_null(layer->n_heads));
    document_set(document, block, "key_heads", size_or_null(layer->n_key_heads));
    document_set(document, block, "d_head", size_or_null(layer->d_head));
    document_set(document, block, "d_ff", size_or_null(layer->d_ff));
    document_set(document, block, "attention", json_string(ARCH_ATTENTION_NAMES[layer->attention]));
    document_set(document, block, "scale", json_real(layer->scale));
    document_set(document, block, "window", size_or_null(layer->window));
    document_set(document, block, "soft_cap", number_or_null(layer->soft_cap));
    document_set(document, block, "rotary_base", number_or_null(rotary->theta));
    document_set(document, block, "rotary_width", size_or_null(rotary->width));
    document_set(document, block, "qk_norm", json_pack("s?", qk_norms[layer->qk_norm]));
    document_set(document, block, "parallel", json_boolean(layer->is_parallel));
    document_set(document, block, "norms",
                 json_pack("{s:o,s:o*,s:o}", "attn", describe_norms(layer->attention_norms),
                           "cross",
                           stack == DECODER ? describe_norms(layer->attention_norms) : NULL, "ffn",
                           describe_norms(layer->ffn_norms)));
    return block;
}

static json_t *describe_limits(const Limits *limits, const Model *model) {
    return json_pack(
        "{s:o,s:o,s:o,s:o}", "max_tokens",
        size_or_null(size_min(arch_max_tokens(&model->arch), limits->max_tokens)),
        "max_text_tokens",
        size_or_null(model->tokenizer ? size_min(texts_limit(model), limits->max_tokens) : 0),
        "max_batch", size_or_null(limits->max_batch), "max_values",
        size_or_null(limits->max_values));
}

static const char *name_width(const Arch *arch, SiteForm form) {
    static const char *const names[] = {
        [WIDTH_MODEL] = "d_model",    [WIDTH_EMBED] = "d_embed", [WIDTH_POSITIONS] = "d_embed",
        [WIDTH_STREAMS] = "d_output", [WIDTH_FFN] = "d_ff",      [WIDTH_HEAD] = "d_head",
        [WIDTH_KEYS] = "key",         [WIDTH_ROUNDS] = "hash"};
    bool is_usual = form.width <= WIDTH_STREAMS && form.n_cols == arch->d_model;
    return names[is_usual ? WIDTH_MODEL : form.width];
}

/* Each name once, with `*` for the layer, and its axes. */
static json_t *describe_activations(Document *document, const Arch *arch) {
    json_t *names = json_object();
    Site site = {0};
    do {
        SiteForm form = site_form(arch, site);
        const char *heads = !form.n_heads                                    ? NULL
                            : form.n_heads == arch_n_heads(arch, site.stack) ? "head"
                                                                             : "key_head";
        const char *rows = form.row_stack == site.stack ? "position" : "source_position";
        document_set(document, names, site_name(site, true).text,
                     json_pack("[s,s*,s,s]", "batch", heads, rows, name_width(arch, form)));
    } while (site_next(arch, &site));
    return names;
}

/* Each name once, likewise, and its shape in the first layer that has it. */
static json_t *describe_weights(Document *document, const Model *model) {
    json_t *names = json_object();
    ArenaMark mark = arena_mark(&document->run->scratch);
    NamedWeights all = named_weights_list(document->run, model);
    for (size_t i = 0; i < all.count; i++) {
        WeightPattern name = weight_names_any_layer(&all.items[i]);
        Shape shape = named_weight_shape(&all.items[i], &(WeightChoice){0});
        if (!json_object_get(names, name.text))
            document_set(document, names, name.text, document_shape(document, &shape));
    }
    arena_release(&document->run->scratch, mark);
    return names;
}

/* By role: "mask" for transformers' `mask_token`. */
static json_t *describe_special_tokens(Document *document, const Tokenizer *tokenizer) {
    json_t *roles = json_object();
    for (const NamedToken *token = tokenizer_named_tokens(tokenizer); token; token = token->next) {
        size_t length =
            strlen(token->name) - (text_ends_with(token->name, "_token") ? strlen("_token") : 0);
        const char *role = arena_copy(&document->run->scratch, token->name, length);
        int32_t id = tokenizer_named_id(tokenizer, token->name);
        if (role && *role && !json_object_get(roles, role))
            document_set(document, roles, role,
                         json_pack("{s:o,s:o}", "text", document_text(token->text), "id",
                                   id < 0 ? json_null() : json_integer(id)));
    }
    return roles;
}

static void describe_prompts(Document *document, const Pooling *pooling, json_t *entry) {
    json_t *prompts =
        pooling->n_prompts ? document_set(document, entry, "prompts", json_object()) : NULL;
    for (size_t i = 0; i < pooling->n_prompts; i++)
        document_set(document, prompts, pooling->prompts[i].name,
                     document_text(pooling->prompts[i].text));
    if (pooling->default_prompt)
        document_set(document, entry, "default_prompt_name",
                     json_string(pooling->default_prompt->name));
}

static void describe(Call *call, const Served *served, json_t *entry) {
    static const char *const heads[] = {NULL, "vocabulary", "sequence", "token", "span"};
    static const char *const dtypes[] = {"f32", "f16", "bf16"};
    Document *document = call->document;
    const Model *model = served->model;
    const Arch *arch = &model->arch;
    json_t *facts = json_pack("{s:s,s:s,s:I,s:s,s:b,s:s,s:s,s:s?,s:b,s:s,s:s}", "id", served->name,
                              "object", "model", "created", (json_int_t)call->service->created,
                              "owned_by", "attnd", "default", served == call->service->models,
                              "family", model->family, "architecture", ARCH_KIND_NAMES[arch->kind],
                              "head", heads[arch->head.kind], "tokenizer", model->tokenizer != NULL,
                              "dtype", dtypes[model->dtype], "weights_hash", model->weights_hash);
    if (json_object_update_new(entry, facts) != 0)
        error_no_memory(&call->run->error);
    if (model->is_quantized)
        document_set(document, entry, "precision", json_string("int8"));
    document_set(document, entry, "chat", json_boolean(model->chat && model->chat->usual.tree));
    if (model->tokenizer)
        document_set(document, entry, "special_tokens",
                     describe_special_tokens(document, model->tokenizer));
    document_set(document, entry, "sizes", describe_sizes(document, model));
    document_set(document, entry, "mechanisms", describe_mechanisms(document, model));
    for (size_t stack = 0; stack < arch_n_stacks(arch); stack++) {
        json_t *blocks =
            document_set(document, entry, stack ? "decoder_blocks" : "blocks", json_array());
        for (size_t layer = 0; layer < arch->n_layers[stack]; layer++)
            document_append(document, blocks, describe_block(document, arch, stack, layer));
    }
    document_set(document, entry, "limits", describe_limits(&call->service->limits, model));
    json_t *results = document_set(document, entry, "results", json_array());
    for (Want want = 0; want < N_WANTS; want++)
        if (!forward_why_not(model, want))
            document_append(document, results, json_string(WANT_NAMES[want]));
    document_set(document, entry, "activations", describe_activations(document, arch));
    if (call->service->serve_weights)
        document_set(document, entry, "weights", describe_weights(document, model));
    json_t *labels = model->labels ? document_set(document, entry, "labels", json_array()) : NULL;
    for (size_t i = 0; labels && i < arch->head.n_outputs; i++)
        document_append(document, labels, json_string(model->labels[i]));
    describe_prompts(document, &model->pooling, entry);
}

static void handle_list(Call *call, void *fields) {
    (void)fields;
    document_put(call->document, "object", json_string("list"));
    json_t *data = document_put(call->document, "data", json_array());
    for (const Served *served = call->service->models; served; served = served->next)
        describe(call, served, document_append(call->document, data, json_object()));
}

static void handle_one(Call *call, void *fields) {
    (void)fields;
    const Served *served = service_find(call->service, call->path_tail, &call->run->error);
    if (served)
        describe(call, served, call->document->root);
}

#define SIZE SCHEMA_NULLABLE("integer")
#define NUMBER SCHEMA_NULLABLE("number")

static const ReplyField SIZES[] = {
    {"vocab_size", SIZE, "Tokens that the first stack reads."},
    {"d_model", SIZE, "The model's width, D."},
    {"d_embed", SIZE, "The width of a token's vector: D, unless a projection follows."},
    {"token_types", SIZE, "Rows of a table of token types, if the model adds one to its tokens."},
    {"d_output", SIZE, "The width of `output`: twice D in a reversible model."},
    {"d_embedding", SIZE, "The width of `pooled`, and of what /v1/embeddings gives."},
    {"d_ff", SIZE, "The feed-forward's width."},
    {"heads", SIZE, "Heads of queries, H."},
    {"key_heads", SIZE, "Heads of keys and values: fewer if they are grouped."},
    {"d_head", SIZE, "A head's width."},
    {"layers", SIZE, "Of the first stack."},
    {"decoder_layers", SIZE, "Of an encoder-decoder's second stack."},
    {"local_chunk_length", SIZE, "Tokens in a chunk of local attention."},
    {"lsh_chunk_length", SIZE, "Tokens in a chunk of LSH attention."},
    {"chunks_before", SIZE, "Earlier chunks that a chunk sees: in LSH layers, or else local ones."},
    {"chunks_after", SIZE, "Later ones, likewise."},
    {"local_chunks_before", SIZE, "As `chunks_before`, in local layers."},
    {"local_chunks_after", SIZE, "As `chunks_after`, in local layers."},
    {"hashes", SIZE, "Rounds of LSH."},
    {"buckets", SIZE, "Of LSH; null too if each row's length decides."},
    {"segment_length", SIZE, "With `xl` positions, the tokens in a segment."},
    {"memory_length", SIZE, "With those, the positions that are remembered."},
    {"outputs", SIZE, "The last axis of `logits`."},
    {"parameters", SIZE, "The number of weights."},
    {0},
};

static const ReplyField MECHANISMS[] = {
    {"norm", SCHEMA_TYPE("string"), "`pre` or `post`: before each sublayer, or after it."},
    {"norm_kind", SCHEMA_TYPE("string"), "`layer` or `rms`."},
    {"norm_eps", SCHEMA_TYPE("number"), "What a norm adds under its root."},
    {"embedding_norm", SCHEMA_TYPE("boolean"), "Whether a norm follows the embeddings."},
    {"final_norm", SCHEMA_TYPE("boolean"), "Whether one follows each stack."},
    {"positions", SCHEMA_TYPE("string"),
     "How the model knows a token's place, such as `learned` or `rotary`."},
    {"relative_bias", SCHEMA_TYPE("boolean"),
     "Whether scores get a learned bias by distance, as in T5."},
    {"activation", SCHEMA_TYPE("string"), "Of the feed-forward."},
    {"gated", SCHEMA_TYPE("boolean"),
     "Whether the feed-forward multiplies that by a second product."},
    {"scale_scores", SCHEMA_TYPE("boolean"), "Whether scores are divided by the root of `d_head`."},
    {"scale_embeddings", SCHEMA_TYPE("boolean"),
     "Whether embeddings are multiplied by the root of `d_model`."},
    {"reversible", SCHEMA_TYPE("boolean"), "Whether there are Reformer's two residual streams."},
    {"attention", SCHEMA_STRINGS, "For each layer of the first stack: `full`, `local` or `lsh`."},
    {"head_activation", SCHEMA_NULLABLE("string"), "Of the head's hidden layer, if it has one."},
    {"logit_soft_cap", NUMBER, "c, if the logits pass through c tanh(x / c)."},
    {"clusters", "{\"type\":[\"array\",\"null\"],\"items\":{\"type\":\"integer\"}}",
     "The first id of each cluster, if the vocabulary is adaptive."},
    {0},
};

static const ReplyField BLOCK[] = {
    {"heads", SIZE, "Heads of queries."},
    {"key_heads", SIZE, "Heads of keys and values."},
    {"d_head", SIZE, "A head's width."},
    {"d_ff", SIZE, "The feed-forward's width."},
    {"attention", SCHEMA_TYPE("string"), "`full`, or Reformer's `local` or `lsh`."},
    {"scale", NUMBER, "Multiplies the product of a query and a key."},
    {"window", SIZE, "A query sees only the keys less than this far away."},
    {"soft_cap", NUMBER, "c, if the scaled products pass through c tanh(x / c)."},
    {"rotary_base", NUMBER, "Theta, if the layer has rotary positions."},
    {"rotary_width", SIZE, "How many of a head's columns those turn."},
    {"qk_norm", SCHEMA_NULLABLE("string"),
     "Whether queries and keys are normalised: by `head`, or `all` heads together."},
    {"parallel", SCHEMA_TYPE("boolean"), "Whether the feed-forward reads what attention reads."},
    {"norms", SCHEMA_MAP(SCHEMA_STRINGS),
     "For `attn`, `ffn` and any `cross`, what has a norm: its `input`, its `output`, or the `sum` "
     "with the stream."},
    {0},
};

static const ReplyField LIMITS[] = {
    {"max_tokens", SIZE, "Tokens in a row."},
    {"max_text_tokens", SIZE, "The same for `text`; null without a tokenizer."},
    {"max_batch", SIZE, "Rows."},
    {"max_values", SIZE, "Numbers in a reply."},
    {0},
};

#define SPECIAL_TOKEN \
    "{\"type\":\"object\",\"properties\":{\"text\":" SCHEMA_TYPE("string") ",\"id\":" SIZE "}}"

static const ReplyField MODEL[] = {
    {"id", SCHEMA_TYPE("string"), "The name to send as `model`."},
    {"object", "{\"const\":\"model\"}", "As in OpenAI's API."},
    {"created", SCHEMA_TYPE("integer"), "When the server started, in Unix time."},
    {"owned_by", SCHEMA_TYPE("string"), "As in OpenAI's API."},
    {"default", SCHEMA_TYPE("boolean"), "Whether it answers requests that name no model."},
    {"family", SCHEMA_TYPE("string"), "The checkpoint's `model_type`."},
    {"architecture", SCHEMA_TYPE("string"), "encoder, decoder or encoder-decoder."},
    {"head", "{\"enum\":[\"vocabulary\",\"sequence\",\"token\",\"span\",null]}",
     "What `logits` are of."},
    {"tokenizer", SCHEMA_TYPE("boolean"), "Whether it takes text."},
    {"chat", SCHEMA_TYPE("boolean"), "Whether it takes `messages`: it has a usable chat template."},
    {"special_tokens", SCHEMA_MAP(SPECIAL_TOKEN),
     "The tokenizer's, by role, such as `mask`, `bos`, `eos` or `pad`: each one's `text` and "
     "`id`."},
    {"dtype", SCHEMA_TYPE("string"), "How the checkpoint stores its weights."},
    REPLY_PRECISION,
    {"weights_hash", SCHEMA_TYPE("string"),
     "XXH3-128 over the tensors in use: equal on replicas that serve the same weights."},
    {"sizes", SCHEMA_TYPE("object"),
     "Widths and counts, of the first layer where they differ; null for what the model lacks.",
     SIZES},
    {"mechanisms", SCHEMA_TYPE("object"), "How a layer is put together.", MECHANISMS},
    {"blocks", SCHEMA_OBJECTS, "Each layer of the first stack.", BLOCK},
    {"decoder_blocks", SCHEMA_OBJECTS, "The same of an encoder-decoder's second stack.", BLOCK},
    {"limits", SCHEMA_TYPE("object"), "The model's or the server's, whichever is lower.", LIMITS},
    {"results", SCHEMA_STRINGS, "What `return` may list."},
    {"activations", SCHEMA_MAP(SCHEMA_STRINGS), "Each name, with `*` for the layer, and its axes."},
    {"weights", SCHEMA_MAP(SCHEMA_INTEGERS),
     "With --serve-weights, each name that /v1/weights takes, likewise, and its shape."},
    {"labels", SCHEMA_STRINGS, "A classifier's classes."},
    {"prompts", SCHEMA_MAP(SCHEMA_TYPE("string")), "For `prompt_name` in /v1/embeddings."},
    {"default_prompt_name", SCHEMA_TYPE("string"), "The one that is used unless another is given."},
    {0},
};

static const ReplyField LIST[] = {
    {"object", "{\"const\":\"list\"}", "As in OpenAI's API."},
    {"data", SCHEMA_LIST(SCHEMA_REF("ModelReply")), "The default model first."},
    {0},
};

const Endpoint ENDPOINT_MODELS = {
    .path = "/v1/models",
    .operation = "models",
    .summary = "List the models",
    .description = "Every loaded model, then the built-in `tiny` and `dates`.",
    .reply = LIST,
    .is_instant = true,
    .handle = handle_list,
};

const Endpoint ENDPOINT_MODEL = {
    .path = "/v1/models/{name}",
    .operation = "model",
    .summary = "Describe a model",
    .description = "Its architecture, sizes, special tokens, limits, results and activation names.",
    .reply = MODEL,
    .is_instant = true,
    .handle = handle_one,
};
