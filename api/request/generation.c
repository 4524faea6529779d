#include "api/request/generation.h"

#include "api/request/edits.h"
#include "api/request/groups.h"
#include "api/request/model_choice.h"
#include "core/families/folder.h"

#define IN(member) offsetof(GenerationRequest, member)

/* Stop strings are searched for after every token. */
enum { MOST_STOPS = 64, LONGEST_STOP = 256 };

static const char *const RETURN_NAMES[] = {"attention", "cross_attention", "logprobs", NULL};

static const char ONLY_IN_FORWARD[] =
    "is for activations. Send the finished text to /v1/forward, which returns them.";

static const Field SELECT_FIELDS[] = {
    {NULL, FIELD_GROUP, .fields = LAYER_AND_HEAD_FIELDS},
    {"positions", FIELD_INTEGERS, offsetof(Selection, positions.list),
     "The new tokens to keep. Negative ones count from each row's last.", ANY_INDEX},
    {"features", FIELD_MISTAKE, 0, ONLY_IN_FORWARD},
    {0},
};

static const Field GENERATION_REDUCE_FIELDS[] = {
    {NULL, FIELD_GROUP, .fields = REDUCE_FIELDS},
    {"positions", FIELD_MISTAKE, 0, ONLY_IN_FORWARD},
    {"rows", FIELD_MISTAKE, 0,
     "is for /v1/forward. Here a row always belongs to the token that it wrote. Remove it."},
    {0},
};

const Field GENERATION_FIELDS[] = {
    {NULL, FIELD_GROUP, IN(sampling), .fields = SAMPLING_FIELDS},
    {"stream", FIELD_BOOL, IN(stream), "Sends a server-sent event for each token, then [DONE]."},
    {"return", FIELD_CHOICES, IN(wanted), "What each result holds besides its tokens and text.",
     .choices = RETURN_NAMES},
    {"select", FIELD_OBJECT, IN(select),
     "Keeps some layers and heads of the generating stack, and some `positions` among the new "
     "tokens.",
     .fields = SELECT_FIELDS},
    {"reduce", FIELD_OBJECT, IN(reduce),
     "Shrinks attention: `heads` first, then `layers`, the `groups` of the input and `top_k`.",
     .fields = GENERATION_REDUCE_FIELDS},
    FIELD_EDITS(IN(edits)),
    FIELD_FORMAT(IN(format)),
    {0},
};

static bool check_model(Run *run, const GenerationRequest *request, const Generate *generate) {
    const char *why_not = generate_why_not(&generate->model->arch);
    if (why_not)
        return run_invalid(run, "unsupported_model", "model",
                           "This model cannot generate: %s. Use one such as openai-community/gpt2, "
                           "or \"config\": {\"architecture\": \"decoder\"}.",
                           why_not);
    const GenerationSettings *settings = &generate->settings;
    if (settings->obstacle)
        return run_invalid(run, "unsupported_setting", "model", "This model cannot generate: %s.",
                           settings->obstacle);
    if (request->wanted & RETURN_CROSS_ATTENTION && generate->model->arch.kind == ARCH_DECODER)
        return field_refuse(run, PATH("return"), "unsupported_result",
                            "asks for `cross_attention`, which this model cannot give: it is not "
                            "an encoder-decoder.");
    return true;
}

bool generation_check(Call *call, const GenerationRequest *request) {
    Run *run = call->run;
    call->document->format = request->format;
    if (!format_check(run, &request->format))
        return false;
    const struct {
        bool holds;
        const FieldPath *path;
        const char *message;
    } conflicts[] = {
        {request->beams > 1 && request->sampling.temperature > 0, PATH("temperature"),
         "samples, and `beams` searches. Give only one."},
        {request->beams > 1 && request->stream, PATH("stream"),
         "cannot be used with `beams`: the winner is known only at the end. Remove one."},
        {request->stream && request->format.encoding == ENCODING_SAFETENSORS, PATH("encoding"),
         "is a file, and `stream` sends text. Use \"base64\"."},
        {request->stream && request->select.positions.list.count,
         PATH_KEY(PATH("select"), "positions"),
         "cannot be used with `stream`, whose events hold one position each. Remove it."},
        {request->reduce.words, PATH_KEY(PATH("reduce"), "words"),
         "is not offered here: generated tokens do not say where words begin. Merge the input's "
         "with "
         "\"groups\": \"words\", or send the finished text to /v1/forward."},
    };
    for (size_t i = 0; i < COUNT_OF(conflicts); i++)
        if (conflicts[i].holds)
            return field_refuse(run, conflicts[i].path, "conflicting_fields", "%s",
                                conflicts[i].message);
    return true;
}

