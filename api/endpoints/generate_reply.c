#include "api/endpoints/generate_reply.h"

#include <float.h>

#include "api/request/chat.h"
#include "api/request/generation.h"
#include "api/request/groups.h"
#include "api/request/texts.h"
#include "api/request/xl_memory.h"

static json_t *finish_reason(const Hypothesis *step) {
    static const char *const names[] = {
        [FINISH_EOS] = "eos", [FINISH_LENGTH] = "length", [FINISH_STOP] = "stop"};
    return step->finish == FINISH_NONE ? json_null() : json_string(names[step->finish]);
}

json_t *generate_logprob(float logprob) {
    return json_real(fmaxf(logprob, -FLT_MAX));
}

/* Sets `{prefix}tokens` and `{prefix}pieces`. A token that came as an embedding is null in both. */
static void set_labels(Call *call, const Tokenizer *tokenizer, json_t *object, const char *prefix,
                       const int32_t *ids, size_t n_ids) {
    Document *document = call->document;
    Arena *scratch = &call->run->scratch;
    const char *tokens_key = arena_printf(scratch, "%stokens", prefix);
    const char *pieces_key = arena_printf(scratch, "%spieces", prefix);
    if (!pieces_key)
        return;
    json_t *tokens = document_set(document, object, tokens_key, json_array());
    json_t *pieces = document_set(document, object, pieces_key, json_array());
    for (size_t i = 0; i < n_ids && run_continue(call->run); i++) {
        document_append(document, tokens, ids[i] == NO_ID ? json_null() : json_integer(ids[i]));
        document_append(document, pieces,
                        ids[i] == NO_ID ? json_null() : texts_piece(call, tokenizer, ids[i]));
    }
}

/* A row's ids, after NO_ID for any memory and with room for `n_more`, in run->scratch. */
static int32_t *copy_row(Run *run, const Batch *batch, size_t row, size_t n_more) {
    const Sequence *sequence = &batch->layout.sequences[row];
    size_t n_slots = batch->n_memory, n_keys = n_slots + sequence->length;
    int32_t *ids = arena_alloc(&run->scratch, n_keys + n_more, sizeof *ids);
    for (size_t i = 0; ids && i < n_keys; i++)
        ids[i] = batch->ids && i >= n_slots ? batch->ids[sequence->first + i - n_slots] : NO_ID;
    return ids;
}

/* Labels the columns of both attentions, as they were when `last` was chosen. */
static void set_keys(Call *call, const Generate *generate, size_t row, const Hypothesis *last,
                     json_t *object) {
    size_t n_prompt = generate->prompt.n_memory + generate->prompt.layout.sequences[row].length;
    int32_t *keys = copy_row(call->run, &generate->prompt, row, last->n_tokens);
    if (!keys)
        return;
    hypothesis_tokens(last, keys + n_prompt);
    set_labels(call, generate->stopping.detokenizer.tokenizer, object, "key_", keys,
               n_prompt + last->n_tokens - 1);
    if (generate->groups)
        document_set(call->document, object, "groups",
                     groups_describe(call->document, &generate->groups[row]));
    if (xl_of(generate->prompt.variant))
        document_set(
            call->document, object, "key_positions",
            xl_memory_key_positions(call->document, &generate->prompt, row, last->n_tokens - 1));
    if (generate->source.layout.n_sequences > 0)
        set_labels(call, generate->model->tokenizer, object, "source_",
                   copy_row(call->run, &generate->source, row, 0),
                   generate->source.layout.sequences[row].length);
}

/* `shapes` has it by its path from the top of the reply or event. `path` leads to the object. */
static void set_tensor(Call *call, const Result *result, const char *path, json_t *object) {
    if (result && path)
        document_set(call->document, object, result->name,
                     document_tensor(call->document,
                                     arena_printf(&call->run->scratch, "%s%s", path, result->name),
                                     result));
}

/* The newest token in a stream, and otherwise all. */
static void set_tokens(Call *call, const Generate *generate, const Hypothesis *last,
                       json_t *object) {
    const Tokenizer *tokenizer = generate->stopping.detokenizer.tokenizer;
    if (generate->is_stream) {
        document_set(call->document, object, "token", json_integer(last->token));
        document_set(call->document, object, "piece", texts_piece(call, tokenizer, last->token));
        return;
    }
    int32_t *tokens = arena_alloc(&call->run->scratch, last->n_tokens, sizeof *tokens);
    if (!tokens)
        return;
    hypothesis_tokens(last, tokens);
    set_labels(call, tokenizer, object, "", tokens, last->n_tokens);
}

