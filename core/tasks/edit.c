#include "core/tasks/edit.h"

#include <string.h>

#include "core/base/size.h"

typedef struct {
    Hook hook;
    const Edit *edit;
    size_t n_heads, n_rows;
} Editor;

static void change(const Edit *edit, float *values, const float *source, size_t n) {
    if (edit->op == EDIT_COPY) {
        memmove(values, source, n * sizeof *values);
        return;
    }
    for (size_t j = 0; j < n; j++) {
        float operand = edit->op == EDIT_ZERO ? 0 : edit->values[edit->n_values > 1 ? j : 0];
        values[j] = edit->op == EDIT_SCALE ? values[j] * operand
                    : edit->op == EDIT_ADD ? values[j] + operand
                                           : operand;
    }
}

/* Whether an earlier entry of the list chose the same position: none is edited twice. */
static bool is_repeat(Indices positions, size_t i, const Sequence *sequence) {
    for (size_t earlier = 0; positions.count && earlier < i; earlier++)
        if (positions_at(positions, earlier, sequence) == positions_at(positions, i, sequence))
            return true;
    return false;
}

/* A position that either sequence lacks is left alone. */
static void edit_sequence(const Editor *editor, View x, const Sequence *sequence,
                          const Sequence *source) {
    const Edit *edit = editor->edit;
    size_t width = x.n_cols / editor->n_heads;
    for (size_t i = 0; i < indices_count(edit->positions, sequence->length); i++) {
        size_t at = positions_at(edit->positions, i, sequence);
        size_t from = positions_at(edit->positions, i, source);
        if (at >= sequence->length || from >= source->length ||
            is_repeat(edit->positions, i, sequence))
            continue;
        for (size_t head = 0; head < editor->n_heads; head++)
            if (indices_contain(edit->heads, head, editor->n_heads))
                change(edit, view_row(x, sequence->first + at) + head * width,
                       view_row(x, source->first + from) + head * width, width);
    }
}

static const Sequence *sequence_of_row(const Layout *layout, size_t row) {
    for (size_t b = 0; b < layout->n_sequences; b++)
        if (layout->sequences[b].row == row)
            return &layout->sequences[b];
    return NULL;
}

static void apply(const Hook *hook, Run *run, View x, const Layout *layout) {
    const Editor *editor = (const Editor *)hook;
    const Edit *edit = editor->edit;
    for (size_t b = 0; b < layout->n_sequences && run_continue(run); b++) {
        const Sequence *sequence = &layout->sequences[b];
        const Sequence *source =
            edit->op == EDIT_COPY ? sequence_of_row(layout, edit->from_row) : sequence;
        if (source && indices_contain(edit->rows, sequence->row, editor->n_rows))
            edit_sequence(editor, x, sequence, source);
    }
}

void edits_attach(Run *run, Hooks *hooks, const Arch *arch, Edits edits, size_t n_rows) {
    for (size_t i = 0; i < edits.count; i++) {
        const Edit *edit = &edits.items[i];
        Editor editor = {
            {.edit = apply}, edit, size_max(site_form(arch, edit->site).n_heads, 1), n_rows};
        hooks_add(run, hooks, arch, edit->site, arena_copy(&run->kept, &editor, sizeof editor));
    }
}
