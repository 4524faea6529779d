#include "api/request/spans.h"

#include "core/base/size.h"
#include "core/tasks/spans/windows.h"

const Field SPANS_FIELDS[] = {
    {"stride", FIELD_INTEGER, offsetof(SpansRequest, stride),
     "For `word_logprobs`, `entities` and `answers`: a text past the model's limit is read in "
     "windows that overlap by this many tokens.",
     .initial = FIELD_UNSET, .max = FIELD_LARGE},
    {"doc_stride", FIELD_MISTAKE, 0, "is called `stride` here."},
    {"question", FIELD_MISTAKE, 0,
     "is `text` here, with the passage as `text_pair` and `answers` in `return`."},
    {"aggregation_strategy", FIELD_MISTAKE, 0,
     "is transformers' name. List `entities` in `return`, which are as with \"first\"."},
    {0},
};

/* No model has the heads for two of them. */
typedef struct {
    Want want;
    SpanFinder *find;
    const char *score_name;
} Kind;

static const Kind KINDS[] = {
    {WANT_WORD_LOGPROBS, spans_of_words, "logprob"},
    {WANT_ENTITIES, spans_of_entities, "score"},
    {WANT_ANSWERS, spans_of_answers, "score"},
};

static const Kind *kind_of(const Forward *forward) {
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        if (forward->wanted & WANTED(KINDS[i].want))
            return &KINDS[i];
    return NULL;
}

static bool check_texts(Call *call, const Arch *arch, const char *result) {
    const char *needed = arch_n_stacks(arch) > 1 ? "target_text" : "text";
    bool has_messages = arch_n_stacks(arch) == 1 && call_has(call, "messages");
    if (!call_has(call, needed) && !has_messages)
        return field_refuse(call->run, PATH(needed), "missing_field",
                            "is required for `%s`, which are stretches of it.", result);
    return arch->head.kind != HEAD_SPAN || call_has(call, "text_pair") ||
           field_refuse(call->run, PATH("text_pair"), "missing_field",
                        "is required for `answers`: it is the passage, and `text` the question.");
}

/* Windows have no one pass to show, and their positions are not the text's. */
static bool check_stride(Call *call, const SpansRequest *request, const Forward *forward) {
    static const char *const of_one_pass[] = {"activations",    "gradients",   "sweep",
                                              "masks",          "memory",      "attention_mask",
                                              "token_type_ids", "position_ids"};
    Run *run = call->run;
    const FieldPath *path = PATH("stride");
    if (arch_n_stacks(&forward->model->arch) > 1)
        return field_refuse(run, path, "unsupported_field",
                            "cannot cut an encoder-decoder's source and target alike. Send a row "
                            "for each pair of sentences.");
    if (!kind_of(forward))
        return field_refuse(run, path, "conflicting_fields",
                            "is for `word_logprobs`, `entities` or `answers`. List one of them in "
                            "`return`, or remove it.");
    const char *other = NULL;
    for (Want want = 0; want < N_WANTS; want++)
        if (forward->wanted & ~WANTED_SPANS & WANTED(want))
            other = WANT_NAMES[want];
    for (size_t i = 0; i < COUNT_OF(of_one_pass); i++)
        if (call_has(call, of_one_pass[i]))
            other = of_one_pass[i];
    if (other)
        return field_refuse(run, path, "conflicting_fields",
                            "reads the text in several passes, but `%s` is about one. Remove one "
                            "of the two.",
                            other);
    size_t limit = texts_limit(forward->model);
    return (size_t)request->stride < limit ||
           field_refuse(run, path, "out_of_range",
                        "is %lld, but it is the overlap of windows of %zu tokens. Try %zu.",
                        (long long)request->stride, limit, limit / 4);
}

bool spans_check(Call *call, const SpansRequest *request, const Forward *forward,
                 TextRequest *text) {
    const Arch *arch = &forward->model->arch;
    const Kind *kind = kind_of(forward);
    if (kind && !check_texts(call, arch, WANT_NAMES[kind->want]))
        return false;
    if (request->stride == FIELD_UNSET) {
        text->length_rule = kind && arch_n_stacks(arch) == 1 ? FIT_OR_STRIDE : FIT_MODEL;
        return true;
    }
    text->length_rule = FIT_SERVER;
    if (text->truncate)
        return field_refuse(call->run, PATH("stride"), "conflicting_fields",
                            "reads all of a long text, and `truncate` cuts it. Give only one.");
    return check_stride(call, request, forward);
}