const RowResults *generate_set_attention(Call *call, const Generate *generate,
                                         const Generation *generation, size_t row, const char *path,
                                         json_t *object) {
    const Hypothesis *last = generate_last(generation, row);
    set_tokens(call, generate, last, object);
    if (!generate->is_stream || last->n_tokens == 1)
        set_keys(call, generate, row, last, object);
    const RowResults *table = generate_results(call->run, generation, row);
    for (AttentionType type = 0; type < N_ATTENTION_TYPES; type++) {
        set_tensor(call, table->weights[type], path, object);
        set_tensor(call, table->keys[type], path, object);
    }
    return table;
}

static json_t *list_alternatives(Call *call, const Generate *generate, const Hypothesis *step) {
    const Tokenizer *tokenizer = generate->stopping.detokenizer.tokenizer;
    json_t *list = json_array();
    for (size_t i = 0; i < generate->n_alternatives; i++) {
        TokenLogprob each = step->alternatives[i];
        document_append(call->document, list,
                        json_pack("{s:i,s:o,s:o}", "token", each.token, "piece",
                                  texts_piece(call, tokenizer, each.token), "logprob",
                                  generate_logprob(each.logprob)));
    }
    return list;
}

static void set_alternatives(Call *call, const Generate *generate, const Hypothesis *last,
                             json_t *result) {
    Indices positions = generate->select.positions.list;
    const Hypothesis **steps = hypothesis_steps(call->run, last);
    json_t *lists = document_set(call->document, result, "top_logprobs", json_array());
    for (size_t i = 0; i < indices_count(positions, last->n_tokens) && run_continue(call->run);
         i++) {
        size_t at = indices_at(positions, i, last->n_tokens);
        document_append(call->document, lists,
                        at < last->n_tokens ? list_alternatives(call, generate, steps[at])
                                            : json_null());
    }
}

static void set_result(Call *call, const Generate *generate, const Generation *generation,
                       size_t row, json_t *result) {
    Run *run = call->run;
    const Hypothesis *last = generate_last(generation, row);
    const char *path = arena_printf(&run->scratch, "results.%zu.", row);
    call->info->n_generated_tokens += last->n_tokens;
    const Tokenizer *tokenizer = generate->stopping.detokenizer.tokenizer;
    document_set(call->document, result, "text",
                 tokenizer ? document_text(hypothesis_text(run, last)) : json_null());
    document_set(call->document, result, "finish_reason", finish_reason(last));
    const RowResults *table = generate_set_attention(call, generate, generation, row, path, result);
    set_tensor(call, table->logprobs, path, result);
    if (generate->n_alternatives > 0)
        set_alternatives(call, generate, last, result);
}

size_t generate_reply_memory(const Generate *generate, bool lists_logprobs) {
    enum { TENSORS_PER_ROW = 4 };   /* with its other objects */
    enum { LABELS_PER_OBJECT = 4 }; /* an object takes as much as so many tokens' labels */
    const Batch *prompt = &generate->prompt;
    size_t n_rows = prompt->layout.n_sequences;
    size_t n_labels = size_mul(n_rows, prompt->n_memory + 2 * generate->stopping.max_new_tokens);
    n_labels = generate->is_stream
                   ? prompt->n_memory + prompt->layout.longest + generate->source.layout.longest
                   : size_add(n_labels, prompt->layout.n_tokens + generate->source.layout.n_tokens);
    size_t n_objects = generate->n_alternatives + (lists_logprobs ? 1 : 0);
    n_labels = size_add(n_labels,
                        size_mul(generation_count_steps(generate), n_objects * LABELS_PER_OBJECT));
    for (size_t b = 0; generate->groups && b < (generate->is_stream ? 1 : n_rows); b++)
        n_labels = size_add(n_labels, generate->groups[b].n_groups * LABELS_PER_OBJECT);
    return size_add(size_mul(n_labels, DOCUMENT_BYTES_PER_TOKEN),
                    (generate->is_stream ? 1 : n_rows) * TENSORS_PER_ROW *
                        DOCUMENT_BYTES_PER_TENSOR);
}

json_t *generate_usage(Call *call, const Generate *generate, const Generation *generation,
                       size_t n_copies) {
    ReplyInfo *info = call->info;
    info->n_cached_tokens = 0;
    for (size_t row = 0; row < generate->prompt.layout.n_sequences; row += n_copies)
        info->n_cached_tokens += generate_n_cached(generation, row);
    json_int_t n_read = (json_int_t)info->n_input_tokens;
    json_int_t n_new = (json_int_t)info->n_generated_tokens;
    return json_pack("{s:I,s:I,s:I,s:{s:I}}", "prompt_tokens", n_read, "completion_tokens", n_new,
                     "total_tokens", n_read + n_new, "prompt_tokens_details", "cached_tokens",
                     (json_int_t)info->n_cached_tokens);
}

