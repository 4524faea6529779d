#include "core/variants/xl/xl.h"

#include "core/base/size.h"
#include "core/model/transformer.h"
#include "core/ops/arrange.h"
#include "core/variants/xl/relative.h"

/* Block.state: what the layers of a pass share. */
typedef struct {
    Segments segments;
    Distances distances; /* as sinusoids, unless the cache has each layer's keys for them */
    /* For each new key, its row among the states and then the tokens; NULL if all are tokens. */
    size_t *sources;
} State;

/* Zeros are a single row. */
static size_t count_states(const Memory *memory) {
    return memory->states ? memory->n_rows * memory->n_slots : 1;
}

static const Origin *find_origins(Run *run, const Batch *batch) {
    const Layout *layout = &batch->layout;
    size_t n_rows = 0;
    for (size_t b = 0; b < layout->n_sequences; b++)
        n_rows = size_max(n_rows, layout->sequences[b].row + 1);
    Origin *origins = ARENA_NEW(&run->scratch, Origin, n_rows);
    for (size_t b = 0; origins && b < layout->n_sequences; b++)
        origins[layout->sequences[b].row] = memory_origin(batch, &layout->sequences[b]);
    return origins;
}

/* Returns State.sources, and lines the mask's padding up with those keys. */
static size_t *find_sources(Block *block, const Memory *memory) {
    const Batch *batch = block->batch;
    size_t *sources = ARENA_NEW(&block->run->scratch, size_t, block->new_keys.n_tokens);
    bool *is_padding = ARENA_NEW(&block->run->scratch, bool, block->new_keys.n_tokens);
    for (size_t b = 0, key = 0; is_padding && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        for (size_t slot = 0; slot < memory->n_slots; slot++)
            sources[key++] = memory->states ? sequence->row * memory->n_slots + slot : 0;
        for (size_t token = sequence->first; token < sequence->first + sequence->length; token++) {
            is_padding[key] = !batch_is_real(batch, token);
            sources[key++] = count_states(memory) + token;
        }
    }
    block->mask.is_padding = batch->is_padding ? is_padding : NULL;
    return sources;
}

static void prepare(Block *block) {
    Run *run = block->run;
    const Xl *xl = xl_of(block->variant);
    Cache *cache = block->cache;
    State *state = block->state = ARENA_NEW(&run->scratch, State, 1);
    if (!state)
        return;
    state->segments = segments_create(xl->segments, find_origins(run, block->batch));
    block->mask.sparsity = &state->segments.as_mask;
    if (block->new_keys.n_tokens > block->batch->layout.n_tokens)
        state->sources = find_sources(block, xl->memory);
    if (cache && cache->state)
        return;
    state->distances = distances_create(
        run, xl->segments, !block->mask.causal, cache ? cache->most_keys : block->most_keys,
        block->arch->positions.sinusoid, xl->max_distance, block->arch->d_model);
    if (cache)
        cache->state = ARENA_NEW(&run->kept, Distances, cache->n_layers);
}

static KeysValues project_states(const Block *block, View states) {
    const AttentionWeights *weights = &block->weights->self;
    Run *run = block->run;
    View x = op_norm(run, &weights->norms.input, states);
    return (KeysValues){op_linear(run, &weights->k, x), op_linear(run, &weights->v, x)};
}

/* Puts the keys and values of what earlier requests read before each row's own. */
static KeysValues after_memory(const Block *block, KeysValues own) {
    Run *run = block->run;
    const size_t *sources = ((const State *)block->state)->sources;
    if (!sources)
        return own;
    const Memory *memory = xl_of(block->variant)->memory;
    size_t n_states = count_states(memory), d = block->arch->d_model, n = block->new_keys.n_tokens;
    float *states = memory->states ? memory->states + block->layer * n_states * d
                                   : ARENA_NEW(&run->scratch, float, d);
    KeysValues old = project_states(block, view_of(states, n_states, d));
    return (KeysValues){op_join(run, (View[]){old.k, own.k}, 2, sources, n),
                        op_join(run, (View[]){old.v, own.v}, 2, sources, n)};
}

/* The keys that stand for distances. No token changes them, so a cache keeps them. */
static Distances distance_keys(const Block *block) {
    Distances *cached = block->cache ? (Distances *)block->cache->state + block->layer : NULL;
    if (cached && cached->keys.data)
        return *cached;
    Distances distances = ((const State *)block->state)->distances;
    View *keys = &distances.keys;
    *keys = op_linear(block->run, &block->weights->relative.distance, *keys);
    if (cached) {
        keys->data =
            arena_copy(&block->run->kept, keys->data, keys->n_rows * keys->n_cols * sizeof(float));
        *cached = distances;
    }
    return distances;
}

static View attend(const Block *block, View stream) {
    Run *run = block->run;
    const AttentionWeights *weights = &block->weights->self;
    const RelativeWeights *biases = &block->weights->relative;
    View x = sublayer_input(block, &weights->norms, POINT_NORM, stream);
    View q = block_hook(block, POINT_Q, op_linear(run, &weights->q, x));
    View k = block_hook(block, POINT_K, op_linear(run, &weights->k, x));
    View v = block_hook(block, POINT_V, op_linear(run, &weights->v, x));
    Attention attention = block_self_attention(block, q, after_memory(block, (KeysValues){k, v}));

    Relative relative = {.term = RELATIVE_TERM, .distances = distance_keys(block)};
    relative.queries = op_add_bias(run, q, biases->distance_bias);
    attention.q = op_add_bias(run, q, biases->content_bias);
    /*
     * In training, what a segment sends back through its memory reaches the weights that made the
     * keys and values, and stops before the states. Attribution wants the true derivative.
     */
    if (run->tape && run->tape->n_learned > 0)
        relative.detached = after_memory(block, project_states(block, tape_detach(stream)));
    attention.term = arena_copy(&run->scratch, &relative, sizeof relative);
    return op_attention(run, &attention, &block->pass->has_blind_query);
}

static const Variant *with_span(const Variant *variant, size_t length, Arena *arena) {
    Xl xl = *xl_of(variant);
    xl.segments.length = length;
    return arena_copy(arena, &xl, sizeof xl);
}

bool xl_install(Xl xl, Arch *arch, Arena *arena, Error *error) {
    if (xl.segments.slides && xl.segments.memory_length == 0)
        return error_invalid(error, "invalid_config", NULL,
                             "With `same_length`, a memory of length 0 leaves a query no key to "
                             "see. Make it longer.");
    xl.variant = (Variant){.prepare = prepare, .attend = attend, .with_span = with_span};
    return (arch->variant = arena_copy(arena, &xl, sizeof xl)) != NULL;
}

const Xl *xl_of(const Variant *variant) {
    return variant && variant->attend == attend ? (const Xl *)variant : NULL;
}
