/*
 * POST /v1/forward: one pass, and whatever was asked of it.
 *
 * `handle` resolves the request into a Forward, plans the results' shapes, and only then builds a
 * `config`'s weights and computes. So a request that is wrong or too large costs almost nothing.
 */
#include "api/endpoints/endpoint.h"
#include "api/request/activations.h"
#include "api/request/attribute.h"
#include "api/request/edits.h"
#include "api/request/groups.h"
#include "api/request/masks.h"
#include "api/request/model_choice.h"
#include "api/request/selection.h"
#include "api/request/target.h"
#include "api/request/xl_memory.h"

typedef struct {
    ModelChoice model;
    InputRequest input;
    XlMemoryRequest memory;
    TargetRequest target;
    MaskRequest masks[2], cross_masks;
    unsigned wanted;
    Selection select[2];
    ReduceRequest reduce;
    Texts activations;
    List edits;
    AttributeRequest attribute;
    int64_t top_k;
    Indices logit_ids;
    double label_smoothing;
    Format format;
} ForwardRequest;

#define IN(member) offsetof(ForwardRequest, member)

static const Field RESULT_MISTAKES[] = {
    {"last_hidden_state", FIELD_MISTAKE, 0, "That is called `output` here."},
    {"encoder_last_hidden_state", FIELD_MISTAKE, 0, "That is called `encoder_output` here."},
    {"encoder_hidden_states", FIELD_MISTAKE, 0, "The encoder's are `hidden_states`."},
    {"encoder_attention", FIELD_MISTAKE, 0, "The encoder's is `attention`."},
    {"encoder_attentions", FIELD_MISTAKE, 0, "The encoder's is `attention`."},
    {"pooler_output", FIELD_MISTAKE, 0,
     "BERT's pooler is not offered. `pooled` is a row's vector."},
    {"activations", FIELD_MISTAKE, 0, "Name them in the field `activations`, beside `return`."},
    {"scores", FIELD_MISTAKE, 0, "Ask for them with \"activations\": [\"layers.*.attn.scores\"]."},
    {0},
};

static const Field FIELDS[] = {
    {NULL, FIELD_GROUP, IN(model), .fields = MODEL_CHOICE_FIELDS},
    {NULL, FIELD_GROUP, IN(input), .fields = INPUT_FIELDS},
    {NULL, FIELD_GROUP, IN(memory), .fields = XL_MEMORY_FIELDS},
    {"masks", FIELD_OBJECT, IN(masks[0]),
     "What the input's self-attention may see. All that are given apply together.",
     .fields = MASK_FIELDS},
    {"return", FIELD_CHOICES, IN(wanted),
     "The results. The default is `output` and `attention`, and for an encoder-decoder "
     "`decoder_attention` and `cross_attention` too.",
     .choices = WANT_NAMES, .fields = RESULT_MISTAKES},
    {"select", FIELD_OBJECT, IN(select[0]),
     "Keeps some layers, heads or positions of the first stack's results, and every axis.",
     .fields = SELECT_FIELDS},
    {"reduce", FIELD_OBJECT, IN(reduce),
     "Shrinks attention: heads first, then words or groups, then top_k.", .fields = REDUCE_FIELDS},
    {"activations", FIELD_TEXTS, IN(activations),
     "Values inside the pass to return, by name; `*` stands for one part."},
    FIELD_EDITS(IN(edits)),
    {"attribute", FIELD_OBJECT, IN(attribute), "Which logit `attribution` explains, and how.",
     .fields = ATTRIBUTE_FIELDS},
    {"top_k", FIELD_INTEGER, IN(top_k),
     "How many `predictions` to give at each place, or all if there are fewer.", .initial = 5,
     .min = 1, .max = FIELD_LARGE},
    {"logit_ids", FIELD_INTEGERS, IN(logit_ids),
     "Keeps only these ids, in this order, on the last axis of `logits`.", .max = FIELD_LARGE},
    {NULL, FIELD_GROUP, IN(target), .fields = TARGET_FIELDS},
    {"label_smoothing", FIELD_NUMBER, IN(label_smoothing), "For `loss`, as in PyTorch.",
     .initial = 0, .max = 1},
    {"target_masks", FIELD_OBJECT, IN(masks[1]), "For an encoder-decoder's decoder self-attention.",
     .fields = MASK_FIELDS},
    {"cross_masks", FIELD_OBJECT, IN(cross_masks),
     "For cross-attention, from which the source's padding is hidden anyway.",
     .fields = MASK_FIELDS},
    {"target_select", FIELD_OBJECT, IN(select[1]),
     "As `select`, for an encoder-decoder's decoder and cross-attention.", .fields = SELECT_FIELDS},
    FIELD_FORMAT(IN(format)),
    {NULL, FIELD_GROUP, .fields = MASK_MISTAKES},
    {"decoder_attention_mask", FIELD_MISTAKE, 0,
     "is transformers' name. Send it as `target_masks.padding`, with 1 for padding, or give "
     "`target_masks.lengths`."},
    {"output_attentions", FIELD_MISTAKE, 0,
     "is transformers' name. List `attention` in `return`; it is there by default."},
    {"output_hidden_states", FIELD_MISTAKE, 0,
     "is transformers' name. List `hidden_states` in `return`."},
    {"head_mask", FIELD_MISTAKE, 0,
     "is transformers' name. Switch heads off with `edits`, as in [{\"at\": \"layers.0.attn.z\", "
     "\"op\": \"zero\", \"heads\": [1]}]."},
    {"max_length", FIELD_MISTAKE, 0, "is not offered. `truncate` cuts text to the model's limit."},
    {0},
};