void generate_reply_whole(Call *call, const Generate *generate, Generation *generation) {
    Run *run = call->run;
    while (generate_step(run, generation))
        continue;
    if (run_ok(run))
        generate_warn(call, generate, generation);
    json_t *results = document_put(call->document, "results", json_array());
    for (size_t row = 0; row < generate->prompt.layout.n_sequences && run_continue(run); row++) {
        ArenaMark mark = arena_mark(&run->scratch);
        set_result(call, generate, generation, row,
                   document_append(call->document, results, json_object()));
        arena_release(&run->scratch, mark);
    }
    document_put(call->document, "usage", generate_usage(call, generate, generation, 1));
}

const Hypothesis *token_stream_next(Run *run, TokenStream *stream) {
    for (;;) {
        if (stream->n_steps == 0 || ++stream->row == stream->n_rows) {
            if (!generate_step(run, stream->generation))
                return NULL;
            stream->n_steps++;
            stream->row = 0;
        }
        const Hypothesis *step = generate_last(stream->generation, stream->row);
        if (step->n_tokens == stream->n_steps) {
            stream->n_finished += step->finish != FINISH_NONE;
            return step;
        }
    }
}

typedef struct {
    Generate generate;
    TokenStream tokens;
    Format format;
} Stream;

static bool next_event(Call *call, void *context) {
    Stream *stream = context;
    Document *document = call->document;
    const Tokenizer *tokenizer = stream->generate.stopping.detokenizer.tokenizer;
    const Hypothesis *step = token_stream_next(call->run, &stream->tokens);
    size_t row = stream->tokens.row;
    if (!step)
        return false;
    document->format = stream->format;
    document_put(document, "index", json_integer((json_int_t)row));
    document_put(document, "text", tokenizer ? document_text(step->text.fresh) : json_null());
    document_put(document, "finish_reason", finish_reason(step));
    if (call->info->n_generated_tokens++ == 0 &&
        json_object_update(document->root, call->preamble) != 0)
        error_no_memory(&call->run->error);
    const RowResults *table = generate_set_attention(
        call, &stream->generate, stream->tokens.generation, row, "", document->root);
    set_tensor(call, table->logprobs, "", document->root);
    if (stream->generate.n_alternatives > 0)
        document_put(document, "top_logprobs", list_alternatives(call, &stream->generate, step));
    if (token_stream_has_ended(&stream->tokens)) {
        generate_warn(call, &stream->generate, stream->tokens.generation);
        document_put(document, "usage",
                     generate_usage(call, &stream->generate, stream->tokens.generation, 1));
    }
    if (json_object_size(document->shapes) > 0)
        document_put(document, "shapes", json_incref(document->shapes));
    return true;
}

void generate_reply_stream(Call *call, const Generate *generate, Generation *generation) {
    Stream stream = {
        *generate, {generation, generate->prompt.layout.n_sequences}, call->document->format};
    call->events_context = arena_copy(&call->run->kept, &stream, sizeof stream);
    call->events = next_event;
}

#define IDS SCHEMA_LIST(SCHEMA_NULLABLE("integer"))
#define PIECES SCHEMA_LIST(SCHEMA_NULLABLE("string"))

static const ReplyField PREAMBLE[] = {
    {"model", SCHEMA_TYPE("string"), "The loaded model that answered."},
    REPLY_PRECISION,
    {"config", SCHEMA_TYPE("object"), "The request's `config`, with every default filled in."},
    REPLY_PROMPT,
    {.fields = XL_MEMORY_LENGTHS_REPLY},
    {"seed", SCHEMA_TYPE("integer"), "When sampling, the seed that repeats this reply."},
    {"truncated", SCHEMA_INTEGERS, "With `truncate`, the tokens that each row lost."},
    {0},
};

static const ReplyField COLUMNS[] = {
    {"key_tokens", IDS,
     "The columns of `attention`: the prompt or start token, then every new token but the last. "
     "Null for an embedding or a position in memory."},
    {"key_pieces", PIECES, "Readable text for each of those."},
    {"key_positions", IDS, "With `xl` positions, the position of each."},
    {"source_tokens", IDS, "An encoder-decoder's source: the columns of `cross_attention`."},
    {"source_pieces", PIECES, "Readable text for each of those."},
    {"groups", SCHEMA_OBJECTS,
     "With `reduce.groups`, the columns that stand in place of the prompt's tokens, or the "
     "source's.",
     GROUP_REPLY},
    {"attention_keys", SCHEMA_TENSOR, "With `reduce.top_k`, the column of each weight."},
    {"cross_attention_keys", SCHEMA_TENSOR, "As `attention_keys`."},
    {0},
};