static void warn_of_idle_fields(Call *call, const GenerationRequest *request, const Arch *arch) {
    call_warn_if_idle(call, "length_penalty", request->beams > 1, "`beams` above 1");
    const char *attention = "`attention` or `cross_attention` in `return`";
    bool has_attention = request->wanted & (RETURN_ATTENTION | RETURN_CROSS_ATTENTION);
    const Selection *select = &request->select;
    if (select->positions.list.count == 0)
        call_warn_if_idle(call, "select", has_attention, attention);
    else if (!request->wanted && !request->top_logprobs)
        call_warn_if_idle(call, "select", false, "`return`");
    else if (!has_attention && (select->layers.count || select->heads.count))
        document_warn(call->document, "`select.%s` has no effect without %s.",
                      select->layers.count ? "layers" : "heads", attention);
    call_warn_if_idle(call, "reduce", has_attention, attention);
    if (request->reduce.groups && arch->kind == ARCH_ENCODER_DECODER && has_attention &&
        !(request->wanted & RETURN_CROSS_ATTENTION))
        document_warn(call->document, "`reduce.groups` has no effect without `cross_attention` in "
                                      "`return`: it merges the tokens of the source.");
}

/* The strings stay the request's, which a stream keeps to its end. */
static bool resolve_stops(Call *call, Texts stops, Generate *generate) {
    const FieldPath *path = PATH("stop");
    size_t stack = arch_last_stack(&generate->model->arch);
    if (stops.count > 0 && !model_tokenizer(call, generate->model, stack, "stop"))
        return false;
    if (stops.count > MOST_STOPS)
        return field_refuse(call->run, path, "out_of_range",
                            "has %zu items, but may have at most %d.", stops.count, MOST_STOPS);
    for (size_t i = 0; i < stops.count; i++)
        if (stops.items[i].size == 0 || stops.items[i].size > LONGEST_STOP)
            return field_refuse(call->run, PATH_ITEM(path, i), "out_of_range",
                                "has %zu bytes, but must have 1 to %d.", stops.items[i].size,
                                LONGEST_STOP);
    generate->stopping.detokenizer =
        (Detokenizer){model_tokenizer_of(generate->model, stack), stops.items, stops.count};
    return true;
}

bool generation_describe(Call *call, const GenerationRequest *request, const Model *model,
                         Generate *generate) {
    GenerationSettings settings =
        model->family ? model->generation : generation_settings_of_arch(&model->arch);
    *generate = (Generate){
        .model = model,
        .settings = settings,
        .stopping = {settings.ends,
                     request->max_new_tokens > 0 ? (size_t)request->max_new_tokens : 1},
        .n_beams = (size_t)request->beams,
        .length_penalty = request->length_penalty,
        .wants_attention = {request->wanted & RETURN_ATTENTION,
                            request->wanted & RETURN_CROSS_ATTENTION},
        .wants_logprobs = request->wanted & RETURN_LOGPROBS,
        .n_alternatives = size_min((size_t)request->top_logprobs, model->arch.head.n_outputs),
        .select = request->select,
        .reduce = selection_reduction(&request->reduce),
        .is_stream = request->stream,
        .max_values = call->service->limits.max_values,
    };
    if (!check_model(call->run, request, generate) ||
        !sampling_resolve(call, &request->sampling, generate))
        return false;
    warn_of_idle_fields(call, request, &model->arch);
    return resolve_stops(call, request->stop, generate);
}

static bool check_beams(Call *call, const Generate *generate) {
    size_t n_rows = generate->prompt.layout.n_sequences, limit = call->service->limits.max_batch;
    /* The candidates of all a row's beams are ranked as one list, with 32-bit indices. */
    size_t most = INT32_MAX / generate->model->arch.head.n_outputs;
    if (n_rows * generate->n_beams > limit)
        return error_set(&call->run->error, ERROR_LIMIT, "batch_too_large", "beams",
                         "%s of %zu `beams` would make %zu sequences, and the limit is %zu "
                         "(--max-batch). Send fewer rows, or use fewer beams.",
                         counted(n_rows, "row").text, generate->n_beams, n_rows * generate->n_beams,
                         limit);
    return generate->n_beams <= most ||
           field_refuse(call->run, PATH("beams"), "out_of_range",
                        "is %zu, but this model's vocabulary allows at most %zu.",
                        generate->n_beams, most);
}

