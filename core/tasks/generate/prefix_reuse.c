#include "core/tasks/generate/prefix_reuse.h"

#include "core/tasks/generate/prefix_cache.h"

bool prefix_is_reusable(const Run *run, const Generate *generate) {
    const Arch *arch = &generate->model->arch;
    const Batch *prompt = &generate->prompt;
    /* RoBERTa's positions skip pad tokens, which a count of cached tokens cannot tell. */
    bool is_plain_decoder =
        arch->kind == ARCH_DECODER && !arch->variant && !arch->positions.follow_pad_id;
    return run->prefixes && is_plain_decoder && prompt->ids && !prompt->positions &&
           generate->edits.count == 0 && prompt->layout.longest >= PREFIX_BLOCK;
}

static Ids prompt_of(const Generate *generate, size_t row) {
    const Sequence *sequence = &generate->prompt.layout.sequences[row];
    return (Ids){generate->prompt.ids + sequence->first, sequence->length};
}

size_t prefix_recall(Run *run, const Generate *generate, size_t row, const Cache *cache,
                     size_t slot) {
    return prefix_cache_read(run->prefixes, run->options.pool, generate->model,
                             prompt_of(generate, row), cache, slot);
}

typedef struct {
    Hook hook;
    const Generate *generate;
    size_t part;
} Keeper;

static void keep(const Hook *hook, Run *run, View x, const Layout *layout) {
    const Keeper *keeper = (const Keeper *)hook;
    for (size_t b = 0; b < layout->n_sequences; b++) {
        const Sequence *sequence = &layout->sequences[b];
        Ids prompt = prompt_of(keeper->generate, sequence->row);
        bool is_first_pass = sequence->n_past + sequence->length == prompt.count;
        if (is_first_pass && sequence->length >= PREFIX_BLOCK && run_continue(run))
            prefix_cache_write(run->prefixes, keeper->generate->model, prompt, keeper->part,
                               view_rows(x, sequence->first, sequence->length));
    }
}

void prefix_attach(Run *run, Hooks *hooks, const Generate *generate) {
    const Arch *arch = &generate->model->arch;
    for (size_t layer = 0; layer < arch->n_layers[0]; layer++)
        for (Point point = POINT_K; point <= POINT_V; point++) {
            Keeper keeper = {{.read = keep}, generate, prefix_part(layer, point == POINT_V)};
            hooks_add(run, hooks, arch, (Site){0, layer, point},
                      arena_copy(&run->kept, &keeper, sizeof keeper));
        }
}
