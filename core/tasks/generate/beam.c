#include "core/tasks/generate/beam.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/size.h"
#include "core/ops/rank.h"

static double penalized(const BeamSettings *settings, float score, size_t length) {
    return score / pow((double)length, settings->length_penalty);
}

static void add_finished(const BeamSettings *settings, BeamSearch *search, Beam beam) {
    double score = penalized(settings, beam.score, beam.last->n_tokens);
    if (search->n_finished == settings->width && score <= search->finished[settings->width - 1])
        return;
    search->n_finished = size_min(search->n_finished + 1, settings->width);
    size_t at = search->n_finished - 1;
    for (; at > 0 && search->finished[at - 1] < score; at--)
        search->finished[at] = search->finished[at - 1];
    search->finished[at] = score;
    if (at == 0)
        search->winner = beam.last;
}

static bool is_over(const BeamSettings *settings, const Stopping *stopping,
                    const BeamSearch *search, Beam best) {
    if (search->n_finished < settings->width)
        return false;
    bool gains_by_length = settings->early_stop == EARLY_STOP_NEVER && settings->length_penalty > 0;
    size_t length = gains_by_length ? stopping->max_new_tokens : best.last->n_tokens;
    return settings->early_stop == EARLY_STOP_AT_ONCE ||
           penalized(settings, best.score, length) <= search->finished[settings->width - 1];
}

/* Children come with their parent's slot. The first keeps it; each other gets a copy. */
static void settle_slots(Run *run, const Cache *cache, BeamSearch *search, size_t width) {
    size_t *owners = ARENA_NEW(&run->scratch, size_t, width); /* a beam's index plus 1, or 0 */
    if (!owners)
        return;
    for (size_t i = search->n_beams; i-- > 0;)
        owners[search->beams[i].slot - search->first_slot] = i + 1;
    for (size_t i = 0, spare = 0; i < search->n_beams; i++) {
        Beam *beam = &search->beams[i];
        if (owners[beam->slot - search->first_slot] == i + 1)
            continue;
        while (owners[spare])
            spare++;
        size_t slot = search->first_slot + spare++;
        cache_fork(run, cache, beam->slot, slot, search->n_prompt + beam->last->n_tokens - 1);
        beam->slot = slot;
    }
}

void beam_advance(Run *run, const BeamSettings *settings, const Stopping *stopping,
                  const Cache *cache, BeamSearch *search, const NextToken *nexts, View scores) {
    /* Enough candidates that `width` of them go on, even if every beam's best are end tokens. */
    size_t width = settings->width, n_ids = scores.n_cols, n_scores = scores.n_rows * n_ids;
    size_t n_ranked = size_min(size_max(2, 1 + stopping->ends.count) * width, n_scores);
    float *best = arena_alloc(&run->scratch, n_ranked, sizeof *best);
    int32_t *indices = arena_alloc(&run->scratch, n_ranked, sizeof *indices);
    const Beam *parents = arena_copy(&run->scratch, search->beams, search->n_beams * sizeof(Beam));
    if (!parents)
        return;
    for (size_t i = 0; i < scores.n_rows && run_continue(run); i++)
        for (size_t j = 0; j < n_ids; j++)
            scores.data[i * n_ids + j] += parents[i].score;
    if (!rank_top_k_in_turns(run, scores.data, n_scores, n_ranked, best, indices))
        return;

    search->n_beams = 0;
    for (size_t i = 0; i < n_ranked && search->n_beams < width && best[i] > -INFINITY; i++) {
        div_t which = div(indices[i], (int)n_ids); /* the beam, and the token */
        Beam parent = parents[which.quot];
        Beam child = {hypothesis_extend(run, stopping, parent.last, &nexts[which.quot], which.rem),
                      parent.slot, best[i]};
        if (!child.last)
            return;
        if (child.last->finish == FINISH_NONE)
            search->beams[search->n_beams++] = child;
        else if (i < width)
            add_finished(settings, search, child);
    }
    if (search->n_beams > 0 && is_over(settings, stopping, search, search->beams[0]))
        search->n_beams = 0;
    settle_slots(run, cache, search, width);
}
