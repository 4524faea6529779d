#include "core/tasks/edit.h"

#include <math.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"

typedef struct {
    Hook hook;
    Edit edit;
    size_t n_heads, n_rows;
    const size_t *head_ranks; /* (n_heads): 1 + each one's index among the chosen, or 0 */
    bool is_of_keys;          /* scores or weights */
    Edit *replay;             /* gets the `set` that a copy or a mean came to; or NULL */
    float *picked;            /* room for one line's features, while it edits */
} Editor;

static size_t count_features(const Editor *editor, View x) {
    return indices_count(editor->edit.features, x.n_cols / editor->n_heads);
}

/* A line in place, or if features are chosen, a copy that lasts until the next call. */
static float *line_of(const Editor *editor, View x, size_t token, size_t head) {
    size_t width = x.n_cols / editor->n_heads;
    float *line = view_row(x, token) + head * width;
    if (!editor->edit.features.count)
        return line;
    features_pick(editor->edit.features, line, width, editor->picked);
    return editor->picked;
}

/* Writes such a copy back. */
static void put_line(const Editor *editor, View x, size_t token, size_t head) {
    Indices features = editor->edit.features;
    size_t width = x.n_cols / editor->n_heads;
    for (size_t j = 0; j < features.count; j++)
        view_row(x, token)[head * width + indices_at(features, j, width)] = editor->picked[j];
}

/* The index of a row and position in an operand's `is_missing`. */
static size_t place_in(const Operand *operand, size_t row, size_t position) {
    return (operand->n_rows > 1 ? row : 0) * operand->n_positions +
           (operand->n_positions > 1 ? position : 0);
}

/* Where one of its lines begins. */
static size_t offset_in(const Operand *operand, size_t row, size_t head, size_t position) {
    size_t plane = (operand->n_rows > 1 ? row : 0) * operand->n_heads;
    plane += operand->n_heads > 1 ? head : 0;
    return (plane * operand->n_positions + place_in(operand, 0, position)) * operand->width;
}

/* What one row of an operand is gathered from. */
typedef struct {
    const Sequence **items; /* NULL for a row that has ended */
    size_t count;
} Sources;

/* The token that a source has at the i-th position, or SIZE_MAX. A mean passes over padding. */
static size_t source_token(const Edit *edit, const Sequence *source, size_t i) {
    if (!source)
        return SIZE_MAX;
    size_t at = positions_at(edit->positions, i, source);
    bool is_padding = at < source->n_leading || at >= source->length - source->n_trailing;
    return at >= source->length || (edit->op == EDIT_MEAN && is_padding) ? SIZE_MAX
                                                                         : source->first + at;
}

/* Writes the sources' mean at the i-th position into `lines`. Returns false if none has it. */
static bool gather_position(const Editor *editor, View x, Sources sources, size_t i, View lines) {
    const Edit *edit = &editor->edit;
    size_t n_present = 0, n_added = 0;
    for (size_t s = 0; s < sources.count; s++)
        n_present += source_token(edit, sources.items[s], i) != SIZE_MAX;
    for (size_t s = 0; s < sources.count; s++) {
        size_t token = source_token(edit, sources.items[s], i);
        for (size_t h = 0; token != SIZE_MAX && h < lines.n_rows; h++) {
            const float *line =
                line_of(editor, x, token, indices_at(edit->heads, h, editor->n_heads));
            float *mean = view_row(lines, h), share = 1 / (float)n_present;
            if (n_added == 0)
                kernels.scale(line, share, mean, lines.n_cols);
            else
                kernels.blend((Blend){1, share}, mean, line, mean, lines.n_cols);
        }
        n_added += token != SIZE_MAX;
    }
    return n_present > 0;
}

/* The sequence of each row that a copy or a mean reads. */
static Sources find_sources(Run *run, const Editor *editor, const Layout *layout) {
    Indices rows = editor->edit.from_rows;
    Sources sources = {.count = indices_count(rows, editor->n_rows)};
    const Sequence **by_row = ARENA_NEW(&run->scratch, const Sequence *, editor->n_rows);
    sources.items = ARENA_NEW(&run->scratch, const Sequence *, sources.count);
    for (size_t b = 0; sources.items && b < layout->n_sequences; b++)
        by_row[layout->sequences[b].row] = &layout->sequences[b];
    for (size_t s = 0; sources.items && s < sources.count; s++)
        sources.items[s] = by_row[indices_at(rows, s, editor->n_rows)];
    return sources;
}