static const unsigned PATTERNS =
    WANTED(WANT_ATTENTION) | WANTED(WANT_DECODER_ATTENTION) | WANTED(WANT_CROSS_ATTENTION);
static const unsigned SCORES = WANTED(WANT_LOSS) | WANTED(WANT_LOGPROBS);

static bool check_stacks(Call *call, const Arch *arch) {
    static const char *const of_second_stack[] = {"target_tokens", "decoder_input_ids",
                                                  "target_text",   "target_masks",
                                                  "cross_masks",   "target_select"};
    for (size_t i = 0; arch_n_stacks(arch) == 1 && i < COUNT_OF(of_second_stack); i++)
        if (call_has(call, of_second_stack[i]))
            return field_refuse(
                call->run, PATH(of_second_stack[i]), "unsupported_field",
                "is for an encoder-decoder, and this model's architecture is \"%s\". Remove it.",
                ARCH_KIND_NAMES[arch->kind]);
    return true;
}

/* Which parts of one stack's `select` something that was asked for follows. */
typedef struct {
    bool layers, heads, positions;
} SelectionUse;

static SelectionUse use_by_results(const Arch *arch, unsigned wanted, size_t stack) {
    unsigned by_head = stack ? PATTERNS & ~WANTED(WANT_ATTENTION)
                             : WANTED(WANT_ATTENTION) | WANTED(WANT_HEAD_STATS);
    unsigned by_layer = by_head | WANTED(stack ? WANT_DECODER_HIDDEN_STATES : WANT_HIDDEN_STATES);
    unsigned by_position = (by_layer & ~WANTED(WANT_HEAD_STATS)) |
                           (stack ? 0 : WANTED(WANT_ENCODER_OUTPUT) | WANTED(WANT_ROLLOUT));
    if (stack == arch_last_stack(arch)) {
        unsigned of_head = WANTED(WANT_LOGITS) | WANTED(WANT_PREDICTIONS) | WANTED(WANT_LOGPROBS) |
                           WANTED(WANT_LOGIT_LENS);
        by_layer |= WANTED(WANT_LOGIT_LENS);
        by_position |= WANTED(WANT_OUTPUT) | (arch->head.kind == HEAD_SEQUENCE ? 0 : of_head);
    }
    return (SelectionUse){wanted & by_layer, wanted & by_head, wanted & by_position};
}

