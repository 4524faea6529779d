#include "api/request/attribute.h"

#include "core/io/json_value.h"

#define IN(member) offsetof(AttributeRequest, member)

enum { USUAL_STEPS = 512, MOST_STEPS = 16384 };

/* In AttributionMethod's order. */
static const char *const METHOD_NAMES[] = {"gradient_x_input", "integrated_gradients", NULL};

const Field ATTRIBUTE_FIELDS[] = {
    {"position", FIELD_INTEGER, IN(position),
     "Whose logit, in the last stack; negative from each row's own end. Unless given, the last, or "
     "for a span head the best. A classifier of rows needs none.",
     .initial = FIELD_UNSET, .min = -FIELD_LARGE, .max = FIELD_LARGE},
    {"id", FIELD_INTEGER, IN(id),
     "The token or class; each row's predicted one unless given. Of a span head, 0 (the default) "
     "is the start and 1 the end.",
     .initial = FIELD_UNSET, .max = FIELD_LARGE},
    {"method", FIELD_CHOICE, IN(method),
     "Each token's vector times the logit's gradient, either at the input or averaged along the "
     "path from zero vectors.",
     .choices = METHOD_NAMES},
    {"baseline_id", FIELD_INTEGER, IN(baseline_id),
     "Integrated gradients then start from this token's vector at every position. T5 and Llama "
     "need it: their logits jump near zero vectors.",
     .initial = FIELD_UNSET, .max = FIELD_LARGE},
    {"tolerance", FIELD_NUMBER, IN(tolerance),
     "Integrated gradients sum to the change in the logit within this share of it (of 0.1, if it "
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

static bool check_position(Run *run, const Layout *layout, int64_t position, bool is_target) {
    for (size_t b = 0; b < layout->n_sequences; b++) {
        const Sequence *sequence = &layout->sequences[b];
        if (positions_at((Indices){&position, 1}, 0, sequence) >= sequence->length)
            return field_refuse(
                run, PATH_KEY(PATH("attribute"), "position"), "out_of_range",
                "is %lld, but row %zu of the %s has only %s before its end.%s", (long long)position,
                b, is_target ? "decoder's input" : "input",
                counted(sequence->length - (position < 0 ? sequence->n_trailing : 0), "position")
                    .text,
                is_target ? " It counts in the target: send `target_text` or `target_tokens`."
                          : " Use -1 for each row's last.");
    }
    return true;
}

static bool resolve_position(Call *call, const AttributeRequest *request, const Forward *forward,
                             Attribution *wish) {
    const Arch *arch = &forward->model->arch;
    size_t last = arch_last_stack(arch);
    bool has_position = is_given(call, "position");
    if (arch->head.kind == HEAD_SEQUENCE) {
        if (has_position)
            document_warn(call->document, "`attribute.position` has no effect, since this model "
                                          "classifies whole rows.");
        return true;
    }
    if (!has_position && arch->head.kind == HEAD_SPAN)
        return true;
    if (!has_position && !forward->sides[last].mask.causal)
        document_warn(call->document,
                      "`attribution` explains each row's last position. To explain another, such "
                      "as a masked token's, give `attribute.position`.");
    wish->position = (Indices){&request->position, has_position};
    return check_position(call->run, &forward->sides[last].batch.layout,
                          has_position ? request->position : -1, last > 0);
}

static bool check_edits(Run *run, const Forward *forward) {
    for (size_t i = 0; i < forward->edits.count; i++) {
        const Edit *edit = &forward->edits.items[i];
        if (edit->op == EDIT_COPY)
            return field_refuse(run, PATH("edits"), "conflicting_fields",
                                "copies between rows, but `attribution` explains each row by its "
                                "own tokens. Read the value with `activations`, and `set` it.");
        if (site_form(&forward->model->arch, edit->site).width == WIDTH_KEYS)
            return field_refuse(run, PATH("edits"), "conflicting_fields",
                                "changes `%s`, and `attribution` has no gradient through an edit "
                                "of scores or weights. Edit `z` instead, or use `masks`.",
                                site_name(edit->site, false).text);
    }
    return true;
}

static bool check_id(Run *run, const char *key, int64_t id, size_t n, const char *whose) {
    return id < (int64_t)n || field_refuse(run, PATH_KEY(PATH("attribute"), key), "out_of_range",
                                           "is %lld, but this model's %s has ids from 0 to %zu.",
                                           (long long)id, whose, n - 1);
}

bool attribute_resolve(Call *call, const AttributeRequest *request, Forward *forward) {
    static const char *const of_integral[] = {"baseline_id", "steps", "tolerance"};
    Run *run = call->run;
    const Arch *arch = &forward->model->arch;
    bool is_wanted = forward->wanted & WANTED(WANT_ATTRIBUTION);
    call_warn_if_idle(call, "attribute", is_wanted, "`attribution` in `return`");
    if (!is_wanted)
        return true;
    bool is_integrated = request->method == METHOD_INTEGRATED_GRADIENTS;
    for (size_t i = 0; !is_integrated && i < COUNT_OF(of_integral); i++)
        if (is_given(call, of_integral[i]))
            document_warn(call->document,
                          "`attribute.%s` has no effect without \"method\": \"%s\".",
                          of_integral[i], METHOD_NAMES[METHOD_INTEGRATED_GRADIENTS]);
    Attribution wish = {
        .method = (AttributionMethod)request->method,
        .id = (int32_t)request->id,
        .baseline = is_integrated ? (int32_t)request->baseline_id : NO_ID,
        .max_steps = (size_t)request->steps,
        .tolerance = request->tolerance,
    };
    if (check_id(run, "id", request->id, arch->head.n_outputs, "head") &&
        check_id(run, "baseline_id", request->baseline_id, arch->vocab_size, "vocabulary") &&
        resolve_position(call, request, forward, &wish) && check_edits(run, forward))
        forward->attribution = arena_copy(&run->kept, &wish, sizeof wish);
    return run_ok(run);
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

static void describe_row(Document *document, const Forward *forward, const Attributed *row,
                         json_t *entry) {
    const Arch *arch = &forward->model->arch;
    const PathOutcome *outcome = &row->outcome;
    AttributionMethod method = forward->attribution->method;
    document_set(document, entry, "method", json_string(METHOD_NAMES[method]));
    if (arch->head.kind != HEAD_SEQUENCE)
        document_set(document, entry, "position", json_integer((json_int_t)row->position));
    document_set(document, entry, "id", json_integer(row->id));
    document_set(document, entry, "label", label_of(document, arch, row->id));
    set_float(document, entry, "logit", &outcome->logit);
    if (method != METHOD_INTEGRATED_GRADIENTS)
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

void attribute_report(Call *call, const Forward *forward, const Attributed *rows) {
    Document *document = call->document;
    json_t *list = document_put(document, "attributed", json_array());
    for (size_t b = 0; b < forward->sides[0].batch.layout.n_sequences && run_ok(call->run); b++) {
        describe_row(document, forward, &rows[b], document_append(document, list, json_object()));
        if (rows[b].outcome.end != PATH_SETTLED)
            warn_of_row(document, forward, &rows[b].outcome, b);
    }
}

const ReplyField ATTRIBUTED_REPLY[] = {
    {"method", SCHEMA_TYPE("string"), "The one that was used.", .is_required = true},
    {"position", SCHEMA_TYPE("integer"), "Whose logit it is. A classifier of rows has none."},
    {"id", SCHEMA_TYPE("integer"), "The token or class.", .is_required = true},
    {"label", SCHEMA_TYPE("string"), "Its text or name.", .is_required = true},
    {"logit", SCHEMA_TYPE("number"), "The logit that is explained.", .is_required = true},
    {"baseline_logit", SCHEMA_TYPE("number"),
     "With integrated gradients, the same logit where their path starts."},
    {"gap", SCHEMA_TYPE("number"), "By how much their sum exceeds the change in the logit."},
    {"steps", SCHEMA_TYPE("integer"), "The points of the path that they computed."},
    {"settled", SCHEMA_TYPE("boolean"), "Whether they came within `attribute.tolerance`."},
    {0},
};