const ReplyField GENERATE_ATTENTION[] = {
    {"tokens", SCHEMA_INTEGERS, "With attention, the new tokens, as /v1/generate gives them."},
    {"pieces", SCHEMA_STRINGS, "Readable text for each."},
    {"token", SCHEMA_TYPE("integer"), "In a stream, the new token."},
    {"piece", SCHEMA_TYPE("string"), "Its readable text."},
    {"attention", SCHEMA_TENSOR, "(L,H,new,S), or in a stream (L,H,keys so far)."},
    {"cross_attention", SCHEMA_TENSOR, "(L,H,new,S), or in a stream (L,H,S), over the source."},
    {.fields = COLUMNS},
    {0},
};

static const ReplyField ALTERNATIVE[] = {
    {"token", SCHEMA_TYPE("integer"), "Its id.", .is_required = true},
    {"piece", SCHEMA_TYPE("string"), "Its readable text.", .is_required = true},
    {"logprob", SCHEMA_TYPE("number"), "As in `logprobs`.", .is_required = true},
    {0},
};

static const ReplyField RESULT[] = {
    {"text", SCHEMA_NULLABLE("string"), "What the new tokens add; null without a tokenizer.",
     .is_required = true},
    {"finish_reason", "{\"enum\":[\"eos\",\"length\",\"stop\"]}", "Why the row ended.",
     .is_required = true},
    {"tokens", SCHEMA_INTEGERS, "The new ones, a closing end token included.", .is_required = true},
    {"pieces", SCHEMA_STRINGS, "Readable text for each.", .is_required = true},
    {"logprobs", SCHEMA_TENSOR,
     "(new): each one's, before temperature, penalties and the checkpoint's rules."},
    {"top_logprobs",
     SCHEMA_LIST("{\"type\":[\"array\",\"null\"],\"items\":" SCHEMA_TYPE("object") "}"),
     "(new,N): the likeliest tokens at each step, best first, each with `token`, `piece` and "
     "`logprob`."},
    {"attention", SCHEMA_TENSOR,
     "(L,H,new,S). Row i is the query that chose token i; zero where a key did not exist yet."},
    {"cross_attention", SCHEMA_TENSOR, "(L,H,new,S), over the source."},
    {.fields = COLUMNS},
    {0},
};

static const ReplyField PROMPT_DETAILS[] = {
    {"cached_tokens", SCHEMA_TYPE("integer"), "Those that the prefix cache had.",
     .is_required = true},
    {0},
};

const ReplyField GENERATE_USAGE[] = {
    {"prompt_tokens", SCHEMA_TYPE("integer"), "The input's tokens.", .is_required = true},
    {"completion_tokens", SCHEMA_TYPE("integer"), "The new ones.", .is_required = true},
    {"total_tokens", SCHEMA_TYPE("integer"), "Their sum.", .is_required = true},
    {"prompt_tokens_details", SCHEMA_TYPE("object"), "Of the input's tokens.", PROMPT_DETAILS},
    {0},
};

const ReplyField GENERATE_REPLY[] = {
    {.fields = PREAMBLE},
    {"results", SCHEMA_OBJECTS, "One for each row.", RESULT},
    {"usage", SCHEMA_TYPE("object"), "The tokens of all rows.", GENERATE_USAGE},
    {0},
};

const ReplyField GENERATE_EVENT[] = {
    {"index", SCHEMA_TYPE("integer"),
     "The row. Its first event also labels the columns, and the very first has what stands beside "
     "`results` in a whole reply.",
     .is_required = true},
    {"token", SCHEMA_TYPE("integer"), "The new token.", .is_required = true},
    {"piece", SCHEMA_TYPE("string"), "Its readable text.", .is_required = true},
    {"text", SCHEMA_NULLABLE("string"), "The next part of the row's text, which may be empty.",
     .is_required = true},
    {"finish_reason", "{\"enum\":[\"eos\",\"length\",\"stop\",null]}",
     "Null but in a row's last event.", .is_required = true},
    {"logprob", SCHEMA_TYPE("number"), "The token's, if `return` lists `logprobs`."},
    {"top_logprobs", SCHEMA_OBJECTS, "The likeliest tokens at this step, best first.", ALTERNATIVE},
    {"attention", SCHEMA_TENSOR, "(L,H,keys so far), of the query that chose the token."},
    {"cross_attention", SCHEMA_TENSOR, "(L,H,S), over the source."},
    {.fields = COLUMNS},
    {.fields = PREAMBLE},
    {"usage", SCHEMA_TYPE("object"), "In the last event, the tokens of all rows.", GENERATE_USAGE},
    {"shapes", SCHEMA_MAP(SCHEMA_INTEGERS), "The shape of each tensor, if there are any."},
    {"warnings", SCHEMA_STRINGS, "What the caller may not have meant."},
    {0},
};
