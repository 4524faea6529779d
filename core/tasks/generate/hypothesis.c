#include "core/tasks/generate/hypothesis.h"

const Hypothesis *hypothesis_start(Run *run, const Stopping *stopping, Ids prompt) {
    Hypothesis step = {.text = detokenizer_start(run, &stopping->detokenizer, prompt)};
    return arena_copy(&run->kept, &step, sizeof step);
}

const Hypothesis *hypothesis_extend(Run *run, const Stopping *stopping, const Hypothesis *last,
                                    const NextToken *next, int32_t token) {
    Hypothesis step = {last,
                       last->n_tokens + 1,
                       token,
                       next->logits[token] - next->log_total,
                       {next->attention[SELF_ATTENTION], next->attention[CROSS_ATTENTION]},
                       last->text,
                       .alternatives = next->alternatives};
    if (ids_contain(stopping->ends, token))
        step.finish = FINISH_EOS;
    else if (step.n_tokens == stopping->max_new_tokens)
        step.finish = FINISH_LENGTH;
    detokenizer_add(run, &stopping->detokenizer, &step.text, token, step.finish != FINISH_NONE);
    if (step.text.has_stopped)
        step.finish = FINISH_STOP;
    return arena_copy(&run->kept, &step, sizeof step);
}

void hypothesis_tokens(const Hypothesis *last, int32_t *tokens) {
    for (const Hypothesis *step = last; step->previous; step = step->previous)
        tokens[step->n_tokens - 1] = step->token;
}

const Hypothesis **hypothesis_steps(Run *run, const Hypothesis *last) {
    const Hypothesis **steps = ARENA_NEW(&run->scratch, const Hypothesis *, last->n_tokens);
    for (const Hypothesis *step = last; steps && step->previous; step = step->previous)
        steps[step->n_tokens - 1] = step;
    return steps;
}

Text hypothesis_text(Run *run, const Hypothesis *last) {
    size_t size = 0;
    for (const Hypothesis *step = last; step; step = step->previous)
        size += step->text.fresh.size;
    char *text = arena_alloc(&run->scratch, size + 1, 1);
    size_t at = size;
    for (const Hypothesis *step = last; text && step; step = step->previous) {
        Text fresh = step->text.fresh;
        at -= fresh.size;
        memcpy(text + at, fresh.data, fresh.size);
    }
    return (Text){text, size};
}
