/*
 * POST /v1/completions. Evaluation harnesses score text here: with `echo` and `logprobs`, the
 * prompt's own tokens come first in a choice, each with its log-probability.
 */
#include "api/endpoints/openai/choices.h"
#include "core/text/unicode.h"

typedef struct {
    OpenAiRequest common;
    const json_t *prompt;
    int64_t logprobs, best_of;
    bool echo;
} CompletionsRequest;

#define IN(member) offsetof(CompletionsRequest, member)

static const Field UNBUILT[] = {
    FIELD_UNBUILT("suffix", "\"\",null",
                  "To fill in a gap, write the model's own markers for that in the `prompt`."),
    {0},
};

static const Field FIELDS[] = {
    {"prompt", FIELD_ANY, IN(prompt),
     "A string, a list of the model's token ids, or a list of either. Without it, the start token.",
     .schema = SCHEMA_TEXTS_OR_IDS},
    {"max_tokens", FIELD_INTEGER, IN(common.generation.max_new_tokens),
     "The most tokens to add. With 0 and `echo`, the prompt is only scored.", .initial = 16,
     .max = FIELD_LARGE},
    {"logprobs", FIELD_INTEGER, IN(logprobs),
     "Gives each token's log-probability, and those of this many of the likeliest.",
     .initial = FIELD_UNSET, .max = 20},
    {"echo", FIELD_BOOL, IN(echo), "Puts the prompt before the new text, in `logprobs` too."},
    {"best_of", FIELD_INTEGER, IN(best_of),
     "Must equal `n`: every choice that is made is returned.", .initial = FIELD_UNSET, .min = 1,
     .max = FIELD_LARGE},
    {NULL, FIELD_GROUP, IN(common), .fields = OPENAI_FIELDS},
    {"add_special_tokens", FIELD_BOOL, IN(common.input.text.add_special_tokens),
     "Adds what the model expects around a text, such as its start token.", true},
    {"truncate", FIELD_BOOL, IN(common.input.text.truncate),
     "Cuts text to leave room for the new tokens instead of refusing it."},
    {NULL, FIELD_GROUP, IN(common), .fields = UNBUILT},
    {"messages", FIELD_MISTAKE, 0, "goes to /v1/chat/completions. This route takes a `prompt`."},
    {"text", FIELD_MISTAKE, 0, "is called `prompt` here."},
    {"tokens", FIELD_MISTAKE, 0, "is called `prompt` here."},
    {"top_logprobs", FIELD_MISTAKE, 0, "is called `logprobs` here."},
    {"max_completion_tokens", FIELD_MISTAKE, 0, "is called `max_tokens` here."},
    {0},
};

/* A prompt as text. Offsets count from its start, whether or not it is echoed, as OpenAI's do. */
typedef struct {
    Text text;
    size_t length;
    size_t *offsets; /* of each token */
} Spelled;

typedef struct {
    Spelled *prompts; /* with `echo` or `logprobs` */
    size_t n_copies;  /* choices for each prompt */
    size_t *n_said;   /* for each choice, the length of its new text so far */
    OffsetUnit unit;
} Completion;

static size_t length_of(Text text, OffsetUnit unit) {
    size_t length = 0;
    for (size_t at = 0; at < text.size; at++) {
        length += unit == OFFSET_BYTE || !utf8_is_continuation(text.data[at]);
        length += unit == OFFSET_UTF16 && utf8_size(text.data[at]) == UTF8_MAX &&
                  !utf8_is_continuation(text.data[at]);
    }
    return length;
}

/* Text that has been decoded, and is yet to be passed on. */
static size_t length_held(const Detokenized *state, OffsetUnit unit) {
    return length_of(state->held, unit) + length_of(state->unclean, unit);
}

/* Ids are decoded as new tokens are, one by one, which tells where each one starts. */
static void spell_ids(Run *run, const Tokenizer *tokenizer, Ids ids, OffsetUnit unit,
                      Spelled *spelled) {
    Detokenizer detokenizer = {tokenizer};
    Detokenized state = detokenizer_start(run, &detokenizer, (Ids){0});
    for (size_t i = 0; i < ids.count && run_continue(run); i++) {
        spelled->offsets[i] = spelled->length + length_held(&state, unit);
        detokenizer_add(run, &detokenizer, &state, ids.items[i], i + 1 == ids.count);
        spelled->length += length_of(state.fresh, unit);
    }
    spelled->text = tokenizer_decode(run, tokenizer, ids.items, ids.count, true);
}

