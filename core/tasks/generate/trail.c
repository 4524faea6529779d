#include "core/tasks/generate/trail.h"

const Link *trail_start(Run *run, const Ending *ending, Ids prompt) {
    Link link = {.transcript = transcript_start(run, &ending->transcriber, prompt)};
    return arena_copy(&run->kept, &link, sizeof link);
}

const Link *trail_extend(Run *run, const Ending *ending, const Link *last, const Outlook *outlook,
                         int32_t token) {
    Link link = {last,
                 last->n_tokens + 1,
                 token,
                 outlook->logits[token] - outlook->log_total,
                 {outlook->attention[GAZE_SELF], outlook->attention[GAZE_CROSS]},
                 last->transcript};
    if (ids_contain(ending->ends, token))
        link.finish = FINISH_EOS;
    else if (link.n_tokens == ending->max_new_tokens)
        link.finish = FINISH_LENGTH;
    transcript_add(run, &ending->transcriber, &link.transcript, token, link.finish != FINISH_NONE);
    if (link.transcript.has_stopped)
        link.finish = FINISH_STOP;
    return arena_copy(&run->kept, &link, sizeof link);
}

void trail_tokens(const Link *last, int32_t *tokens) {
    for (const Link *link = last; link->previous; link = link->previous)
        tokens[link->n_tokens - 1] = link->token;
}

Text trail_text(Run *run, const Link *last) {
    size_t size = 0;
    for (const Link *link = last; link; link = link->previous)
        size += link->transcript.fresh.size;
    char *text = arena_alloc(&run->scratch, size + 1, 1);
    size_t at = size;
    for (const Link *link = last; text && link; link = link->previous) {
        Text fresh = link->transcript.fresh;
        at -= fresh.size;
        memcpy(text + at, fresh.data, fresh.size);
    }
    return (Text){text, size};
}
