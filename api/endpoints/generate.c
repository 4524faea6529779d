/*
 * POST /v1/generate: checks a request into a Generate, and plans it. generate_reply.c takes the
 * steps. All that can be refused is refused here, since a stream's status goes out before its first
 * token.
 */
#include <sys/random.h>

#include "api/endpoints/generate_reply.h"
#include "api/request/edits.h"
#include "api/request/model_choice.h"
#include "api/request/prompt.h"
#include "api/request/selection.h"
#include "api/request/xl_memory.h"
#include "core/families/folder.h"

typedef struct {
    ModelChoice model;
    InputRequest input;
    XlMemoryRequest memory;
    int64_t max_new_tokens, top_k, seed, beams;
    double temperature, top_p, length_penalty;
    Texts stop;
    bool stream;
    unsigned wanted;
    Selection select;
    ReduceRequest reduce;
    List edits;
    Format format;
} GenerateRequest;

#define IN(member) offsetof(GenerateRequest, member)

/* Stop strings are searched for after every token. */
enum { MOST_STOPS = 64, LONGEST_STOP = 256 };

enum { RETURN_ATTENTION = 1, RETURN_CROSS_ATTENTION = 2, RETURN_LOGPROBS = 4 };
static const char *const RETURN_NAMES[] = {"attention", "cross_attention", "logprobs", NULL};

static const char NO_TARGET[] =
    "is not offered: the decoder begins with its start token. To score a target, use /v1/forward.";
static const char OF_THE_MODEL[] =
    "is not a request's to set. Put it in the model's generation_config.json.";

static const Field FIELDS[] = {
    {NULL, FIELD_GROUP, IN(model), .fields = MODEL_CHOICE_FIELDS},
    {NULL, FIELD_GROUP, IN(input), .fields = INPUT_FIELDS},
    {NULL, FIELD_GROUP, IN(memory), .fields = XL_MEMORY_FIELDS},
    {"max_new_tokens", FIELD_INTEGER, IN(max_new_tokens), "The most tokens to add to a row.",
     .initial = 32, .min = 1, .max = FIELD_LARGE},
    {"temperature", FIELD_NUMBER, IN(temperature),
     "0 takes the likeliest token. Above 0, divides the logits and samples.", .initial = 0,
     .max = 1000},
    {"top_k", FIELD_INTEGER, IN(top_k),
     "Samples among this many of the likeliest tokens; 0 is all.", .initial = 0,
     .max = FIELD_LARGE},
    {"top_p", FIELD_NUMBER, IN(top_p),
     "Samples among the fewest of the likeliest tokens that hold this share.", .initial = 1,
     .max = 1},
    {"seed", FIELD_INTEGER, IN(seed), "Makes sampling repeatable. Without it one is drawn.",
     .initial = FIELD_UNSET, .max = UINT32_MAX},
    {"beams", FIELD_INTEGER, IN(beams), "Above 1, the width of a beam search.", .initial = 1,
     .min = 1, .max = FIELD_LARGE},
    {"length_penalty", FIELD_NUMBER, IN(length_penalty),
     "A beam's log-probability is divided by its length to this power.", .initial = 1, .min = -10,
     .max = 10},
    {"stop", FIELD_TEXTS, IN(stop),
     "A row ends when its text holds one of these, which is cut off."},
    {"stream", FIELD_BOOL, IN(stream), "Sends a server-sent event for each token, then [DONE]."},
    {"return", FIELD_CHOICES, IN(wanted), "What each result holds besides its tokens and text.",
     .choices = RETURN_NAMES},
    {"select", FIELD_OBJECT, IN(select),
     "Keeps some layers and heads of the generating stack, and some `positions` among the new "
     "tokens.",
     .fields = SELECT_FIELDS},
    {"reduce", FIELD_OBJECT, IN(reduce), "Shrinks attention: `heads` first, then `top_k`.",
     .fields = REDUCE_FIELDS},
    FIELD_EDITS(IN(edits)),
    FIELD_FORMAT(IN(format)),
    {"prompt", FIELD_MISTAKE, 0, "is called `text` here, or `tokens` for ids."},
    {"max_tokens", FIELD_MISTAKE, 0, "is called `max_new_tokens` here."},
    {"max_length", FIELD_MISTAKE, 0,
     "is not offered. Use `max_new_tokens`, which leaves out the prompt."},
    {"stop_strings", FIELD_MISTAKE, 0, "is called `stop` here."},
    {"activations", FIELD_MISTAKE, 0, "is not offered. Send the finished tokens to /v1/forward."},
    {"messages", FIELD_MISTAKE, 0,
     "is not offered. Apply the model's chat template, and send that as `text`."},
    {"target_tokens", FIELD_MISTAKE, 0, NO_TARGET},
    {"target_text", FIELD_MISTAKE, 0, NO_TARGET},
    {"repetition_penalty", FIELD_MISTAKE, 0, OF_THE_MODEL},
    {"min_new_tokens", FIELD_MISTAKE, 0, OF_THE_MODEL},
    {"num_return_sequences", FIELD_MISTAKE, 0,
     "is not offered. To draw several, send the prompt as several rows."},
    {"num_beams", FIELD_MISTAKE, 0, "is called `beams` here."},
    {"do_sample", FIELD_MISTAKE, 0, "is not needed: a `temperature` above 0 samples."},
    {0},
};