bool spans_check_edits(Run *run, const SpansRequest *request, const Forward *forward) {
    bool has_windows = request->stride != FIELD_UNSET;
    bool masks =
        forward->wanted & WANTED(WANT_WORD_LOGPROBS) && spans_mask_id(forward->model) != NO_ID;
    for (size_t i = 0; (has_windows || masks) && i < forward->edits.count; i++) {
        const Edit *edit = &forward->edits.items[i];
        const FieldPath *path = PATH_ITEM(PATH("edits"), edit->index);
        if (edit_has_sources(edit))
            return field_refuse(run, path, "conflicting_fields",
                                "reads another row, but under %s a row is many passes. Ask for "
                                "that row's activation first, and `set` it.",
                                has_windows ? "`stride`" : "a masked model's `word_logprobs`");
        bool is_along_keys = site_form(&forward->model->arch, edit->site).width == WIDTH_KEYS &&
                             edit->operand.width > 1;
        if (has_windows &&
            (edit->positions.count || edit->operand.n_positions > 1 || is_along_keys))
            return field_refuse(run, path, "conflicting_fields",
                                "differs by position, but under `stride` each window has positions "
                                "of its own. Edit all positions alike, or remove `stride`.");
    }
    return true;
}

/* An answer is two offsets and a score. */
static bool check_values(Run *run, const Forward *forward) {
    const Layout *layout = &forward->sides[0].batch.layout;
    size_t n_values = 0;
    for (size_t b = 0; b < layout->n_sequences; b++)
        n_values += 3 * size_min(forward->top_k, layout->sequences[b].length * LONGEST_ANSWER);
    return n_values <= forward->max_values ||
           error_set(&run->error, ERROR_LIMIT, "too_many_values", "top_k",
                     "`answers` could hold %zu values, and the limit is %zu (--max-values). Give a "
                     "smaller `top_k`.",
                     n_values, forward->max_values);
}

/* A token that stands in for other text is scored as itself, which says nothing of that text. */
static void warn_of_stand_in(Document *document, const Reading *reading, int32_t id,
                             const char *name, const char *consequence) {
    size_t n_rows = reading->forward->sides[0].batch.layout.n_sequences;
    for (size_t b = 0; b < n_rows; b++) {
        const TextRow *row = &reading->rows[b];
        for (size_t i = 0; i < row->n_tokens; i++) {
            Token token = row->tokens[i];
            if (token.id != id || token.sequence < 0)
                continue;
            Quotation place = text_row_quote(row, token.sequence, text_row_range(row, i, i));
            document_warn(
                document,
                "`word_logprobs` count the %s token, first at [%zu, %zu] in row %zu%s. %s", name,
                place.start, place.end, b, place.is_in_pair ? "'s pair" : "", consequence);
            return;
        }
    }
}

static void warn_of_scores(Call *call, const Reading *reading, const Tokenized *text) {
    const Forward *forward = reading->forward;
    const Model *model = forward->model;
    const Side *side = forward_last_side(forward);
    if (model->arch.kind != ARCH_ENCODER && !side->mask.causal)
        document_warn(call->document, "Without a causal mask each token is seen before it is "
                                      "predicted, so `word_logprobs` are far too high.");
    const Tokenizer *tokenizer = model_tokenizer_of(model, arch_last_stack(&model->arch));
    warn_of_stand_in(call->document, reading, tokenizer_unknown_id(tokenizer), "unknown",
                     "It stands for all that the vocabulary lacks, so such words score too high.");
    warn_of_stand_in(call->document, reading, spans_mask_id(model), "mask",
                     "Send the word itself: each token is masked in turn.");
    int32_t start = texts_start_id(model);
    for (size_t b = 0; model->arch.kind == ARCH_DECODER && b < text->layout.n_sequences; b++) {
        if (start == NO_ID || !encoding_lacks_start(&text->encodings[b], start))
            continue;
        if (call_has(call, "memory"))
            document_warn(call->document, "The first word has no `logprob`, since the request that "
                                          "gave `memory` is the one that predicts it.");
        else
            document_warn(call->document,
                          "The first word%s has no `logprob`, since nothing comes before it. Set "
                          "\"add_bos\": true to score it.",
                          reading->window && !reading->stride ? " of each window" : "");
        return;
    }
}

static void put_window_counts(Call *call, const Reading *reading) {
    Document *document = call->document;
    Windows windows = windows_cut(call->run, reading);
    json_t *counts = document_put(document, "windows", json_array());
    for (size_t w = 0, first = 0; w < windows.count; w++) {
        if (w + 1 < windows.count && windows.items[w + 1].row == windows.items[w].row)
            continue;
        document_append(document, counts, json_integer((json_int_t)(w + 1 - first)));
        first = w + 1;
    }
}