static SelectionUse use_of_selection(const Forward *forward, Texts activations, size_t stack) {
    const Arch *arch = &forward->model->arch;
    SelectionUse use = use_by_results(arch, forward->wanted, stack);
    bool has_star = false;
    for (size_t i = 0; i < activations.count; i++)
        has_star |= strchr(activations.items[i].data, '*') != NULL;
    for (size_t i = 0; i < forward->n_activations; i++) {
        Site site = forward->activations[i];
        SiteForm form = site_form(arch, site);
        use.layers |= site.stack == stack && site_is_in_layer(site) && has_star;
        use.heads |= site.stack == stack && form.n_heads > 0;
        use.positions |= form.row_stack == stack;
    }
    return use;
}

/* The likely slip is `select` for an encoder-decoder's `output`, which is the decoder's. */
static void warn_of_idle_selection(Call *call, const ForwardRequest *request,
                                   const Forward *forward, size_t stack) {
    const Selection *select = &request->select[stack];
    SelectionUse use = use_of_selection(forward, request->activations, stack);
    const char *idle = select->layers.count && !use.layers         ? "layers"
                       : select->heads.count && !use.heads         ? "heads"
                       : select->positions.count && !use.positions ? "positions"
                                                                   : NULL;
    bool has_decoder = stack < arch_last_stack(&forward->model->arch);
    if (idle)
        document_warn(call->document, "`%sselect.%s` has no effect on the results asked for.%s",
                      stack ? "target_" : "", idle,
                      has_decoder ? " The decoder's results follow `target_select`." : "");
}

static bool choose_results(Call *call, const ForwardRequest *request, Forward *forward) {
    const Arch *arch = &forward->model->arch;
    unsigned usual =
        WANTED(WANT_OUTPUT) | (arch_n_stacks(arch) > 1 ? PATTERNS : WANTED(WANT_ATTENTION));
    forward->wanted = call_has(call, "return") ? request->wanted : usual;
    for (Want want = 0; want < N_WANTS; want++) {
        const char *obstacle =
            forward->wanted & WANTED(want) ? forward_why_not(forward->model, want) : NULL;
        if (obstacle)
            return field_refuse(call->run, PATH("return"), "unsupported_result",
                                "asks for `%s`, which this model cannot give: %s. GET /v1/models "
                                "lists what it can.",
                                WANT_NAMES[want], obstacle);
    }
    unsigned wanted = forward->wanted;
    call_warn_if_idle(call, "top_k", wanted & (WANTED(WANT_PREDICTIONS) | WANTED(WANT_LOGIT_LENS)),
                      "`predictions` or `logit_lens` in `return`");
    call_warn_if_idle(call, "logit_ids", wanted & WANTED(WANT_LOGITS), "`logits` in `return`");
    call_warn_if_idle(call, "label_smoothing", wanted & WANTED(WANT_LOSS), "`loss` in `return`");
    call_warn_if_idle(call, "labels",
                      wanted & SCORES || (arch_n_stacks(arch) > 1 && !request->target.tokens.items),
                      "`loss` or `logprobs` in `return`");
    call_warn_if_idle(call, "reduce", wanted & PATTERNS, "`attention` in `return`");
    return true;
}

/* Applies a stack's masks to its batch, which then becomes that side of the pass. */
static bool finish_side(Call *call, const ForwardRequest *request, size_t stack, Batch *batch,
                        Forward *forward) {
    const Arch *arch = &forward->model->arch;
    Side *side = &forward->sides[stack];
    side->mask.causal = arch_is_decoder(arch, stack);
    MaskTarget target = {arch_n_heads(arch, stack), batch->layout.longest, &batch->layout,
                         batch->n_memory};
    if (!masks_resolve(call->run, stack ? "target_masks" : "masks", &request->masks[stack], target,
                       &side->mask, &batch->is_padding))
        return false;
    batch_set_padding(batch, batch->is_padding);
    side->batch = *batch;
    side->select = request->select[stack];
    return selection_check(call->run, stack ? "target_select" : "select", &side->select, arch,
                           stack, &batch->layout);
}

