/* What a forward request says to no effect, or to another than it is likely to mean. */
#include "api/endpoints/forward_reply.h"
#include "core/tasks/circuits/contributions.h"
#include "core/tasks/circuits/sweep.h"
#include "core/tasks/spans/spans.h"

/* Which parts of one stack's `select` something that was asked for follows. */
typedef struct {
    bool layers, heads, positions, features;
} SelectionUse;

static SelectionUse use_by_results(const Arch *arch, unsigned wanted, size_t stack) {
    unsigned by_head = stack ? WANTED_PATTERNS & ~WANTED(WANT_ATTENTION)
                             : WANTED(WANT_ATTENTION) | WANTED(WANT_HEAD_STATS);
    unsigned states = WANTED(stack ? WANT_DECODER_HIDDEN_STATES : WANT_HIDDEN_STATES);
    unsigned by_layer = by_head | states;
    unsigned by_feature = states | (stack ? 0 : WANTED(WANT_ENCODER_OUTPUT));
    unsigned by_position = (by_layer & ~WANTED(WANT_HEAD_STATS)) |
                           (stack ? 0 : WANTED(WANT_ENCODER_OUTPUT) | WANTED(WANT_ROLLOUT));
    if (stack == arch_last_stack(arch)) {
        unsigned of_head = WANTED(WANT_LOGITS) | WANTED(WANT_PREDICTIONS) | WANTED(WANT_LOGPROBS) |
                           WANTED(WANT_LOGIT_LENS);
        by_head |= WANTED(WANT_CONTRIBUTIONS) | WANTED(WANT_KEY_CONTRIBUTIONS);
        by_layer |= WANTED(WANT_LOGIT_LENS) | WANTED_CONTRIBUTIONS;
        by_position |= WANTED(WANT_OUTPUT) | (arch->head.kind == HEAD_SEQUENCE ? 0 : of_head);
        by_feature |= WANTED(WANT_OUTPUT) | WANTED(WANT_NEURON_CONTRIBUTIONS);
    }
    return (SelectionUse){wanted & by_layer, wanted & by_head, wanted & by_position,
                          wanted & by_feature};
}

/* Adds what a value at this site follows, of the parts that are `followed`. */
static void use_at(const Arch *arch, Site site, SelectionUse followed, size_t stack,
                   SelectionUse *use) {
    SiteForm form = site_form(arch, site);
    use->layers |= followed.layers && site.stack == stack && site_is_in_layer(site);
    use->heads |= followed.heads && site.stack == stack && form.n_heads > 0;
    use->positions |= followed.positions && form.row_stack == stack;
    use->features |= followed.features && site.stack == stack;
}

static SelectionUse use_of_selection(const Forward *forward, LayerChoices stars, size_t stack) {
    const Arch *arch = &forward->model->arch;
    const Sweep *sweep = forward->sweep;
    SelectionUse use = use_by_results(arch, forward->wanted, stack);
    for (size_t i = 0; i < forward->n_activations; i++)
        use_at(arch, forward->activations[i], (SelectionUse){stars.activations, true, true, true},
               stack, &use);
    for (size_t i = 0; i < forward->n_gradients; i++)
        use_at(arch, forward->gradients[i], (SelectionUse){stars.gradients, true, true, true},
               stack, &use);
    if (sweep)
        use_at(arch, sweep->edits.items->site,
               (SelectionUse){stars.sweep, sweep->is_over_heads, sweep->is_over_positions}, stack,
               &use);
    return use;
}

/* The likely slip is `select` for an encoder-decoder's `output`, which is the decoder's. */
static void warn_of_idle_selection(Call *call, const Forward *forward, LayerChoices stars,
                                   size_t stack) {
    const Selection *select = &forward->sides[stack].select;
    SelectionUse use = use_of_selection(forward, stars, stack);
    const char *idle = select->layers.count && !use.layers              ? "layers"
                       : select->heads.count && !use.heads              ? "heads"
                       : select->positions.list.count && !use.positions ? "positions"
                       : select->features.count && !use.features        ? "features"
                                                                        : NULL;
    bool has_decoder = stack < arch_last_stack(&forward->model->arch);
    if (idle)
        document_warn(call->document, "`%sselect.%s` has no effect on the results asked for.%s",
                      stack ? "target_" : "", idle,
                      has_decoder ? " The decoder's results follow `target_select`." : "");
}

void forward_warn_of_selection(Call *call, const Forward *forward, LayerChoices stars) {
    for (size_t stack = 0; stack < arch_n_stacks(&forward->model->arch); stack++)
        warn_of_idle_selection(call, forward, stars, stack);
}

/* Of an edit with a `*`, the first site counts. */
void forward_warn_of_late_edits(Document *document, Edits edits, Site last_read) {
    for (size_t i = 0; i < edits.count && run_continue_at(document->run, i); i++) {
        const Edit *edit = &edits.items[i];
        if ((i == 0 || edit->index != edits.items[i - 1].index) &&
            site_precedes(last_read, edit->site))
            document_warn(
                document,
                "`edits[%zu]` has no effect on the results asked for: `%s` comes after them all.",
                edit->index, site_name(edit->site, false).text);
    }
}

/* transformers gives the same figure, which is plausible, and is no likelihood of the text. */
void forward_warn_of_seen_labels(Document *document, const Forward *forward) {
    const Batch *batch = &forward->sides[0].batch;
    int32_t mask = spans_mask_id(forward->model);
    size_t n_seen = 0;
    for (size_t i = 0; mask != NO_ID && batch->ids && i < batch->layout.n_tokens; i++)
        n_seen += forward->labels[i] == batch->ids[i] && batch->ids[i] != mask;
    if (n_seen > 0)
        document_warn(document,
                      "`labels` name %s that the model can see, so their log-probabilities are far "
                      "too high. To score a text, ask for `word_logprobs`, which masks each token "
                      "in turn.",
                      counted(n_seen, "unmasked token").text);
}

/* This route shows what a text does as it stands, so `pooled` can differ from its embedding. */
void forward_warn_of_prompt(Call *call, const Pooling *pooling, const Texts *texts) {
    Text prompt = pooling->default_prompt ? pooling->default_prompt->text : text_of("");
    for (size_t i = 0; i < texts->count; i++) {
        if (text_has_prefix(texts->items[i], prompt))
            continue;
        document_warn(call->document,
                      "`pooled` is of the text as given. /v1/embeddings puts this model's default "
                      "prompt before it.");
        return;
    }
}