static bool check_model(Run *run, const GenerateRequest *request, const Generate *generate) {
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
    if (settings->sampling_obstacle && request->temperature > 0)
        return run_invalid(run, "unsupported_setting", "temperature",
                           "This model cannot sample: %s.", settings->sampling_obstacle);
    if (request->wanted & RETURN_CROSS_ATTENTION && generate->model->arch.kind == ARCH_DECODER)
        return field_refuse(run, PATH("return"), "unsupported_result",
                            "asks for `cross_attention`, which this model cannot give: it is not "
                            "an encoder-decoder.");
    return true;
}

static bool check_conflicts(Run *run, const GenerateRequest *request) {
    const struct {
        bool holds;
        const FieldPath *path;
        const char *message;
    } conflicts[] = {
        {request->beams > 1 && request->temperature > 0, PATH("temperature"),
         "samples, and `beams` searches. Give only one."},
        {request->beams > 1 && request->stream, PATH("stream"),
         "cannot be used with `beams`: the winner is known only at the end. Remove one."},
        {request->stream && request->format.encoding == ENCODING_SAFETENSORS, PATH("encoding"),
         "is a file, and `stream` sends text. Use \"base64\"."},
        {request->stream && request->select.positions.count, PATH_KEY(PATH("select"), "positions"),
         "cannot be used with `stream`, whose events hold one position each. Remove it."},
        {request->reduce.words, PATH_KEY(PATH("reduce"), "words"),
         "is not offered here: generated tokens do not say where words begin. Send the finished "
         "text to /v1/forward instead."},
    };
    for (size_t i = 0; i < COUNT_OF(conflicts); i++)
        if (conflicts[i].holds)
            return field_refuse(run, conflicts[i].path, "conflicting_fields", "%s",
                                conflicts[i].message);
    return true;
}

