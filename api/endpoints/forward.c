/*
 * POST /v1/forward: one pass, and whatever was asked of it.
 *
 * `handle` resolves the request into a Forward, plans the results' shapes, and only then builds a
 * `config`'s weights and computes. So a request that is wrong or too large costs almost nothing.
 */
#include "api/endpoints/endpoint.h"
#include "api/endpoints/forward_reply.h"
#include "api/request/activations.h"
#include "api/request/attribute.h"
#include "api/request/circuits.h"
#include "api/request/forward_reduce.h"
#include "api/request/forward_select.h"
#include "api/request/masks.h"
#include "api/request/model_choice.h"
#include "api/request/spans.h"
#include "api/request/target.h"
#include "api/request/xl_memory.h"
#include "core/tasks/spans/spans.h"

typedef struct {
    ModelChoice model;
    InputRequest input;
    XlMemoryRequest memory;
    TargetRequest target;
    MaskRequest masks[2], cross_masks;
    unsigned wanted;
    SpansRequest spans;
    SelectRequest select[2];
    ForwardReduceRequest reduce;
    Texts activations, gradients;
    List edits;
    SweepRequest sweep;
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
    {"surprisal", FIELD_MISTAKE, 0,
     "Ask for `word_logprobs`: a word's surprisal is minus its own."},
    {"pooler_output", FIELD_MISTAKE, 0,
     "BERT's pooler is not offered. `pooled` is a row's vector."},
    {"activations", FIELD_MISTAKE, 0, "Name them in the field `activations`, beside `return`."},
    {"gradients", FIELD_MISTAKE, 0, "Name activations in the field `gradients`, beside `return`."},
    {"sweep", FIELD_MISTAKE, 0, "Describe its edit in the field `sweep`, beside `return`."},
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
    {NULL, FIELD_GROUP, IN(spans), .fields = SPANS_FIELDS},
    {"select", FIELD_OBJECT, IN(select[0]),
     "Keeps some layers, heads, positions or features of the first stack's results, and every "
     "axis.",
     .fields = FORWARD_SELECT_FIELDS},
    {"reduce", FIELD_OBJECT, IN(reduce),
     "Shrinks attention: heads first, then layers, words or groups, and top_k. `positions` shrinks "
     "activations.",
     .fields = FORWARD_REDUCE_FIELDS},
    {"activations", FIELD_TEXTS, IN(activations),
     "Values inside the pass to return, by name; `*` stands for one part."},
    {"gradients", FIELD_TEXTS, IN(gradients),
     "Activations, named likewise, by which to differentiate each row's score."},
    FIELD_EDITS(IN(edits)),
    {"sweep", FIELD_OBJECT, IN(sweep),
     "One edit, to try at every place in turn. The reply has the score after each.",
     .fields = SWEEP_FIELDS},
    {"attribute", FIELD_OBJECT, IN(attribute),
     "The score that `attribution`, `contributions`, `gradients` and `sweep` are about.",
     .fields = ATTRIBUTE_FIELDS},
    {"top_k", FIELD_INTEGER, IN(top_k),
     "How many `predictions` to give at each place, or `answers` in each row; all if there are "
     "fewer.",
     .initial = 5, .min = 1, .max = FIELD_LARGE},
    {"logit_ids", FIELD_INTEGERS, IN(logit_ids),
     "Keeps only these ids, in this order, on the last axis of `logits`. With `logit_lens`, adds "
     "`lens_logits` and `lens_ranks` for them.",
     .max = FIELD_LARGE},
    {NULL, FIELD_GROUP, IN(target), .fields = TARGET_FIELDS},
    {"label_smoothing", FIELD_NUMBER, IN(label_smoothing), "For `loss`, as in PyTorch.",
     .initial = 0, .max = 1},
    {"target_masks", FIELD_OBJECT, IN(masks[1]), "For an encoder-decoder's decoder self-attention.",
     .fields = MASK_FIELDS},
    {"cross_masks", FIELD_OBJECT, IN(cross_masks),
     "For cross-attention, from which the source's padding is hidden anyway.",
     .fields = MASK_FIELDS},
    {"target_select", FIELD_OBJECT, IN(select[1]),
     "As `select`, for an encoder-decoder's decoder and cross-attention.",
     .fields = FORWARD_SELECT_FIELDS},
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

static const unsigned OF_LABELS = WANTED(WANT_LOSS) | WANTED(WANT_LOGPROBS);
static const unsigned OF_TOP_K =
    WANTED(WANT_PREDICTIONS) | WANTED(WANT_LOGIT_LENS) | WANTED(WANT_ANSWERS);
static const unsigned OF_LOGIT_IDS = WANTED(WANT_LOGITS) | WANTED(WANT_LOGIT_LENS);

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

static bool choose_results(Call *call, const ForwardRequest *request, Forward *forward) {
    const Arch *arch = &forward->model->arch;
    unsigned usual =
        WANTED(WANT_OUTPUT) | (arch_n_stacks(arch) > 1 ? WANTED_PATTERNS : WANTED(WANT_ATTENTION));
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
    call_warn_if_idle(call, "top_k", wanted & OF_TOP_K,
                      arch->head.kind == HEAD_SPAN ? "`answers` in `return`"
                                                   : "`predictions` or `logit_lens` in `return`");
    call_warn_if_idle(call, "logit_ids", wanted & OF_LOGIT_IDS,
                      "`logits` or `logit_lens` in `return`");
    call_warn_if_idle(call, "label_smoothing", wanted & WANTED(WANT_LOSS), "`loss` in `return`");
    call_warn_if_idle(call, "labels",
                      wanted & OF_LABELS ||
                          (arch_n_stacks(arch) > 1 &&
                           (!request->target.tokens.items || request->reduce.rows == ROWS_WRITTEN)),
                      "`loss` or `logprobs` in `return`");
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
    return select_resolve(call, &request->select[stack], stack, forward);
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
    forward->top_k = size_min((size_t)request->top_k,
                              forward->wanted & WANTED(WANT_ANSWERS) ? SIZE_MAX : n_outputs);
    forward->label_smoothing = request->label_smoothing;
    if (forward->wanted & OF_LABELS && !forward->labels)
        return field_refuse(run, PATH("labels"), "missing_field",
                            "is required for `loss` and `logprobs` with this model and input.%s",
                            spans_mask_id(forward->model) == NO_ID
                                ? ""
                                : " To score a text, ask for `word_logprobs`.");
    if (forward->wanted & OF_LABELS)
        forward_warn_of_seen_labels(call->document, forward);
    if (!request->logit_ids.count || !(forward->wanted & OF_LOGIT_IDS))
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
    const Indices layers[] = {forward->sides[0].select.layers, forward->sides[1].select.layers};
    const Batch *first = &forward->sides[0].batch;
    if (forward->wanted & WANTED(WANT_MEMORY) && !xl_memory_check_padding(call->run, first))
        return false;
    return activations_find(call, "activations", arch, request->activations, layers,
                            &forward->activations, &forward->n_activations) &&
           edits_resolve(call, arch, request->edits, layouts, first->n_memory, &forward->edits);
}

static bool resolve_score(Call *call, const ForwardRequest *request, Forward *forward) {
    return circuits_resolve_gradients(call, request->gradients, forward) &&
           circuits_resolve_sweep(call, &request->sweep, forward) &&
           attribute_resolve(call, &request->attribute, forward) &&
           circuits_check_contributions(call, forward);
}

static bool has_star(Texts names) {
    for (size_t i = 0; i < names.count; i++)
        if (strchr(names.items[i].data, '*'))
            return true;
    return false;
}

static void warn_of_idle_fields(Call *call, const ForwardRequest *request, const Forward *forward) {
    LayerChoices stars = {has_star(request->activations), has_star(request->gradients),
                          forward->sweep && strchr(request->sweep.edit.at, '*')};
    forward_warn_of_selection(call, forward, stars);
    if (forward->wanted & WANTED(WANT_POOLED))
        forward_warn_of_prompt(call, &forward->model->pooling, &request->input.text.text);
}

static bool resolve_sides(Call *call, const ForwardRequest *request, Input *source, Target *target,
                          Forward *forward) {
    const Model *model = forward->model;
    if (!input_resolve(call, model, &request->input, source) ||
        !xl_memory_resolve(call, &model->arch, &request->memory, &source->batch) ||
        !finish_side(call, request, 0, &source->batch, forward) ||
        !target_resolve(call, model, &request->target, &request->input.text, &source->batch,
                        target))
        return false;
    forward->labels = target->labels;
    return arch_n_stacks(&model->arch) == 1 ||
           (finish_side(call, request, 1, &target->input.batch, forward) &&
            finish_cross(call, request, forward));
}

/* Spans come from passes of their own, so a request for them alone needs no other. */
static bool wants_only_spans(const Forward *forward) {
    return forward->wanted & WANTED_SPANS && !(forward->wanted & ~WANTED_SPANS) &&
           !forward->n_activations && !forward->scoring;
}

static bool compute(Call *call, const ForwardRequest *request, const Forward *forward,
                    ForwardOutput *output) {
    return run_ok(call->run) && forward_plan(call->run, forward, output) &&
           model_choice_build(
               call, &request->model, forward->model,
               size_add(output->least_memory, document_memory(call->document, &output->results))) &&
           forward_compute(call->run, forward, output);
}

static void handle(Call *call, void *fields) {
    Run *run = call->run;
    ForwardRequest *request = fields;
    call->document->format = request->format;
    const Model *model =
        format_check(run, &request->format) ? model_choose(call, &request->model) : NULL;
    if (!model || !xl_memory_check(call, &model->arch, &request->memory))
        return;
    Forward forward = {model, .max_values = call->service->limits.max_values};
    Input source;
    Target target;
    if (!check_stacks(call, &model->arch) || !choose_results(call, request, &forward) ||
        !spans_check(call, &request->spans, &forward, &request->input.text) ||
        !resolve_sides(call, request, &source, &target, &forward) ||
        !resolve_head(call, request, &forward) || !resolve_hooks(call, request, &forward) ||
        !resolve_score(call, request, &forward) || !select_check_features(run, &forward) ||
        !spans_check_edits(run, &request->spans, &forward))
        return;
    const Input *inputs[] = {&source, &target.input};
    forward_describe(call, inputs, &forward);
    if (!reduce_resolve(call, &request->reduce, inputs, &forward))
        return;
    select_describe(call->document, &forward);
    warn_of_idle_fields(call, request, &forward);

    ForwardOutput output = {0};
    if (!wants_only_spans(&forward) && !compute(call, request, &forward, &output))
        return;
    const Tokenized *text = &inputs[arch_last_stack(&model->arch)]->tokenized;
    output.has_blind_query |= spans_answer(call, &request->spans, &forward, text);
    if (run_ok(run))
        forward_report(call, &forward, &output);
}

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
    .reply = FORWARD_REPLY,
    .handle = handle,
};
