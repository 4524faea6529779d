/* Reversible layers, and the backward pass that undoes them one by one: see reformer.h. */
#include "core/base/size.h"
#include "core/model/transformer.h"
#include "core/ops/arrange.h"
#include "core/ops/tape.h"
#include "core/variants/reformer/reformer.h"

typedef struct {
    View values, gradient; /* each (tokens, D) */
} Stream;

static Stream stream_rows(Stream stream, size_t first, size_t count) {
    return (Stream){view_rows(stream.values, first, count),
                    view_rows(stream.gradient, first, count)};
}

/* The two streams of x. Embeddings, which are only D wide, are both. */
static View first_of(const Block *block, View x) {
    return view_cols(x, 0, block->arch->d_model);
}

static View second_of(const Block *block, View x) {
    return view_cols(x, x.n_cols - block->arch->d_model, block->arch->d_model);
}

/* Takes a sublayer's result out of `written`, and passes that stream's gradient back to `read`. */
static void undo(const Block *block, Sublayer *sublayer, Stream read, Stream written) {
    Run *run = block->run;
    ArenaMark scratch = arena_mark(&run->scratch);
    TapeMark mark = tape_mark(run);
    View input = tape_watch(run, read.values);
    View result = sublayer(block, input, (View){0});
    op_add_to(run, op_scale(run, result, -1), written.values);
    tape_add(run, result, written.gradient);
    tape_backward(run, mark);
    op_add_to(run, tape_gradient(run, input), read.gradient);
    tape_forget(run, input);
    arena_release(&run->scratch, scratch);
}

/* With what the Block points to, which its caller may keep on the stack. */
typedef struct {
    Block block;
    Pass pass;
    Batch batch;
    KeptBuckets kept;
    View input, output;
} Saved;

static void layers_backward(Run *run, void *context, View dy) {
    Saved *saved = context;
    Block block = saved->block;
    block.pass = &saved->pass;
    block.pass->hooks = NULL;
    block.batch = &saved->batch;
    block.state = &saved->kept;
    saved->kept.is_replay = true;
    View both = op_result(run, dy.n_rows, dy.n_cols);
    op_copy(run, saved->output, both);
    if (!run_ok(run))
        return;
    Stream first = {first_of(&block, both), first_of(&block, dy)};
    Stream second = {second_of(&block, both), second_of(&block, dy)};
    while (block.layer > block.first_layer) {
        block_move_to(&block, block.layer - 1);
        for (Block part = block; part.first_row < dy.n_rows; part.first_row += FFN_ROWS) {
            size_t count = size_min(FFN_ROWS, dy.n_rows - part.first_row);
            undo(&part, feed_forward, stream_rows(first, part.first_row, count),
                 stream_rows(second, part.first_row, count));
        }
        undo(&block, self_attention, second, first);
    }
    tape_add(run, first_of(&block, saved->input), first.gradient);
    tape_add(run, second_of(&block, saved->input), second.gradient);
}

static View run_both(Block *block, View x) {
    Run *run = block->run;
    View first = op_scale(run, first_of(block, x), 1); /* copies, to work in */
    View second = op_scale(run, second_of(block, x), 1);
    for (; block_is_needed(block); block_move_to(block, block->layer + 1)) {
        second = block_hook(block, POINT_RESID_PRE, second);
        first = block_run(block, self_attention, second, first);
        first = block_hook(block, POINT_RESID_MID, first);
        second = block_run_by_rows(block, feed_forward, first, second);
        second = block_hook(block, POINT_RESID_POST, second);
    }
    return op_concatenate(run, first, second);
}

/* An edit cannot be undone by subtracting, and layers that run again show no gradient. */
static bool has_edits(const Block *block) {
    for (Site site = {.stack = block->stack}; site.layer < block->arch->n_layers[site.stack];
         site.layer++)
        for (site.point = POINT_RESID_PRE; site.point <= POINT_RESID_POST; site.point++)
            if (hook_edits(hooks_at(block->pass->hooks, site)))
                return true;
    return false;
}

static View run_layers(Block *block, View x) {
    Run *run = block->run;
    if (!run->tape || has_edits(block))
        return run_both(block, x);
    KeptBuckets kept = {.buckets = op_result(run, size_mul(block->arch->n_layers[0], x.n_rows),
                                             block->spec->n_heads * block->spec->n_hashes)};
    block->state = &kept;
    Tape *tape = tape_pause(run);
    View both = run_both(block, x);
    tape_resume(run, tape);
    block->state = NULL;
    Saved saved = {*block, *block->pass, *block->batch, kept, .input = x, .output = both};
    return tape_record(run, both, layers_backward, &saved, sizeof saved);
}

const Residual RESIDUAL_REVERSIBLE = {.n_streams = 2, .run_layers = run_layers};
