#include "core/tasks/generate/prompt_scores.h"

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/tasks/results.h"

/* Enough rows for a product at full speed. All of a prompt's logits never exist at once. */
enum { ROWS_AT_ONCE = 96 };

static PromptScore score(Run *run, const float *logits, size_t n, int32_t token,
                         size_t n_alternatives) {
    if (!kernels.all_finite(logits, n))
        results_refuse_overflow(run, "logits");
    float log_total = kernels.log_sum_exp(logits, n);
    return (PromptScore){logits[token] - log_total,
                         sample_alternatives(run, logits, n, log_total, n_alternatives)};
}

void prompt_scores_fill(Run *run, const Model *model, const Batch *prompt, View output,
                        size_t n_alternatives, PromptScore *scores) {
    const Sequence *row = prompt->layout.sequences;
    for (size_t first = 0; first < output.n_rows && run_continue(run); first += ROWS_AT_ONCE) {
        ArenaMark mark = arena_mark(&run->scratch);
        View part = view_rows(output, first, size_min(ROWS_AT_ONCE, output.n_rows - first));
        View logits = transformer_logits(run, model, part, ALL_OUTPUTS);
        for (size_t i = 0; i < part.n_rows && run_continue(run); i++) {
            size_t next = first + i + 1;
            if (next == row->first + row->length)
                row++;
            else
                scores[next] = score(run, view_row(logits, i), logits.n_cols, prompt->ids[next],
                                     n_alternatives);
        }
        arena_release(&run->scratch, mark);
    }
}

size_t prompt_scores_memory(const Arch *arch, const Batch *prompt, size_t n_alternatives) {
    size_t n_tokens = prompt->layout.n_tokens;
    return size_min(n_tokens, ROWS_AT_ONCE) * arch->head.n_outputs * sizeof(float) +
           size_mul(n_tokens, n_alternatives * sizeof(TokenLogprob));
}
