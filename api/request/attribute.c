#include "api/request/attribute.h"

#include "core/io/json_value.h"
#include "core/tasks/circuits/circuits.h"

#define IN(member) offsetof(AttributeRequest, member)

enum { USUAL_STEPS = 512, MOST_STEPS = 16384 };

/* In AttributionMethod's order. */
static const char *const METHOD_NAMES[] = {"gradient_x_input", "integrated_gradients", NULL};

const Field ATTRIBUTE_FIELDS[] = {
    {NULL, FIELD_GROUP, IN(aim), .fields = AIM_FIELDS},
    {"method", FIELD_CHOICE, IN(method),
     "For `attribution`: each token's vector times the score's gradient, either at the input or "
     "averaged along the "
     "path from zero vectors.",
     .choices = METHOD_NAMES},
    {"baseline_id", FIELD_INTEGER, IN(baseline_id),
     "Integrated gradients then start from this token's vector at every position. T5 and Llama "
     "need it: their logits jump near zero vectors.",
     .initial = FIELD_UNSET, .max = FIELD_LARGE},
    {"tolerance", FIELD_NUMBER, IN(tolerance),
     "Integrated gradients sum to the change in the score within this share of it (of 0.1, if it "
     "is less), or the reply warns.",
     .initial = 0.01, .min = 1e-5, .max = 1},
    {"steps", FIELD_INTEGER, IN(steps),
     "The most points of the path that integrated gradients may compute for a row.",
     .initial = USUAL_STEPS, .min = PATH_LEAST_STEPS, .max = MOST_STEPS},
    {0},
};

static bool is_given(const Call *call, const char *key) {
    return json_value_member(json_object_get(call->body, "attribute"), key) != NULL;
}

static bool resolve_attribution(Call *call, const AttributeRequest *request, Forward *forward) {
    static const char *const of_integral[] = {"baseline_id", "steps", "tolerance"};
    Run *run = call->run;
    bool is_wanted = forward->wanted & WANTED(WANT_ATTRIBUTION);
    bool is_integrated = is_wanted && request->method == METHOD_INTEGRATED_GRADIENTS;
    if (!is_wanted && is_given(call, "method"))
        document_warn(call->document,
                      "`attribute.method` has no effect without `attribution` in `return`.");
    for (size_t i = 0; !is_integrated && i < COUNT_OF(of_integral); i++)
        if (is_given(call, of_integral[i]))
            document_warn(
                call->document, "`attribute.%s` has no effect without %s.", of_integral[i],
                is_wanted ? "\"method\": \"integrated_gradients\"" : "`attribution` in `return`");
    if (!is_wanted)
        return true;
    size_t n_ids = forward->model->arch.vocab_size;
    if (request->baseline_id >= (int64_t)n_ids)
        return field_refuse(run, PATH_KEY(PATH("attribute"), "baseline_id"), "out_of_range",
                            "is %lld, but this model's vocabulary has ids from 0 to %zu.",
                            (long long)request->baseline_id, n_ids - 1);
    Attribution wish = {
        .method = (AttributionMethod)request->method,
        .baseline = is_integrated ? (int32_t)request->baseline_id : NO_ID,
        .max_steps = (size_t)request->steps,
        .tolerance = request->tolerance,
    };
    forward->attribution = arena_copy(&run->kept, &wish, sizeof wish);
    return run_ok(run);
}

/* The first field or result that asks about the score, or NULL. */
static const char *asker_of_score(const Call *call, const Forward *forward) {
    for (Want want = 0; want < N_WANTS; want++)
        if (forward->wanted & WANTED_OF_SCORE & WANTED(want))
            return WANT_NAMES[want];
    return call_has(call, "sweep") ? "sweep" : forward->n_gradients ? "gradients" : NULL;
}

bool attribute_resolve(Call *call, const AttributeRequest *request, Forward *forward) {
    const char *asker = asker_of_score(call, forward);
    call_warn_if_idle(call, "attribute", asker,
                      "`attribution` in `return`, or `score` or `contributions` there, or "
                      "`gradients` or `sweep`");
    if (!asker)
        return aim_check_types(call->run, &request->aim);
    return resolve_attribution(call, request, forward) &&
           aim_resolve(call, &request->aim, asker, forward);
}

/* As a result, so that it is rounded and checked like every other float. */
static void set_float(Document *document, json_t *object, const char *key, const float *value) {
    Result result = {.name = key, .data = (void *)value};
    const Result *kept = arena_copy(&document->run->kept, &result, sizeof result);
    if (kept)
        document_set(document, object, key, document_tensor(document, key, kept));
}