/* What a copy or a mean sets, read before any of it is written, so that rows can swap. */
static Operand gather(Run *run, Arena *arena, const Editor *editor, View x, const Layout *layout) {
    const Edit *edit = &editor->edit;
    Sources all = find_sources(run, editor, layout);
    Operand operand = {
        .n_rows = edit->op == EDIT_COPY ? all.count : 1,
        .n_heads = indices_count(edit->heads, editor->n_heads),
        .n_positions = indices_count(edit->positions, layout->longest),
        .width = count_features(editor, x),
    };
    size_t n_places = size_mul(operand.n_rows, operand.n_positions);
    float *values =
        arena_alloc(arena, size_mul(n_places, operand.n_heads * operand.width), sizeof *values);
    bool *is_missing = ARENA_NEW(arena, bool, n_places);
    for (size_t place = 0; place < n_places && run_continue(run); place++) {
        size_t row = place / operand.n_positions, i = place % operand.n_positions;
        Sources sources = edit->op == EDIT_COPY ? (Sources){all.items + row, 1} : all;
        View lines = {values + offset_in(&operand, row, 0, i), operand.n_heads, operand.width,
                      .stride = operand.n_positions * operand.width};
        is_missing[place] = !gather_position(editor, x, sources, i, lines);
    }
    operand.values = values;
    operand.is_missing = is_missing;
    return operand;
}

static void change(const Editor *editor, float *line, const float *operands, size_t n) {
    const Edit *edit = &editor->edit;
    if (edit->op == EDIT_PROJECT) {
        kernels.blend((Blend){1, (float)-kernels.dot(line, operands, n)}, line, operands, line, n);
        return;
    }
    for (size_t j = 0; j < n; j++) {
        float operand = operands[edit->operand.width > 1 ? j : 0];
        float changed = edit->op == EDIT_ZERO    ? 0
                        : edit->op == EDIT_SCALE ? line[j] * operand
                        : edit->op == EDIT_ADD   ? line[j] + operand
                                                 : operand;
        /* A score of -inf means a hidden key. One that overflowed must not pass for that. */
        bool has_overflowed = isinf(changed) && isfinite(line[j]) && isfinite(operand);
        line[j] = editor->is_of_keys && has_overflowed ? NAN : changed;
    }
}

/*
 * Edits a sequence, as the operand's row `row`, whose positions count from `n_before` tokens before
 * it. A position that either lacks is left alone. One named from both ends changes once.
 */
static void edit_sequence(Run *run, const Editor *editor, View x, const Sequence *sequence,
                          size_t row, size_t n_before) {
    const Edit *edit = &editor->edit;
    const Operand *operand = &edit->operand;
    ArenaMark mark = arena_mark(&run->scratch);
    bool *is_done = ARENA_NEW(&run->scratch, bool, sequence->length);
    size_t n_positions = indices_count(edit->positions, sequence->length);
    for (size_t i = 0; i < n_positions && run_continue_at(run, i); i++) {
        size_t at = positions_at(edit->positions, i, sequence);
        size_t position = edit->positions.count ? i : n_before + i;
        if (at >= sequence->length || is_done[at] ||
            (operand->is_missing && operand->is_missing[place_in(operand, row, position)]))
            continue;
        is_done[at] = true;
        for (size_t head = 0; head < editor->n_heads; head++) {
            if (!editor->head_ranks[head])
                continue;
            size_t offset = offset_in(operand, row, editor->head_ranks[head] - 1, position);
            change(editor, line_of(editor, x, sequence->first + at, head), operand->values + offset,
                   count_features(editor, x));
            put_line(editor, x, sequence->first + at, head);
        }
    }
    arena_release(&run->scratch, mark);
}