static Spelled spell_prompt(Run *run, const Generate *generate, const Tokenized *tokenized,
                            size_t index, const Completion *completion) {
    const Sequence *row = &generate->prompt.layout.sequences[index * completion->n_copies];
    Spelled spelled = {text_of(""), .offsets = ARENA_NEW(&run->kept, size_t, row->length)};
    if (!spelled.offsets || generate->model->arch.kind != ARCH_DECODER)
        return spelled;
    if (!tokenized->encodings) {
        spell_ids(run, generate->stopping.detokenizer.tokenizer,
                  (Ids){generate->prompt.ids + row->first, row->length}, completion->unit,
                  &spelled);
        return spelled;
    }
    const Encoding *encoding = &tokenized->encodings[index];
    spelled.text = tokenized->request->text.items[index];
    spelled.length = length_of(spelled.text, completion->unit);
    for (size_t i = 0, end = 0; i < encoding->n_tokens; i++) {
        Token token = encoding->tokens[i];
        spelled.offsets[i] = token.sequence < 0 ? end : token.start;
        end = size_max(end, token.end);
    }
    return spelled;
}

/* OpenAI's form has the token that came among its alternatives, even if it is not one of the best.
 */
static json_t *map_alternatives(Call *call, const Generate *generate, int32_t token,
                                PromptScore score) {
    Arena *scratch = &call->run->scratch;
    ArenaMark mark = arena_mark(scratch);
    json_t *map = json_object();
    for (size_t i = 0; i <= generate->n_alternatives && run_ok(call->run); i++) {
        TokenLogprob each = i < generate->n_alternatives ? score.alternatives[i]
                                                         : (TokenLogprob){token, score.logprob};
        Text piece = tokenizer_piece(scratch, generate->stopping.detokenizer.tokenizer, each.token);
        if (piece.data && !json_object_get(map, piece.data)) /* two tokens may read the same */
            document_set(call->document, map, piece.data, generate_logprob(each.logprob));
    }
    arena_release(scratch, mark);
    return map;
}

/* `score` is NULL for a prompt's first token. */
static void add_token(Call *call, const Generate *generate, json_t *logprobs, int32_t token,
                      const PromptScore *score, size_t offset) {
    Document *document = call->document;
    document_append(document, json_object_get(logprobs, "tokens"),
                    texts_piece(call, generate->stopping.detokenizer.tokenizer, token));
    document_append(document, json_object_get(logprobs, "token_logprobs"),
                    score ? generate_logprob(score->logprob) : json_null());
    document_append(document, json_object_get(logprobs, "top_logprobs"),
                    score ? map_alternatives(call, generate, token, *score) : json_null());
    document_append(document, json_object_get(logprobs, "text_offset"),
                    json_integer((json_int_t)offset));
}

static json_t *list_logprobs(Call *call, const Completion *completion, const Saying *saying) {
    const Generate *generate = saying->generate;
    const Spelled *prompt = &completion->prompts[saying->row / completion->n_copies];
    const Sequence *row = &generate->prompt.layout.sequences[saying->row];
    json_t *logprobs = json_pack("{s:[],s:[],s:[],s:[]}", "tokens", "token_logprobs",
                                 "top_logprobs", "text_offset");
    for (size_t i = 0; saying->has_opening && i < row->length && run_continue(call->run); i++)
        add_token(call, generate, logprobs, generate->prompt.ids[row->first + i],
                  i > 0 ? &generate->prompt_scores[row->first + i] : NULL, prompt->offsets[i]);
    size_t *n_said = &completion->n_said[saying->row];
    for (size_t i = 0; i < saying->n_steps && run_continue(call->run); i++) {
        const Hypothesis *step = saying->steps[i];
        size_t offset =
            prompt->length + *n_said + length_held(&step->previous->text, completion->unit);
        add_token(call, generate, logprobs, step->token,
                  &(PromptScore){step->logprob, step->alternatives}, offset);
        *n_said += length_of(step->text.fresh, completion->unit);
    }
    return logprobs;
}

static void write_choice(Call *call, void *context, const Saying *saying, json_t *choice) {
    const Completion *completion = context;
    Text before = saying->has_opening ? completion->prompts[saying->row / completion->n_copies].text
                                      : text_of("");
    document_set(call->document, choice, "text",
                 json_pack("s%+%", before.data, before.size, saying->text.data, saying->text.size));
    document_set(call->document, choice, "logprobs",
                 saying->generate->wants_logprobs ? list_logprobs(call, completion, saying)
                                                  : json_null());
}