static json_t *label_of(Document *document, const Arch *arch, int32_t id) {
    if (arch->head.kind == HEAD_SPAN)
        return json_string(id ? "end" : "start");
    return document_text(document_label(document, &document->run->kept, id));
}

static void describe_row(Document *document, const Forward *forward, const ForwardOutput *output,
                         size_t b, json_t *entry) {
    const Arch *arch = &forward->model->arch;
    const Aim *aim = &output->aims[b];
    if (forward->attribution)
        document_set(document, entry, "method",
                     json_string(METHOD_NAMES[forward->attribution->method]));
    if (arch->head.kind != HEAD_SEQUENCE)
        document_set(document, entry, "position", json_integer((json_int_t)aim->position));
    document_set(document, entry, "id", json_integer(aim->id));
    document_set(document, entry, "label", label_of(document, arch, aim->id));
    if (aim->versus != NO_ID) {
        document_set(document, entry, "versus", json_integer(aim->versus));
        document_set(document, entry, "versus_label", label_of(document, arch, aim->versus));
    }
    if (forward->scoring->is_logprob)
        document_set(document, entry, "of", json_string("logprob"));
    const PathOutcome *outcome = output->outcomes ? &output->outcomes[b] : NULL;
    set_float(document, entry, "logit", outcome ? &outcome->logit : &output->scores[b]);
    if (!outcome)
        return;
    set_float(document, entry, "baseline_logit", &outcome->baseline_logit);
    set_float(document, entry, "gap", &outcome->gap);
    document_set(document, entry, "steps", json_integer((json_int_t)outcome->n_steps));
    document_set(document, entry, "settled", json_boolean(outcome->end == PATH_SETTLED));
}

static const char *advice_for(const Forward *forward, PathEnd end) {
    if (arch_has_attention(&forward->model->arch, ATTENTION_LSH))
        return "The logit jumps as tokens move between LSH buckets, and no gradient sees a jump. "
               "Use `gradient_x_input`.";
    if (end == PATH_OUT_OF_STEPS)
        return "Raise `attribute.steps`, or try another `attribute.baseline_id`.";
    return forward->attribution->baseline == NO_ID
               ? "The logit jumps on the path from zero vectors, so more steps would not help. "
                 "Start from a token, such as the padding, with `attribute.baseline_id`."
               : "The logit jumps on the path, so more steps would not help. Use "
                 "`gradient_x_input`.";
}

static void warn_of_row(Document *document, const Forward *forward, const PathOutcome *outcome,
                        size_t row) {
    double change = (double)outcome->logit - outcome->baseline_logit;
    document_warn(document,
                  "Integrated gradients did not settle within %g%% in row %zu: after %zu steps "
                  "they sum to %.4g, and the logit changed by %.4g. %s",
                  100 * forward->attribution->tolerance, row, outcome->n_steps,
                  change + outcome->gap, change, advice_for(forward, outcome->end));
}

void attribute_report(Call *call, const Forward *forward, const ForwardOutput *output) {
    Document *document = call->document;
    json_t *list = document_put(document, "attributed", json_array());
    for (size_t b = 0; b < forward->sides[0].batch.layout.n_sequences && run_ok(call->run); b++) {
        describe_row(document, forward, output, b, document_append(document, list, json_object()));
        if (output->outcomes && output->outcomes[b].end != PATH_SETTLED)
            warn_of_row(document, forward, &output->outcomes[b], b);
    }
}

const ReplyField ATTRIBUTED_REPLY[] = {
    {"method", SCHEMA_TYPE("string"), "With `attribution`, the one that was used."},
    {"position", SCHEMA_TYPE("integer"), "Whose logit it is. A classifier of rows has none."},
    {"id", SCHEMA_TYPE("integer"), "The token or class.", .is_required = true},
    {"label", SCHEMA_TYPE("string"), "Its text or name.", .is_required = true},
    {"versus", SCHEMA_TYPE("integer"), "The token or class whose logit is subtracted, if any."},
    {"versus_label", SCHEMA_TYPE("string"), "Its text or name."},
    {"of", "{\"const\":\"logprob\"}", "Only if the score is of log-probabilities."},
    {"logit", SCHEMA_TYPE("number"),
     "The score: that logit, unless `versus` or `of` says otherwise.", .is_required = true},
    {"baseline_logit", SCHEMA_TYPE("number"),
     "With integrated gradients, the score where their path starts."},
    {"gap", SCHEMA_TYPE("number"), "By how much their sum exceeds the change in the logit."},
    {"steps", SCHEMA_TYPE("integer"), "The points of the path that they computed."},
    {"settled", SCHEMA_TYPE("boolean"), "Whether they came within `attribute.tolerance`."},
    {0},
};