static bool finish_cross(Call *call, const ForwardRequest *request, Forward *forward) {
    const Batch *source = &forward->sides[0].batch;
    MaskTarget target = {arch_n_heads(&forward->model->arch, 1),
                         forward->sides[1].batch.layout.longest, &source->layout};
    bool *is_padding = source->is_padding ? arena_copy(&call->run->kept, source->is_padding,
                                                       source->layout.n_tokens)
                                          : NULL;
    bool ok = masks_resolve(call->run, "cross_masks", &request->cross_masks, target,
                            &forward->cross_mask, &is_padding);
    /* With none of its own, the pass gives it the source's. */
    forward->cross_mask.is_padding = call_has(call, "cross_masks") ? is_padding : NULL;
    return ok;
}

static bool resolve_head(Call *call, const ForwardRequest *request, Forward *forward) {
    Run *run = call->run;
    size_t n_outputs = forward->model->arch.head.n_outputs;
    forward->top_k = size_min((size_t)request->top_k, n_outputs);
    forward->label_smoothing = request->label_smoothing;
    if (forward->wanted & SCORES && !forward->labels)
        return field_refuse(run, PATH("labels"), "missing_field",
                            "is required for `loss` and `logprobs` with this model and input.");
    if (!request->logit_ids.count || !(forward->wanted & WANTED(WANT_LOGITS)))
        return true;
    int32_t *ids = ARENA_NEW(&run->kept, int32_t, request->logit_ids.count);
    for (size_t i = 0; ids && i < request->logit_ids.count; i++)
        ids[i] = (int32_t)request->logit_ids.items[i];
    forward->logit_ids = ids;
    forward->n_logit_ids = request->logit_ids.count;
    Rows row = {ids, &forward->n_logit_ids, 1, true};
    return ids &&
           input_check_below(run, "logit_ids", &row, n_outputs, "this model's head has outputs");
}

static bool resolve_hooks(Call *call, const ForwardRequest *request, Forward *forward) {
    const Arch *arch = &forward->model->arch;
    const Layout *layouts[] = {&forward->sides[0].batch.layout, &forward->sides[1].batch.layout};
    const Indices layers[] = {request->select[0].layers, request->select[1].layers};
    forward->reduce = selection_reduction(&request->reduce);
    if (request->reduce.words && request->reduce.groups)
        return field_refuse(call->run, PATH_KEY(PATH("reduce"), "groups"), "conflicting_fields",
                            "merges tokens, as `reduce.words` does. Give only one.");
    if (request->reduce.words && !request->input.text.text.items)
        return field_refuse(call->run, PATH_KEY(PATH("reduce"), "words"), "conflicting_fields",
                            "needs `text`: ids alone do not say where words begin.");
    const Batch *first = &forward->sides[0].batch;
    if (forward->reduce.merges_tokens &&
        !groups_check_memory(call->run, request->reduce.words ? "words" : "groups", first))
        return false;
    if (forward->wanted & WANTED(WANT_MEMORY) && !xl_memory_check_padding(call->run, first))
        return false;
    return activations_find(call, arch, request->activations, layers, &forward->activations,
                            &forward->n_activations) &&
           edits_resolve(call, arch, request->edits, layouts, first->n_memory, &forward->edits);
}

static void merge_tokens(Call *call, const ReduceRequest *request, Forward *forward, size_t stack,
                         const Tokenized *text) {
    Document *document = call->document;
    Side *side = &forward->sides[stack];
    const Layout *layout = &side->batch.layout;
    if (request->words) {
        document_put(document, stack ? "target_words" : "words",
                     groups_of_words(call, model_tokenizer_of(forward->model, stack), text, stack,
                                     layout, side->batch.ids, &side->groups));
    } else if (stack && !groups_apply_to_target(request->groups, text)) {
        groups_of_tokens(call->run, layout, &side->groups);
    } else if (groups_resolve(call, request->groups, text, stack, &side->batch, &side->groups)) {
        json_t *rows = document_put(document, stack ? "target_groups" : "groups", json_array());
        for (size_t b = 0; b < layout->n_sequences; b++)
            document_append(document, rows, groups_describe(document, &side->groups.rows[b]));
    }
    if (run_ok(call->run))
        selection_check_positions(call->run,
                                  PATH_KEY(PATH(stack ? "target_select" : "select"), "positions"),
                                  side->select.positions, &side->groups.layout, (Indices){0},
                                  request->words ? "words" : "groups");
}