static bool check_conflicts(Run *run, const CompletionsRequest *request) {
    const GenerationRequest *generation = &request->common.generation;
    if (request->best_of != FIELD_UNSET && request->best_of != generation->n_copies)
        return field_refuse(run, PATH("best_of"), "unsupported_field",
                            "differs from `n`, and attnd does not choose among its answers. Ask "
                            "for that many with `n` and `logprobs`, and compare them.");
    if (request->echo && request->common.input.text.truncate)
        return field_refuse(run, PATH("truncate"), "conflicting_fields",
                            "cuts the prompt that `echo` gives back whole. Remove one of the two.");
    if (generation->max_new_tokens == 0 && generation->wanted & ~(unsigned)RETURN_LOGPROBS)
        return field_refuse(run, PATH("return"), "conflicting_fields",
                            "gives the attention of new tokens, and `max_tokens` is 0. Send the "
                            "prompt to /v1/forward for its own.");
    return true;
}

static void handle(Call *call, void *fields) {
    CompletionsRequest *request = fields;
    Run *run = call->run;
    GenerationRequest *generation = &request->common.generation;
    InputRequest *given = &request->common.input;
    generation->limit_name = "max_tokens";
    given->name = "prompt";
    if (request->logprobs != FIELD_UNSET) {
        generation->wanted |= RETURN_LOGPROBS;
        generation->top_logprobs = request->logprobs;
    }
    generation->has_offsets = generation->wanted & RETURN_LOGPROBS;
    Generate generate;
    Input input;
    if (!openai_check_unbuilt(call, UNBUILT) || !check_conflicts(run, request) ||
        (request->prompt &&
         !input_read_either(run, "prompt", request->prompt, &given->text.text, &given->tokens)) ||
        !openai_resolve(call, &request->common, &generate, &input))
        return;
    if (request->echo && generate.model->arch.kind != ARCH_DECODER) {
        field_error(run, PATH("echo"), "unsupported_field",
                    "needs a model that continues its prompt, and this one answers it. To score a "
                    "target, use /v1/forward.");
        return;
    }
    if (request->echo && generate.wants_logprobs)
        generate.prompt_scores =
            ARENA_NEW(&run->kept, PromptScore, generate.prompt.layout.n_tokens);

    size_t n_rows = generate.prompt.layout.n_sequences, n_copies = (size_t)generation->n_copies;
    Completion completion = {ARENA_NEW(&run->kept, Spelled, n_rows / n_copies), n_copies,
                             ARENA_NEW(&run->kept, size_t, n_rows),
                             (OffsetUnit)given->text.offset_unit};
    bool needs_prompts = request->echo || generate.wants_logprobs;
    for (size_t i = 0; needs_prompts && i < n_rows / n_copies && run_continue(run); i++)
        completion.prompts[i] = spell_prompt(run, &generate, &input.tokenized, i, &completion);
    ChoiceForm form = {"cmpl-",           "text_completion",
                       "text_completion", request->echo,
                       write_choice,      arena_copy(&run->kept, &completion, sizeof completion)};
    if (run_ok(run))
        choices_answer(call, &request->common, &generate, form);
}

static const ReplyField LOGPROBS[] = {
    {"tokens", SCHEMA_STRINGS, "Readable text for each token, a closing end token included."},
    {"token_logprobs", SCHEMA_LIST(SCHEMA_NULLABLE("number")),
     "The model's own, before temperature and penalties. Null for a prompt's first token."},
    {"top_logprobs", SCHEMA_LIST(SCHEMA_NULLABLE("object")),
     "By their text, those of the likeliest tokens and of the one that came."},
    {"text_offset", SCHEMA_INTEGERS, "Where each token starts, counted from the prompt's start."},
    {0},
};

static const ReplyField CHOICE[] = {
    {"text", SCHEMA_TYPE("string"), "What the new tokens add; with `echo`, after the prompt.",
     .is_required = true},
    {"logprobs", SCHEMA_NULLABLE("object"), "Null unless asked for.", LOGPROBS, true},
    {.fields = OPENAI_CHOICE},
    {0},
};

static const ReplyField REPLY[] = {
    {"choices", SCHEMA_OBJECTS, "`n` for each prompt. A chunk has one, for a token or the echo.",
     CHOICE, true},
    {.fields = OPENAI_REPLY},
    {0},
};

const Endpoint ENDPOINT_COMPLETIONS = {
    .path = "/v1/completions",
    .operation = "completions",
    .summary = "Complete or score a prompt",
    .description = "OpenAI's completions API, with /v1/generate's attention and edits.",
    .fields = FIELDS,
    .request_size = sizeof(CompletionsRequest),
    .example = "{\"prompt\":\"3 March 2021\",\"max_tokens\":4,\"temperature\":0}",
    .reply = REPLY,
    .event = REPLY,
    .handle = handle,
};