static void warn_of_idle_fields(Call *call, const GenerateRequest *request) {
    static const char *const of_sampling[] = {"top_k", "top_p", "seed"};
    for (size_t i = 0; i < COUNT_OF(of_sampling); i++)
        call_warn_if_idle(call, of_sampling[i], request->temperature > 0,
                          "a `temperature` above 0");
    call_warn_if_idle(call, "length_penalty", request->beams > 1, "`beams` above 1");
    const char *attention = "`attention` or `cross_attention` in `return`";
    bool has_attention = request->wanted & (RETURN_ATTENTION | RETURN_CROSS_ATTENTION);
    const Selection *select = &request->select;
    if (select->positions.count == 0)
        call_warn_if_idle(call, "select", has_attention, attention);
    else if (!request->wanted)
        call_warn_if_idle(call, "select", false, "`return`");
    else if (!has_attention && (select->layers.count || select->heads.count))
        document_warn(call->document, "`select.%s` has no effect without %s.",
                      select->layers.count ? "layers" : "heads", attention);
    call_warn_if_idle(call, "reduce", has_attention, attention);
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

static bool check_selection(Run *run, const Generate *generate) {
    const Arch *arch = &generate->model->arch;
    Sequence row = {.length = generate->stopping.max_new_tokens};
    return selection_check(run, "select", &generate->select, arch, arch_last_stack(arch),
                           &(Layout){&row, 1, row.length, row.length});
}

static bool check_edit(Run *run, const Generate *generate, const Edit *edit) {
    const Arch *arch = &generate->model->arch;
    SiteForm form = site_form(arch, edit->site);
    if (edit->op == EDIT_COPY && generate->n_beams > 1 && form.row_stack == arch_last_stack(arch))
        return field_refuse(run, PATH("edits"), "conflicting_fields",
                            "copies `%s` from a row, but with `beams` a row is many sequences. "
                            "Remove one of the two.",
                            site_name(edit->site, false).text);
    if (edit->n_values > 1 && form.width == WIDTH_KEYS && form.key_stack == arch_last_stack(arch))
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

static bool choose_seed(Call *call, const GenerateRequest *request, Generate *generate) {
    if (request->temperature == 0)
        return true;
    generate->seed = (uint32_t)request->seed;
    if (request->seed == FIELD_UNSET && getentropy(&generate->seed, sizeof generate->seed) != 0)
        return error_set(&call->run->error, ERROR_UNAVAILABLE, "no_randomness", "seed",
                         "The system gave no random numbers. Send a `seed`.");
    return document_put(call->document, "seed", json_integer(generate->seed));
}

static Generate describe(const Call *call, const GenerateRequest *request, const Model *model) {
    GenerationSettings settings =
        model->family ? model->generation : generation_settings_of_arch(&model->arch);
    return (Generate){
        .model = model,
        .settings = settings,
        .stopping = {settings.ends, (size_t)request->max_new_tokens},
        .sampling = {request->temperature, (size_t)request->top_k, request->top_p},
        .n_beams = (size_t)request->beams,
        .length_penalty = request->length_penalty,
        .wants_attention = {request->wanted & RETURN_ATTENTION,
                            request->wanted & RETURN_CROSS_ATTENTION},
        .wants_logprobs = request->wanted & RETURN_LOGPROBS,
        .select = request->select,
        .reduce = selection_reduction(&request->reduce),
        .is_stream = request->stream,
        .max_values = call->service->limits.max_values,
    };
}

static void handle(Call *call, void *fields) {
    GenerateRequest *request = fields;
    Run *run = call->run;
    call->document->format = request->format;
    if (!format_check(run, &request->format) || !check_conflicts(run, request))
        return;
    const Model *model = model_choose(call, &request->model);
    if (!model || !xl_memory_check(call, &model->arch, &request->memory))
        return;
    Generate generate = describe(call, request, model);
    warn_of_idle_fields(call, request);
    if (!check_model(run, request, &generate) || !resolve_stops(call, request->stop, &generate) ||
        !prompt_resolve(call, &request->input, &generate) ||
        !xl_memory_resolve(call, &model->arch, &request->memory, &generate.prompt) ||
        !check_beams(call, &generate) || !check_selection(run, &generate) ||
        !resolve_edits(call, request->edits, &generate) || !choose_seed(call, request, &generate))
        return;
    Generation *generation = generate_plan(run, &generate);
    if (generation &&
        model_choice_build(call, &request->model, model,
                           size_add(generate_memory(generation), generate_reply_memory(&generate))))
        (request->stream ? generate_reply_stream : generate_reply_whole)(call, &generate,
                                                                         generation);
}

const Endpoint ENDPOINT_GENERATE = {
    .path = "/v1/generate",
    .operation = "generate",
    .summary = "Generate tokens",
    .description = "Continues a prompt, or answers a source, greedily, by sampling or by beam "
                   "search, with the "
                   "attention behind each new token.",
    .fields = FIELDS,
    .request_size = sizeof(GenerateRequest),
    .example =
        "{\"config\":{\"architecture\":\"decoder\"},\"tokens\":[1,2,3],\"max_new_tokens\":4}",
    .reply = GENERATE_REPLY,
    .event = GENERATE_EVENT,
    .handle = handle,
};