static void describe_side(Call *call, const ForwardRequest *request, Forward *forward, size_t stack,
                          const Input *input) {
    Side *side = &forward->sides[stack];
    input_describe(call, forward->model, stack, input);
    document_put(call->document, stack ? "target_causal" : "causal",
                 json_boolean(side->mask.causal));
    if (forward->wanted & PATTERNS || forward->n_activations)
        xl_memory_put_key_positions(call->document, &forward->model->arch, &side->batch);
    if (forward->reduce.merges_tokens && run_ok(call->run))
        merge_tokens(call, &request->reduce, forward, stack, &input->tokenized);
}

static void add_step(Document *document, json_t *trace, const char *name, Shape shape) {
    document_append(
        document, trace,
        json_pack("{s:s,s:o}", "name", name, "shape", document_shape(document, &shape)));
}

static void put_trace(Document *document, const Forward *forward) {
    const Arch *arch = &forward->model->arch;
    json_t *trace = document_put(document, "trace", json_array());
    Site site = {0};
    Shape shape = {0};
    do {
        if (site_is_detail(site))
            continue;
        shape = forward_site_shape(forward, site);
        add_step(document, trace, site_name(site, false).text, shape);
        if (site.point == POINT_RESID_POST && site.layer + 1 == arch->n_layers[site.stack])
            add_step(document, trace,
                     site.stack == arch_last_stack(arch) ? "output" : "encoder_output",
                     SHAPE(shape.dims[0], shape.dims[1], arch_d_output(arch)));
    } while (run_continue(document->run) && site_next(arch, &site));
    size_t n = arch->head.n_outputs;
    if (arch->head.kind != HEAD_NONE)
        add_step(document, trace, "logits",
                 arch->head.kind == HEAD_SEQUENCE ? SHAPE(shape.dims[0], n)
                                                  : SHAPE(shape.dims[0], shape.dims[1], n));
}

