#include "api/endpoints/openai/choices.h"

#include <inttypes.h>
#include <sys/random.h>
#include <time.h>

typedef struct {
    Generate generate;
    ChoiceForm form;
    const char *id;
    json_int_t created;
    size_t n_copies;    /* choices for each prompt */
    bool keeps_tokens;  /* false if the one token that was generated is only to score the prompt */
    bool is_open_ended; /* the request set no limit */

    /* Of a stream. */
    TokenStream tokens;
    Format format;
    bool includes_usage, has_begun, has_ended;
    const Hypothesis *waiting; /* for its row's opening to be sent */
} Choices;

static void put_heading(Call *call, const Choices *choices) {
    Document *document = call->document;
    const ChoiceForm *form = &choices->form;
    document_put(document, "id", json_string(choices->id));
    document_put(document, "object",
                 json_string(choices->generate.is_stream ? form->chunk_object : form->object));
    document_put(document, "created", json_integer(choices->created));
    document_put(document, "model", json_string(call->info->model));
    document_put(document, "choices", json_array());
}

static json_t *count_usage(Call *call, const Choices *choices) {
    return generate_usage(call, &choices->generate, choices->tokens.generation, choices->n_copies);
}

static json_t *finish_reason(const Choices *choices, const Saying *saying) {
    Finish finish = !choices->keeps_tokens ? FINISH_LENGTH
                    : saying->n_steps > 0  ? saying->steps[saying->n_steps - 1]->finish
                                           : FINISH_NONE;
    return finish == FINISH_NONE ? json_null()
                                 : json_string(finish == FINISH_LENGTH ? "length" : "stop");
}

static void add_choice(Call *call, const Choices *choices, const Saying *saying) {
    Document *document = call->document;
    const Generate *generate = &choices->generate;
    json_t *list = json_object_get(document->root, "choices");
    const char *path = arena_printf(&call->run->scratch, "choices.%zu.", json_array_size(list));
    json_t *choice =
        document_append(document, list, json_pack("{s:I}", "index", (json_int_t)saying->row));
    if (!run_ok(call->run))
        return;
    choices->form.write(call, choices->form.context, saying, choice);
    document_set(document, choice, "finish_reason", finish_reason(choices, saying));
    call->info->n_generated_tokens += saying->n_steps;
    if (saying->n_steps > 0 &&
        (generate->wants_attention[SELF_ATTENTION] || generate->wants_attention[CROSS_ATTENTION]))
        generate_set_attention(call, generate, choices->tokens.generation, saying->row, path,
                               choice);
}

static void warn(Call *call, const Choices *choices) {
    const Generate *generate = &choices->generate;
    generate_warn(call, generate, choices->tokens.generation);
    size_t n_new = generate->stopping.max_new_tokens;
    bool is_cut = false;
    for (size_t row = 0; row < choices->tokens.n_rows; row++)
        is_cut |= generate_last(choices->tokens.generation, row)->finish == FINISH_LENGTH;
    if (is_cut && choices->is_open_ended &&
        generate->prompt.layout.longest + n_new < arch_max_tokens(&generate->model->arch))
        document_warn(call->document,
                      "The answer was cut after %s, short of the model's length, to stay within "
                      "this server's limits. Set `max_completion_tokens` to ask for more.",
                      counted(n_new, "token").text);
}

static void answer_whole(Call *call, const Choices *choices) {
    Run *run = call->run;
    while (generate_step(run, choices->tokens.generation))
        continue;
    put_heading(call, choices);
    for (size_t row = 0; row < choices->tokens.n_rows && run_continue(run); row++) {
        ArenaMark mark = arena_mark(&run->scratch);
        const Hypothesis *last = generate_last(choices->tokens.generation, row);
        Saying saying = {&choices->generate, row, choices->form.has_opening, .text = text_of("")};
        if (choices->keeps_tokens) {
            saying.steps = hypothesis_steps(run, last);
            saying.n_steps = last->n_tokens;
            saying.text = hypothesis_text(run, last);
        }
        add_choice(call, choices, &saying);
        arena_release(&run->scratch, mark);
    }
    document_put(call->document, "usage", count_usage(call, choices));
    if (run_ok(run))
        warn(call, choices);
}

/* An opening has a chunk to itself, as OpenAI's has: its clients count on that when they add up. */
static void add_chunk_of(Call *call, Choices *choices, const Hypothesis *step) {
    bool opens = step->n_tokens == 1 && !choices->waiting &&
                 (choices->form.has_opening || !choices->keeps_tokens);
    Saying saying = {&choices->generate,
                     choices->tokens.row,
                     opens && choices->form.has_opening,
                     &step,
                     opens ? 0 : 1,
                     opens ? text_of("") : step->text.fresh};
    add_choice(call, choices, &saying);
    choices->waiting = opens && choices->keeps_tokens ? step : NULL;
    choices->has_ended = !choices->waiting && token_stream_has_ended(&choices->tokens);
    if (choices->has_ended)
        warn(call, choices);
}

