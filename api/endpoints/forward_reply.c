#include "api/endpoints/forward_reply.h"

#include "api/request/attribute.h"
#include "api/request/circuits.h"
#include "api/request/forward_reduce.h"
#include "api/request/masks.h"
#include "api/request/spans.h"
#include "api/request/xl_memory.h"

static void describe_side(Call *call, const Forward *forward, size_t stack, const Input *input) {
    const Side *side = &forward->sides[stack];
    input_describe(call, forward->model, stack, input);
    if (input->tokenized.encodings)
        document_put(call->document, stack ? "target_word_ids" : "word_ids",
                     texts_word_ids(call, &input->tokenized, stack));
    document_put(call->document, stack ? "target_causal" : "causal",
                 json_boolean(side->mask.causal));
    if (forward->wanted & WANTED_PATTERNS || forward->n_activations || forward->n_gradients)
        xl_memory_put_key_positions(call->document, &forward->model->arch, &side->batch);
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

void forward_describe(Call *call, const Input *const inputs[2], const Forward *forward) {
    for (size_t stack = 0; stack < arch_n_stacks(&forward->model->arch); stack++)
        describe_side(call, forward, stack, inputs[stack]);
    if (forward->wanted & WANTED(WANT_TRACE))
        put_trace(call->document, forward);
}

void forward_report(Call *call, const Forward *forward, const ForwardOutput *output) {
    const Result *loss = results_find(&output->results, WANT_NAMES[WANT_LOSS]);
    if (output->has_blind_query)
        document_warn(call->document, "%s", MASKS_BLIND_WARNING);
    if (loss && *(const float *)loss->data == -INFINITY)
        document_warn(call->document, "Every label is left out, so `loss` is null.");
    if (!(forward->wanted & WANTED_SPANS)) /* which come after every edit */
        forward_warn_of_late_edits(call->document, forward->edits, output->last_read);
    document_put_results(call->document, &output->results);
    if (output->memory)
        xl_memory_put(call->document, output->memory);
    if (output->aims)
        attribute_report(call, forward, output);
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

const ReplyField FORWARD_REPLY[] = {
    {"model", SCHEMA_TYPE("string"), "The loaded model that answered."},
    REPLY_PRECISION,
    {"config", SCHEMA_TYPE("object"), "The request's `config`, with every default filled in."},
    REPLY_PROMPT,
    {"tokens", SCHEMA_LIST(SCHEMA_INTEGERS), "The ids that the first stack read."},
    {"pieces", SCHEMA_LIST(SCHEMA_STRINGS), "Readable text for each token."},
    {"offsets", SCHEMA_ROWS(SCHEMA_INTEGERS), "Each token's start and end in its text."},
    {"word_ids", SCHEMA_ROWS(SCHEMA_NULLABLE("integer")),
     "Each token's word in its own text; null for an added one."},
    {"lengths", SCHEMA_INTEGERS, "Each row's length. Tensors are zero past it."},
    {"truncated", SCHEMA_INTEGERS, "With `truncate`, the tokens that each row lost."},
    {"causal", SCHEMA_TYPE("boolean"), "Whether the first stack was causal."},
    {"positions", SCHEMA_LIST(SCHEMA_INTEGERS),
     "Each row's chosen tokens, counted from its start, if `select.positions` differs by row and "
     "attention's rows are the tokens read."},
    {"target_tokens", SCHEMA_LIST(SCHEMA_INTEGERS),
     "The ids that an encoder-decoder's decoder read."},
    {"target_pieces", SCHEMA_LIST(SCHEMA_STRINGS), "As `pieces`, for those."},
    {"target_offsets", SCHEMA_ROWS(SCHEMA_INTEGERS), "As `offsets`."},
    {"target_word_ids", SCHEMA_ROWS(SCHEMA_NULLABLE("integer")), "As `word_ids`."},
    {"target_lengths", SCHEMA_INTEGERS, "As `lengths`."},
    {"target_truncated", SCHEMA_INTEGERS, "As `truncated`."},
    {"target_causal", SCHEMA_TYPE("boolean"), "As `causal`."},
    {"target_positions", SCHEMA_LIST(SCHEMA_INTEGERS), "As `positions`."},
    {.fields = REDUCE_REPLY},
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
    {.fields = SPANS_REPLY},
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
    {"lens_logits", SCHEMA_TENSOR, "(L,B,T,ids): with `logit_ids`, each layer's logit for them."},
    {"lens_ranks", SCHEMA_TENSOR,
     "(L,B,T,ids): how many ids have a higher one. The best is 0, and -1 stands past a row's end."},
    {"attribution", SCHEMA_TENSOR, "(B,T): each input token's share of the score."},
    {"attributed", SCHEMA_OBJECTS, "For each row, what its score is.", ATTRIBUTED_REPLY},
    {"score", SCHEMA_TENSOR, "(B): the number that `attribute` names, without any swept edit."},
    {"contributions", SCHEMA_TYPE("object"),
     "What each part of the last stack wrote towards the score. They add up to it.",
     CONTRIBUTIONS_REPLY},
    {"key_contributions", SCHEMA_TENSOR, "(L,B,H,S): each head's, by the token that it read."},
    {"cross_key_contributions", SCHEMA_TENSOR, "The same of cross-attention, by source token."},
    {"neuron_contributions", SCHEMA_TENSOR,
     "(L,B,F): each feed-forward's, less its bias, by neuron."},
    {"sweep", SCHEMA_TENSOR,
     "(L,R,H,T): the score of each of the sweep's rows, after its edit at each place."},
    {"gradients", SCHEMA_MAP(SCHEMA_TENSOR),
     "The derivative of each row's score by each activation that was named, in its shape."},
    {"memory", SCHEMA_TYPE("object"),
     "What the next request sends as its `memory`, to go on from here.", XL_MEMORY_REPLY},
    {"activations", SCHEMA_MAP(SCHEMA_TENSOR), "Those that were asked for, each by its full name."},
    {"max_positions", SCHEMA_MAP(SCHEMA_TENSOR),
     "With `reduce.positions` \"max\", the position of each value of the activations and hidden "
     "states, by their names; -1 for a row with no chosen real token."},
    {0},
};