/* Of an edit with a `*`, the first site counts. */
static void warn_of_late_edits(Document *document, Edits edits, Site last_read) {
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

static void report(Call *call, const Forward *forward, const ForwardOutput *output) {
    const Result *loss = results_find(&output->results, WANT_NAMES[WANT_LOSS]);
    if (output->has_blind_query)
        document_warn(call->document, "%s", MASKS_BLIND_WARNING);
    if (loss && *(const float *)loss->data == -INFINITY)
        document_warn(call->document, "Every label is left out, so `loss` is null.");
    warn_of_late_edits(call->document, forward->edits, output->last_read);
    document_put_results(call->document, &output->results);
    if (output->memory)
        xl_memory_put(call->document, output->memory);
    if (output->attributed)
        attribute_report(call, forward, output->attributed);
}

/* This route shows what a text does as it stands, so `pooled` can differ from its embedding. */
static void warn_of_prompt(Call *call, const Pooling *pooling, const Texts *texts) {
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

static void handle(Call *call, void *fields) {
    ForwardRequest *request = fields;
    call->document->format = request->format;
    const Model *model =
        format_check(call->run, &request->format) ? model_choose(call, &request->model) : NULL;
    if (!model || !xl_memory_check(call, &model->arch, &request->memory))
        return;
    bool has_target = arch_n_stacks(&model->arch) > 1;
    Forward forward = {model, .max_values = call->service->limits.max_values};
    Input source;
    Target target;
    if (!check_stacks(call, &model->arch) || !choose_results(call, request, &forward) ||
        !input_resolve(call, model, &request->input, &source) ||
        !xl_memory_resolve(call, &model->arch, &request->memory, &source.batch) ||
        !finish_side(call, request, 0, &source.batch, &forward) ||
        !target_resolve(call, model, &request->target, &request->input.text, &source.batch,
                        &target))
        return;
    forward.labels = target.labels;
    if (has_target && (!finish_side(call, request, 1, &target.input.batch, &forward) ||
                       !finish_cross(call, request, &forward)))
        return;
    if (!resolve_head(call, request, &forward) || !resolve_hooks(call, request, &forward) ||
        !attribute_resolve(call, &request->attribute, &forward))
        return;
    for (size_t stack = 0; stack < arch_n_stacks(&model->arch); stack++)
        warn_of_idle_selection(call, request, &forward, stack);
    if (forward.wanted & WANTED(WANT_POOLED))
        warn_of_prompt(call, &model->pooling, &request->input.text.text);
    describe_side(call, request, &forward, 0, &source);
    if (has_target)
        describe_side(call, request, &forward, 1, &target.input);
    if (forward.wanted & WANTED(WANT_TRACE))
        put_trace(call->document, &forward);

    ForwardOutput output;
    if (run_ok(call->run) && forward_plan(call->run, &forward, &output) &&
        model_choice_build(
            call, &request->model, model,
            size_add(output.least_memory, document_memory(call->document, &output.results))) &&
        forward_compute(call->run, &forward, &output))
        report(call, &forward, &output);
}

static const ReplyField STEP[] = {
    {"name", SCHEMA_TYPE("string"), "That of an activation or a result.", .is_required = true},
    {"shape", SCHEMA_INTEGERS, "Its shape for this request.", .is_required = true},
    {0},
};

static const ReplyField HEAD_STATS[] = {
    {"entropy", SCHEMA_TENSOR, "Of a query's weights, in nats."},
    {"distance", SCHEMA_TENSOR, "The weighted distance from a query to its keys."},
    {"first_token", SCHEMA_TENSOR, "The weight on the first token."},
    {"previous_token", SCHEMA_TENSOR, "The weight on the token before the query."},
    {"duplicate_token", SCHEMA_TENSOR, "The weight on earlier copies of the query's token."},
    {"induction", SCHEMA_TENSOR, "The weight on the positions just after those."},
    {0},
};

static const ReplyField REPLY[] = {
    {"model", SCHEMA_TYPE("string"), "The loaded model that answered."},
    REPLY_PRECISION,
    {"config", SCHEMA_TYPE("object"), "The request's `config`, with every default filled in."},
    {"tokens", SCHEMA_LIST(SCHEMA_INTEGERS), "The ids that the first stack read."},
    {"pieces", SCHEMA_LIST(SCHEMA_STRINGS), "Readable text for each token."},
    {"offsets", SCHEMA_ROWS(SCHEMA_INTEGERS), "Each token's start and end in its text."},
    {"lengths", SCHEMA_INTEGERS, "Each row's length. Tensors are zero past it."},
    {"truncated", SCHEMA_INTEGERS, "With `truncate`, the tokens that each row lost."},
    {"causal", SCHEMA_TYPE("boolean"), "Whether the first stack was causal."},
    {"words", SCHEMA_LIST(SCHEMA_STRINGS), "With `reduce.words`, the text of each word."},
    {"groups", SCHEMA_LIST(SCHEMA_OBJECTS),
     "With `reduce.groups`, each one's `text` and `offsets`, which are null for the tokens in no "
     "other."},
    {"target_tokens", SCHEMA_LIST(SCHEMA_INTEGERS),
     "The ids that an encoder-decoder's decoder read."},
    {"target_pieces", SCHEMA_LIST(SCHEMA_STRINGS), "As `pieces`, for those."},
    {"target_offsets", SCHEMA_ROWS(SCHEMA_INTEGERS), "As `offsets`."},
    {"target_lengths", SCHEMA_INTEGERS, "As `lengths`."},
    {"target_truncated", SCHEMA_INTEGERS, "As `truncated`."},
    {"target_causal", SCHEMA_TYPE("boolean"), "As `causal`."},
    {"target_words", SCHEMA_LIST(SCHEMA_STRINGS), "As `words`."},
    {"target_groups", SCHEMA_LIST(SCHEMA_OBJECTS),
     "As `groups`, for the words or sentences of `target_text`."},
    {.fields = XL_MEMORY_LENGTHS_REPLY},
    {"key_positions", SCHEMA_ROWS(SCHEMA_NULLABLE("integer")),
     "With `xl` positions, the position of each key of `attention`: M in memory, then the T "
     "tokens. Null for padding."},
    {"output", SCHEMA_TENSOR, "(B,T,D): the last stack's result, after any final norm."},
    {"attention", SCHEMA_TENSOR, "(L,B,H,T,T): self-attention of the stack that reads the input."},
    {"attention_keys", SCHEMA_TENSOR, "With `reduce.top_k`, the position of each weight."},
    {"decoder_attention", SCHEMA_TENSOR, "(L,B,H,T,T), of the second stack."},
    {"decoder_attention_keys", SCHEMA_TENSOR, "As `attention_keys`."},
    {"cross_attention", SCHEMA_TENSOR, "(L,B,H,T,S): from the second stack to the first."},
    {"cross_attention_keys", SCHEMA_TENSOR, "As `attention_keys`."},
    {"encoder_output", SCHEMA_TENSOR, "(B,S,D): the first stack's result, which the second reads."},
    {"hidden_states", SCHEMA_TENSOR,
     "(L+1,B,T,D): the first stack's input and each layer's output, before any final norm."},
    {"decoder_hidden_states", SCHEMA_TENSOR, "The same of the second stack."},
    {"logits", SCHEMA_TENSOR, "(B,T,V); for a classifier (B,C) or (B,T,C)."},
    {"predictions", SCHEMA_REF("Predictions"),
     "As `logits`, with the best `top_k` on the last axis."},
    {"loss", SCHEMA_NULLABLE("number"), "Mean cross-entropy of the labels."},
    {"logprobs", SCHEMA_TENSOR, "(B,T): each label's log-probability; null where it is left out."},
    {"pooled", SCHEMA_TENSOR,
     "(B,D): a sentence-transformers pipeline's result, else the mean over real tokens."},
    {"trace", SCHEMA_OBJECTS, "Each step of the pass, in order.", STEP},
    {"head_stats", SCHEMA_TYPE("object"),
     "Each (L,B,H), of `attention`: the mean over the real queries that have such a key, or null "
     "if none has.",
     HEAD_STATS},
    {"rollout", SCHEMA_TENSOR,
     "(B,T,T): the product over layers of (mean over heads + identity) / 2."},
    {"logit_lens", SCHEMA_REF("Predictions"),
     "(L,B,T,top_k): `predictions` read from each layer of the last stack."},
    {"attribution", SCHEMA_TENSOR, "(B,T): each input token's share of the logit in `attributed`."},
    {"attributed", SCHEMA_OBJECTS, "For each row, the logit that `attribution` explains.",
     ATTRIBUTED_REPLY},
    {"memory", SCHEMA_TYPE("object"),
     "What the next request sends as its `memory`, to go on from here.", XL_MEMORY_REPLY},
    {"activations", SCHEMA_MAP(SCHEMA_TENSOR), "Those that were asked for, each by its full name."},
    {0},
};

const Endpoint ENDPOINT_FORWARD = {
    .path = "/v1/forward",
    .operation = "forward",
    .summary = "Run a model",
    .description = "One pass over tokens, text or embeddings, returning outputs, attention weights "
                   "and whatever "
                   "else is asked for.",
    .fields = FIELDS,
    .request_size = sizeof(ForwardRequest),
    .example = "{\"tokens\":[[1,2,3,4]],\"masks\":{\"causal\":true}}",
    .reply = REPLY,
    .handle = handle,
};