/* A row's index among the chosen ones; their number if it is not chosen. */
static size_t rank_of_row(Indices rows, size_t row, size_t n_rows) {
    size_t i = rows.count ? 0 : row;
    while (i < rows.count && indices_at(rows, i, n_rows) != row)
        i++;
    return i;
}

static void edit_rows(Run *run, Editor editor, View x, const Layout *layout, bool is_backward) {
    Edit *edit = &editor.edit;
    ArenaMark mark = arena_mark(&run->scratch);
    editor.picked = arena_alloc(&run->scratch, edit->features.count, sizeof *editor.picked);
    bool is_gathered = edit_has_sources(edit), is_kept = editor.replay && !is_backward;
    if (is_gathered) {
        edit->operand = gather(run, is_kept ? &run->kept : &run->scratch, &editor, x, layout);
        edit->op = EDIT_SET;
        if (is_kept)
            *editor.replay = *edit;
    }
    if (is_backward && edit->op == EDIT_SET)
        edit->op = EDIT_ZERO;
    for (size_t b = 0; b < layout->n_sequences && run_continue(run); b++) {
        const Sequence *sequence = &layout->sequences[b];
        size_t row = rank_of_row(edit->rows, sequence->row, editor.n_rows);
        if (row < indices_count(edit->rows, editor.n_rows))
            edit_sequence(run, &editor, x, sequence, row, is_gathered ? 0 : sequence->n_past);
    }
    arena_release(&run->scratch, mark);
}

static void forward(const Hook *hook, Run *run, View x, const Layout *layout) {
    edit_rows(run, *(const Editor *)hook, x, layout, false);
}

/*
 * Each edit is A x + b with a symmetric A, where what is gathered counts as a constant. Its
 * derivative is the same edit without b.
 */
static void backward(const Hook *hook, Run *run, View dx, const Layout *layout) {
    const Editor *editor = (const Editor *)hook;
    if (editor->edit.op != EDIT_ADD)
        edit_rows(run, *editor, dx, layout, true);
}

static Editor editor_of(Arena *arena, const Arch *arch, const Edit *edit, size_t n_rows) {
    static const float zero;
    SiteForm form = site_form(arch, edit->site);
    size_t n_heads = size_max(form.n_heads, 1);
    size_t *ranks = ARENA_NEW(arena, size_t, n_heads);
    for (size_t h = indices_count(edit->heads, n_heads); ranks && h > 0; h--)
        ranks[indices_at(edit->heads, h - 1, n_heads)] = h;
    Hook hook = {.edit = forward, .backward = backward};
    Editor editor = {hook, *edit, n_heads, n_rows, ranks, form.width == WIDTH_KEYS};
    if (edit->op == EDIT_ZERO)
        editor.edit.operand = (Operand){&zero, 1, 1, 1, 1};
    return editor;
}

static void attach(Run *run, Hooks *hooks, const Arch *arch, Edits edits, size_t n_rows,
                   Edit *replays) {
    for (size_t i = 0; i < edits.count && run_continue(run); i++) {
        Editor editor = editor_of(&run->kept, arch, &edits.items[i], n_rows);
        editor.replay = replays ? &replays[i] : NULL;
        hooks_add(run, hooks, arch, editor.edit.site,
                  arena_copy(&run->kept, &editor, sizeof editor));
    }
}

void edits_attach(Run *run, Hooks *hooks, const Arch *arch, Edits edits, size_t n_rows) {
    attach(run, hooks, arch, edits, n_rows, NULL);
}

Edits edits_attach_to_replay(Run *run, Hooks *hooks, const Arch *arch, Edits edits, size_t n_rows) {
    Edit *replays = arena_copy(&run->kept, edits.items, edits.count * sizeof *replays);
    attach(run, hooks, arch, edits, n_rows, replays);
    return (Edits){replays, replays ? edits.count : 0};
}

void edit_apply(Run *run, const Arch *arch, const Edit *edit, View x, const Layout *layout) {
    Editor editor = editor_of(&run->scratch, arch, edit, layout->n_sequences);
    if (editor.head_ranks)
        edit_rows(run, editor, x, layout, false);
}