size_t generation_count_steps(const Generate *generate) {
    const Layout *prompt = &generate->prompt.layout;
    if (generate->is_stream)
        return generate->prompt_scores ? prompt->longest : 1;
    return size_add(size_mul(prompt->n_sequences, generate->stopping.max_new_tokens),
                    generate->prompt_scores ? prompt->n_tokens : 0);
}

size_t generation_count_values(const Generate *generate) {
    enum { VALUES_PER_ALTERNATIVE = 3 }; /* as for a prediction */
    return size_mul(generation_count_steps(generate),
                    VALUES_PER_ALTERNATIVE * generate->n_alternatives);
}

bool generation_check_values(Call *call, const Generate *generate) {
    const char *param = call_has(call, "top_logprobs") ? "top_logprobs" : "logprobs";
    size_t n_values = generation_count_values(generate);
    return n_values <= generate->max_values ||
           error_set(&call->run->error, ERROR_LIMIT, "too_many_values", param,
                     "`%s` could hold %zu values, and the limit is %zu (--max-values). Ask for "
                     "fewer alternatives or fewer tokens, or use `stream`.",
                     param, n_values, generate->max_values);
}

static bool check_selection(Run *run, const Generate *generate) {
    const Arch *arch = &generate->model->arch;
    Sequence row = {.length = generate->stopping.max_new_tokens};
    return selection_check(run, "select", &generate->select, arch, arch_last_stack(arch)) &&
           selection_check_positions(
               run, PATH_KEY(PATH("select"), "positions"), generate->select.positions.list,
               &(Layout){&row, 1, row.length, row.length}, (Indices){0}, "positions");
}

static bool check_edit(Run *run, const Generate *generate, const Edit *edit) {
    const Arch *arch = &generate->model->arch;
    SiteForm form = site_form(arch, edit->site);
    if (edit_has_sources(edit) && generate->n_beams > 1 && form.row_stack == arch_last_stack(arch))
        return field_refuse(run, PATH("edits"), "conflicting_fields",
                            "%s `%s` from a row, but with `beams` a row is many sequences. "
                            "Remove one of the two.",
                            edit->op == EDIT_COPY ? "copies" : "averages",
                            site_name(edit->site, false).text);
    if (edit->operand.width > 1 && form.width == WIDTH_KEYS &&
        form.key_stack == arch_last_stack(arch))
        return field_refuse(run, PATH("edits"), "conflicting_fields",
                            "has a vector along the keys of `%s`, which grow with every token. "
                            "Use a number.",
                            site_name(edit->site, false).text);
    return true;
}

static bool resolve_edits(Call *call, List requests, Generate *generate) {
    Run *run = call->run;
    const Arch *arch = &generate->model->arch;
    const Layout *prompt = &generate->prompt.layout;
    size_t *lengths = ARENA_NEW(&run->kept, size_t, prompt->n_sequences);
    if (!lengths)
        return false;
    for (size_t b = 0; b < prompt->n_sequences; b++)
        lengths[b] = prompt->sequences[b].length + generate->stopping.max_new_tokens - 1;
    Layout longest = layout_pack(run, prompt->n_sequences, lengths, 0);
    const Layout *layouts[] = {arch->kind == ARCH_DECODER ? &longest : &generate->source.layout,
                               &longest};
    if (!run_ok(run) ||
        !edits_resolve(call, arch, requests, layouts, generate->prompt.n_memory, &generate->edits))
        return false;
    for (size_t i = 0; i < generate->edits.count; i++)
        if (!check_edit(run, generate, &generate->edits.items[i]))
            return false;
    return true;
}

bool generation_resolve(Call *call, const GenerationRequest *request, Generate *generate) {
    return (!generate->groups || groups_check_memory(call->run, "groups", &generate->prompt)) &&
           check_beams(call, generate) && check_selection(call->run, generate) &&
           resolve_edits(call, request->edits, generate);
}