static bool next_chunk(Call *call, void *context) {
    Choices *choices = context;
    Document *document = call->document;
    if (choices->has_ended && !choices->includes_usage) {
        json_decref(count_usage(call, choices)); /* for the log and the metrics */
        return false;
    }
    document->format = choices->format;
    put_heading(call, choices);
    if (choices->has_ended) {
        document_put(document, "usage", count_usage(call, choices));
        choices->includes_usage = false;
        return true;
    }
    const Hypothesis *step =
        choices->waiting ? choices->waiting : token_stream_next(call->run, &choices->tokens);
    if (!step)
        return false;
    if (!choices->has_begun && json_object_update(document->root, call->preamble) != 0)
        error_no_memory(&call->run->error);
    choices->has_begun = true;
    add_chunk_of(call, choices, step);
    if (choices->includes_usage)
        document_put(document, "usage", json_null());
    if (json_object_size(document->shapes) > 0)
        document_put(document, "shapes", json_incref(document->shapes));
    return true;
}

/* Plans it aside, to see whether it would stay within `n_bytes` and the limit on values. */
static bool would_fit(Run *run, const Generate *generate, size_t n_bytes) {
    Run trial;
    run_start(&trial, &(RunOptions){.max_memory = n_bytes});
    const Generation *generation = generate_plan(&trial, generate);
    bool fits = generation &&
                run_expect_memory(
                    &trial, size_add(generate_memory(generation),
                                     generate_reply_memory(generate, generate->wants_logprobs)));
    if (!run_ok(&trial) && trial.error.kind != ERROR_LIMIT)
        error_pass_on(&run->error, &trial.error);
    run_finish(&trial);
    return fits && generation_count_values(generate) <= generate->max_values;
}

/*
 * Memory is taken as if every choice ran to its limit. A request that names none should neither be
 * refused for a length that it never asked for, nor hold the memory that others need.
 */
static void lower_limit_to_fit(Call *call, Generate *generate) {
    enum { SHARES_OF_BUDGET = 16, FEWEST_TOKENS = 256 };
    const Service *service = call->service;
    size_t n_own = service->limits.max_memory -
                   size_min(call->run->budget.used, service->limits.max_memory - 1);
    size_t n_fair =
        size_min(n_own, service->budget ? service->budget->limit / SHARES_OF_BUDGET : SIZE_MAX);
    size_t *n_new = &generate->stopping.max_new_tokens;
    while (*n_new > 1 && run_continue(call->run) &&
           !would_fit(call->run, generate, *n_new > 2 * (size_t)FEWEST_TOKENS ? n_fair : n_own))
        *n_new /= 2;
}

static const char *draw_id(Run *run, const char *prefix) {
    uint64_t bits[2];
    if (getentropy(bits, sizeof bits) == 0)
        return arena_printf(&run->kept, "%s%016" PRIx64 "%016" PRIx64, prefix, bits[0], bits[1]);
    error_record(&run->error, ERROR_UNAVAILABLE, "no_randomness", NULL,
                 "The system gave no random numbers for the reply's `id`.");
    return NULL;
}

void choices_answer(Call *call, const OpenAiRequest *request, Generate *generate, ChoiceForm form) {
    Run *run = call->run;
    const GenerationRequest *asked = &request->generation;
    if (!generation_resolve(call, asked, generate))
        return;
    if (asked->max_new_tokens == FIELD_UNSET)
        lower_limit_to_fit(call, generate);
    Generation *generation =
        generation_check_values(call, generate) ? generate_plan(run, generate) : NULL;
    if (!generation || !run_expect_memory(run, size_add(generate_memory(generation),
                                                        generate_reply_memory(
                                                            generate, generate->wants_logprobs))))
        return;
    Choices choices = {
        .generate = *generate,
        .form = form,
        .id = draw_id(run, form.id_prefix),
        .created = time(NULL),
        .n_copies = (size_t)asked->n_copies,
        .keeps_tokens = asked->max_new_tokens != 0,
        .is_open_ended = asked->max_new_tokens == FIELD_UNSET,
        .tokens = {generation, generate->prompt.layout.n_sequences},
        .format = asked->format,
        .includes_usage = request->stream_options.include_usage,
    };
    if (generate->is_stream) {
        call->events_context = arena_copy(&run->kept, &choices, sizeof choices);
        call->events = next_chunk;
    } else {
        answer_whole(call, &choices);
    }
}

const ReplyField OPENAI_REPLY[] = {
    {"id", SCHEMA_TYPE("string"), "The same in all chunks of a stream.", .is_required = true},
    {"object", SCHEMA_TYPE("string"), "As in OpenAI's API.", .is_required = true},
    {"created", SCHEMA_TYPE("integer"), "Unix time.", .is_required = true},
    {"model", SCHEMA_TYPE("string"), "The loaded model that answered.", .is_required = true},
    REPLY_PRECISION,
    {"seed", SCHEMA_TYPE("integer"), "When sampling, a seed that repeats this reply."},
    {"truncated", SCHEMA_INTEGERS, "With `truncate`, the tokens that each prompt lost."},
    {"usage", SCHEMA_NULLABLE("object"), "In a stream, only as `stream_options` asks.",
     GENERATE_USAGE},
    {"shapes", SCHEMA_MAP(SCHEMA_INTEGERS), "The shape of each tensor, if there are any."},
    {"warnings", SCHEMA_STRINGS, "What the caller may not have meant."},
    {0},
};

const ReplyField OPENAI_CHOICE[] = {
    {"index", SCHEMA_TYPE("integer"), "The `n` choices of the first prompt come first.",
     .is_required = true},
    {"finish_reason", "{\"enum\":[\"stop\",\"length\",null]}",
     "`stop` at an end token or a stop string. Null in all but a choice's last chunk.",
     .is_required = true},
    {.fields = GENERATE_ATTENTION},
    {0},
};