static json_t *score_value(const Format *format, double score) {
    if (!isfinite(score))
        return json_null();
    if (format->decimals == FIELD_UNSET)
        return json_real((float)score);
    double scale = pow(10, (double)format->decimals);
    return json_real(nearbyint(score * scale) / scale + 0.0); /* never -0 */
}

static json_t *list_spans(Document *document, const Kind *kind, const TextRow *row,
                          TextSpans spans) {
    json_t *list = json_array();
    for (size_t i = 0; i < spans.count && run_continue_at(document->run, i); i++) {
        TextSpan span = spans.items[i];
        json_t *item = document_append(document, list, json_object());
        if (span.label)
            document_set(document, item, "label", json_string(span.label));
        Quotation quotation = text_row_quote(row, span.sequence, span.range);
        quotation.is_in_pair &= kind->want != WANT_ANSWERS; /* which always are */
        texts_set_quotation(document, item, quotation);
        document_set(document, item, kind->score_name, score_value(&document->format, span.score));
    }
    return list;
}

/*
 * In run->scratch. Padding is part of no entity or answer, but leaves its word without a score. A
 * start token that the text spells out, as a chat template does, needs none.
 */
static const TextRow *read_rows(Run *run, const Forward *forward, const Tokenized *text) {
    const Model *model = forward->model;
    const Batch *batch = &forward_last_side(forward)->batch;
    TextRow *rows = ARENA_NEW(&run->scratch, TextRow, batch->layout.n_sequences);
    for (size_t b = 0; rows && b < batch->layout.n_sequences; b++) {
        if (!texts_read_row(run, text, 0, &batch->layout.sequences[b], &rows[b]))
            return NULL;
        if (!(forward->wanted & WANTED(WANT_WORD_LOGPROBS)))
            texts_hide_padding(batch, b, &rows[b]);
        else if (model->arch.kind == ARCH_DECODER && rows[b].tokens->id == texts_start_id(model))
            rows[b].tokens->sequence = -1;
    }
    return rows;
}

bool spans_answer(Call *call, const SpansRequest *request, const Forward *forward,
                  const Tokenized *text) {
    Run *run = call->run;
    const Kind *kind = kind_of(forward);
    if (!kind || (kind->want == WANT_ANSWERS && !check_values(run, forward)))
        return false;
    ArenaMark mark = arena_mark(&run->scratch);
    Reading reading = {forward, read_rows(run, forward, text), .n_answers = forward->top_k};
    if (request->stride != FIELD_UNSET) {
        reading.window = texts_limit(forward->model);
        reading.stride = (size_t)request->stride;
        put_window_counts(call, &reading);
    }
    if (kind->want == WANT_WORD_LOGPROBS && reading.rows)
        warn_of_scores(call, &reading, text);
    const TextSpans *spans = run_ok(run) ? kind->find(run, &reading) : NULL;
    json_t *lists = document_put(call->document, WANT_NAMES[kind->want], json_array());
    for (size_t b = 0; spans && b < text->layout.n_sequences && run_continue(run); b++)
        document_append(call->document, lists,
                        list_spans(call->document, kind, &reading.rows[b], spans[b]));
    arena_release(&run->scratch, mark);
    return reading.has_blind_query;
}

#define SCHEMA_SPANS(required, properties)                                                      \
    SCHEMA_ROWS("{\"type\":\"object\",\"required\":[\"text\",\"offsets\"," required             \
                "],\"properties\":{\"text\":{\"type\":\"string\"},\"offsets\":" SCHEMA_INTEGERS \
                ",\"in_pair\":{\"const\":true}," properties "}}")
#define SCORE_PROPERTY "\"score\":" SCHEMA_TYPE("number")

const ReplyField SPANS_REPLY[] = {
    {"word_logprobs", SCHEMA_SPANS("\"logprob\"", "\"logprob\":" SCHEMA_NULLABLE("number")),
     "For each row, its words between spaces, each with the sum of its tokens' log-probabilities, "
     "or null if one has none. A masked-token model's are pseudo-log-likelihoods."},
    {"entities",
     SCHEMA_SPANS("\"label\",\"score\"", "\"label\":" SCHEMA_TYPE("string") "," SCORE_PROPERTY),
     "For each row, the runs of whole words that a token classifier labels."},
    {"answers", SCHEMA_SPANS("\"score\"", SCORE_PROPERTY),
     "For each row, the `top_k` best spans of `text_pair`, best first."},
    {"windows", SCHEMA_INTEGERS, "With `stride`, how many each row was read in."},
    {0},
};
