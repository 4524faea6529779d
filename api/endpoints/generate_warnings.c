/*
 * What a finished generation warns of. An edit applies to what each step reads, so whether it ever
 * met its position depends on where the rows ended, which is known only now.
 */
#include "api/endpoints/generate_reply.h"
#include "api/request/masks.h"

typedef struct {
    size_t n_at_once; /* tokens that one pass read together; each later one had a pass of its own */
    size_t n_read;    /* in all: the last new token is never read */
    size_t n_steps;
} Reading;

static Reading reading_of(const Generate *generate, const Generation *generation, size_t row) {
    size_t n_steps = generate_last(generation, row)->n_tokens;
    return (Reading){generate_n_read_at_once(generation, row),
                     generate->prompt.layout.sequences[row].length + n_steps - 1, n_steps};
}

static size_t step_of(Reading row, size_t position) {
    return position < row.n_at_once ? 0 : position - row.n_at_once + 1;
}

/* Why an edit missed a position of a row, or NULL. But for a copy, `source` is that row. */
static const char *why_missed(const Edit *edit, int64_t position, Reading row, Reading source) {
    if (position < 0 && (size_t)-position > row.n_at_once)
        return "the prompt is too short, and later steps read only position -1";
    if (position < 0 && (size_t)-position > source.n_at_once)
        return "the prompt of `from_row` is too short";
    if (position < 0)
        return position == -1 && source.n_steps < row.n_steps
                   ? "`from_row` ended before the last steps"
                   : NULL;
    if ((size_t)position >= row.n_read)
        return edit->rows.count ? "the row ended before it" : NULL;
    if ((size_t)position >= source.n_read)
        return "`from_row` ended before it";
    if (step_of(row, (size_t)position) != step_of(source, (size_t)position))
        return "`from_row` reads that position in another step. Give prompts of one length, or "
               "count from the end";
    return NULL;
}

/* The same for the i-th of the edit's rows. A mean needs one source besides the row itself. */
static const char *why_no_source(const Generate *generate, const Generation *generation,
                                 const Edit *edit, int64_t position, size_t i) {
    size_t n_rows = generate->prompt.layout.n_sequences, b = indices_at(edit->rows, i, n_rows);
    size_t n_sources = edit->op == EDIT_MEAN ? indices_count(edit->from_rows, n_rows) : 1;
    const char *reason = "";
    for (size_t s = 0; reason && s < n_sources; s++) {
        size_t source = edit->op == EDIT_MEAN   ? indices_at(edit->from_rows, s, n_rows)
                        : edit->op == EDIT_COPY ? edit_source_of(edit, i)
                                                : b;
        if (source == b && n_sources > 1)
            continue;
        reason = why_missed(edit, position, reading_of(generate, generation, b),
                            reading_of(generate, generation, source));
    }
    return reason;
}

/* Returns whether it warned. */
static bool warn_of_position(Call *call, const Generate *generate, const Generation *generation,
                             const Edit *edit, int64_t position) {
    size_t n_rows = generate->prompt.layout.n_sequences;
    bool is_reached = position < 0;
    for (size_t i = 0; i < indices_count(edit->rows, n_rows); i++) {
        size_t b = indices_at(edit->rows, i, n_rows);
        Reading row = reading_of(generate, generation, b);
        const char *reason = why_no_source(generate, generation, edit, position, i);
        if (reason) {
            document_warn(call->document,
                          "`edits[%zu]` was not applied at position %lld of row %zu: %s.",
                          edit->index, (long long)position, b, reason);
            return true;
        }
        is_reached |= (size_t)position < row.n_read;
    }
    if (!is_reached)
        document_warn(call->document,
                      "`edits[%zu]` was not applied at position %lld: every row ended before it.",
                      edit->index, (long long)position);
    return !is_reached;
}

void generate_warn(Call *call, const Generate *generate, const Generation *generation) {
    static const int64_t newest = -1; /* which an edit of all positions changes too */
    const Arch *arch = &generate->model->arch;
    if (generate_had_blind_query(generation))
        document_warn(call->document, "%s", MASKS_BLIND_WARNING);
    for (size_t i = 0, checked = SIZE_MAX; i < generate->edits.count; i++) {
        const Edit *edit = &generate->edits.items[i];
        if (edit->index == checked ||
            site_form(arch, edit->site).row_stack != arch_last_stack(arch))
            continue;
        checked = edit->index;
        Indices positions = edit->positions.count ? edit->positions : (Indices){&newest, 1};
        for (size_t p = 0; p < positions.count && run_continue(call->run); p++)
            if (warn_of_position(call, generate, generation, edit, positions.items[p]))
                break;
    }
}
