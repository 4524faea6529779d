#include "core/tasks/circuits/excerpt.h"

/* The excerpt as a sequence of the request's own layout. */
static Sequence sequence_of(const Forward *forward, size_t stack, Excerpt excerpt) {
    Sequence sequence = forward->sides[stack].batch.layout.sequences[excerpt.row];
    sequence.n_past = stack == arch_last_stack(&forward->model->arch) ? excerpt.n_skipped : 0;
    sequence.first += sequence.n_past;
    sequence.length -= sequence.n_past;
    return sequence;
}

TokenRows excerpts_tokens(Arena *arena, const Forward *forward, size_t stack, Excerpts excerpts) {
    size_t count = 0;
    for (size_t i = 0; i < excerpts.count; i++)
        count += sequence_of(forward, stack, excerpts.items[i]).length;
    size_t *tokens = arena_alloc(arena, count, sizeof *tokens);
    for (size_t i = 0, at = 0; tokens && i < excerpts.count; i++) {
        Sequence sequence = sequence_of(forward, stack, excerpts.items[i]);
        for (size_t t = 0; t < sequence.length; t++)
            tokens[at++] = sequence.first + t;
    }
    return (TokenRows){tokens, tokens ? count : 0};
}

void *excerpts_pick(Run *run, TokenRows tokens, const void *items, size_t item_size) {
    char *picked = items ? arena_alloc(&run->scratch, tokens.count, item_size) : NULL;
    for (size_t i = 0; picked && i < tokens.count; i++)
        memcpy(picked + i * item_size, (const char *)items + tokens.items[i] * item_size,
               item_size);
    return picked;
}

static Batch pick_batch(Run *run, const Forward *forward, size_t stack, Excerpts excerpts,
                        TokenRows tokens) {
    const Batch *whole = &forward->sides[stack].batch;
    Batch batch = *whole;
    batch.layout = (Layout){ARENA_NEW(&run->scratch, Sequence, excerpts.count)};
    for (size_t i = 0; batch.layout.sequences && i < excerpts.count; i++) {
        Sequence sequence = sequence_of(forward, stack, excerpts.items[i]);
        sequence.first = batch.layout.n_tokens;
        layout_append(&batch.layout, sequence);
    }
    size_t width = whole->embeddings.n_cols;
    batch.embeddings =
        view_of(excerpts_pick(run, tokens, whole->embeddings.data, width * sizeof(float)),
                tokens.count, width);
    batch.ids = excerpts_pick(run, tokens, whole->ids, sizeof *whole->ids);
    batch.type_ids = excerpts_pick(run, tokens, whole->type_ids, sizeof *whole->type_ids);
    batch.is_padding = excerpts_pick(run, tokens, whole->is_padding, sizeof *whole->is_padding);
    /* Counted on whole rows, since they may go by earlier ids and padding. */
    batch.positions = excerpts_pick(run, tokens, batch_positions(run, whole, &forward->model->arch),
                                    sizeof *whole->positions);
    return batch;
}

Pass excerpts_pass(Run *run, const Forward *forward, const Hooks *hooks, Excerpts excerpts,
                   Batch batches[2]) {
    Pass pass = forward_pass(forward, hooks);
    pass.is_source_paired = true;
    for (size_t stack = 0; stack < arch_n_stacks(&forward->model->arch); stack++) {
        TokenRows tokens = excerpts_tokens(&run->scratch, forward, stack, excerpts);
        batches[stack] = pick_batch(run, forward, stack, excerpts, tokens);
        pass.batches[stack] = &batches[stack];
        if (stack == ENCODER)
            pass.cross_mask.is_padding =
                excerpts_pick(run, tokens, forward->cross_mask.is_padding, sizeof(bool));
    }
    return pass;
}
