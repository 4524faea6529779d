#include "core/tasks/edit.h"

#include <math.h>
#include <string.h>

#include "core/base/size.h"

typedef struct {
    Hook hook;
    const Edit *edit;
    size_t n_heads, n_rows;
    const bool *is_chosen_head;
    bool is_of_keys; /* scores or weights */
} Editor;

static void change(const Editor *editor, float *values, const float *source, size_t n) {
    const Edit *edit = editor->edit;
    if (edit->op == EDIT_COPY) {
        memmove(values, source, n * sizeof *values);
        return;
    }
    for (size_t j = 0; j < n; j++) {
        float operand = edit->op == EDIT_ZERO ? 0 : edit->values[edit->n_values > 1 ? j : 0];
        float changed = edit->op == EDIT_SCALE ? values[j] * operand
                        : edit->op == EDIT_ADD ? values[j] + operand
                                               : operand;
        /* A score of -inf means a hidden key. One that overflowed must not pass for that. */
        values[j] = editor->is_of_keys && isinf(changed) && isfinite(values[j]) ? NAN : changed;
    }
}

/* A position that either sequence lacks is left alone. One named from both ends changes once. */
static void edit_sequence(Run *run, const Editor *editor, View x, const Sequence *sequence,
                          const Sequence *source) {
    const Edit *edit = editor->edit;
    size_t width = x.n_cols / editor->n_heads;
    ArenaMark mark = arena_mark(&run->scratch);
    bool *is_done = ARENA_NEW(&run->scratch, bool, sequence->length);
    for (size_t i = 0;
         is_done && i < indices_count(edit->positions, sequence->length) && run_continue_at(run, i);
         i++) {
        size_t at = positions_at(edit->positions, i, sequence);
        size_t from = positions_at(edit->positions, i, source);
        if (at >= sequence->length || from >= source->length || is_done[at])
            continue;
        is_done[at] = true;
        for (size_t head = 0; head < editor->n_heads; head++)
            if (editor->is_chosen_head[head])
                change(editor, view_row(x, sequence->first + at) + head * width,
                       view_row(x, source->first + from) + head * width, width);
    }
    arena_release(&run->scratch, mark);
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
            edit_sequence(run, editor, x, sequence, source);
    }
}

/* Each edit is x * a + b. Its derivative is the same edit without b. */
static void backward(const Hook *hook, Run *run, View dx, const Layout *layout) {
    Editor editor = *(const Editor *)hook;
    Edit linear = *editor.edit;
    linear.op = linear.op == EDIT_SET ? EDIT_ZERO : linear.op;
    editor.edit = &linear;
    if (linear.op != EDIT_ADD)
        apply(&editor.hook, run, dx, layout);
}

void edits_attach(Run *run, Hooks *hooks, const Arch *arch, Edits edits, size_t n_rows) {
    for (size_t i = 0; i < edits.count && run_continue(run); i++) {
        const Edit *edit = &edits.items[i];
        SiteForm form = site_form(arch, edit->site);
        size_t n_heads = size_max(form.n_heads, 1);
        bool *is_chosen = ARENA_NEW(&run->kept, bool, n_heads);
        for (size_t h = 0; is_chosen && h < indices_count(edit->heads, n_heads); h++)
            is_chosen[indices_at(edit->heads, h, n_heads)] = true;
        Hook hook = {.edit = apply, .backward = edit->op == EDIT_COPY ? NULL : backward};
        Editor editor = {hook, edit, n_heads, n_rows, is_chosen, form.width == WIDTH_KEYS};
        hooks_add(run, hooks, arch, edit->site, arena_copy(&run->kept, &editor, sizeof editor));
    }
}
