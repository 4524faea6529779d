#include "core/tasks/generate/logits_processors.h"

#include <math.h>
#include <string.h>

#include "core/base/view.h"
#include "core/kernels/kernels.h"

static void set_scores(Ids ids, float value, float *scores) {
    for (size_t i = 0; i < ids.count; i++)
        if (ids.items[i] >= 0)
            scores[ids.items[i]] = value;
}

/* All are read before any is written, so that a token that came twice is penalised once. */
static void penalize(Run *run, Ids seen, float penalty, float *scores) {
    float *before = arena_alloc(&run->scratch, seen.count, sizeof *before);
    for (size_t i = 0; before && i < seen.count; i++)
        before[i] = seen.items[i] >= 0 ? scores[seen.items[i]] : 0;
    for (size_t i = 0; before && i < seen.count; i++)
        set_scores((Ids){seen.items + i, 1},
                   before[i] < 0 ? before[i] * penalty : before[i] / penalty, scores);
}

/* Bans a word's last token if the sequence ends with its others. */
static void ban_word(Ids seen, Ids word, float *scores) {
    size_t n = word.count - 1;
    if (word.count <= seen.count &&
        memcmp(seen.items + seen.count - n, word.items, n * sizeof *word.items) == 0)
        set_scores((Ids){word.items + n, 1}, -INFINITY, scores);
}

static void force(Ids ids, float *scores, size_t n_scores) {
    if (ids.count == 0)
        return;
    view_fill(view_of(scores, 1, n_scores), -INFINITY);
    set_scores(ids, 0, scores);
}

void logits_process(Run *run, const GenerationSettings *settings, Prefix prefix, float *scores,
                    size_t n_scores) {
    Ids seen = prefix.ids;
    if (settings->repetition_penalty != 0)
        penalize(run, seen, settings->repetition_penalty, scores);
    for (size_t n = settings->no_repeat_ngram_size, i = 0; n > 0 && i + n <= seen.count; i++)
        ban_word(seen, (Ids){seen.items + i, n}, scores);
    for (size_t i = 0; i < settings->n_bad_words; i++)
        ban_word(seen, settings->bad_words[i], scores);
    if (seen.count < settings->min_length || prefix.n_new < settings->min_new_tokens)
        set_scores(settings->ends, -INFINITY, scores);
    if (seen.count == 1)
        force(settings->forced_first, scores, n_scores);
    if (prefix.is_last)
        force(settings->forced_last, scores, n_scores);
    set_scores(settings->suppressed, -INFINITY, scores);
    bool was_forced = settings->forced_first.count && seen.count - prefix.n_new == 1;
    if (prefix.n_new == (was_forced ? 1 : 0))
        set_scores(settings->suppressed_first, -INFINITY, scores);

    float total = settings->renormalizes ? kernel_log_sum_exp(scores, n_scores) : 0;
    for (size_t i = 0; total != 0 && isfinite(total) && i < n_scores; i++)
        scores[i] -= total;
}
