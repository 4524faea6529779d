#include "api/request/aim.h"

#include "api/request/selection.h"
#include "core/base/size.h"
#include "core/tasks/circuits/contributions.h"

#define IN(member) offsetof(AimRequest, member)

#define SCHEMA_ID "{\"type\":[\"integer\",\"string\"],\"minimum\":0,\"maximum\":2147483647}"
#define SCHEMA_IDS \
    "{\"anyOf\":[" SCHEMA_ID ",{\"type\":\"array\",\"minItems\":1,\"items\":" SCHEMA_ID "}]}"

enum { OF_LOGIT, OF_LOGPROB };
static const char *const OF_NAMES[] = {"logit", "logprob", NULL};

const Field AIM_FIELDS[] = {
    {"position", FIELD_INTEGERS, IN(positions),
     "Whose logit, in the last stack, or a list with one for each row; negative from each row's "
     "own end. Unless given, the last, or for a span head the best. A classifier of rows needs "
     "none.",
     ANY_INDEX, .may_be_one = true},
    {"id", FIELD_ANY, IN(id),
     "The token or class, as its id or its text, or a list with one for each row; each row's "
     "predicted one unless given. Of a span head, 0 (the default) is the start and 1 the end.",
     .schema = SCHEMA_IDS},
    {"versus", FIELD_ANY, IN(versus), "Likewise, the one whose logit is subtracted.",
     .schema = SCHEMA_IDS},
    {"of", FIELD_CHOICE, IN(of), "Whether the score is of logits or of log-probabilities.",
     .choices = OF_NAMES},
    {0},
};

static bool check_count(Run *run, const FieldPath *path, size_t count, size_t n_rows) {
    return count == 1 || count == n_rows ||
           field_refuse(run, path, "shape_mismatch",
                        "has %s, but the batch has %s. Give one for all rows, or one for each.",
                        counted(count, "item").text, counted(n_rows, "row").text);
}

static bool find_class(Run *run, const FieldPath *path, const Model *model, Text text,
                       int64_t *id) {
    static const char *const ends[] = {"start", "end"};
    bool is_span = model->arch.head.kind == HEAD_SPAN;
    const char *const *labels = is_span ? ends : model->labels;
    size_t n_labels = is_span ? COUNT_OF(ends) : model->arch.head.n_outputs;
    WordList known = {0};
    for (*id = 0; (size_t)*id < n_labels; ++*id) {
        if (text_equals(text, text_of(labels[*id])))
            return true;
        word_list_add(&known, labels[*id]);
    }
    return field_refuse(run, path, "invalid_value",
                        "is \"%.60s\", but this model's classes are: %s.", text.data, known.text);
}

static bool is_piece(Run *run, const Tokenizer *tokenizer, int32_t id, Text text) {
    ArenaMark mark = arena_mark(&run->scratch);
    Text piece = tokenizer_piece(&run->scratch, tokenizer, id);
    bool is_same = piece.data && text_equals(piece, text);
    arena_release(&run->scratch, mark);
    return is_same;
}

/* A token as `pieces` shows it, such as "##ing". From the end, since fallback bytes come first. */
static bool find_piece(Run *run, const Tokenizer *tokenizer, Text text, int64_t *id) {
    for (*id = (int64_t)tokenizer_size(tokenizer) - 1; *id >= 0; --*id)
        if (!run_continue_at(run, (size_t)*id) || is_piece(run, tokenizer, (int32_t)*id, text))
            return run_ok(run);
    return false;
}

static bool refuse_pieces(Run *run, const FieldPath *path, const Tokenizer *tokenizer, Text text,
                          const Encoding *encoding) {
    enum { MOST_SHOWN = 12 };
    if (encoding->n_tokens == 0)
        return field_refuse(run, path, "invalid_value",
                            "is \"%.60s\", which makes no token. Give the text of exactly one.",
                            text.data);
    WordList pieces = {0};
    for (size_t i = 0; i < size_min(encoding->n_tokens, MOST_SHOWN) && run_ok(run); i++) {
        int32_t id = encoding->tokens[i].id;
        Text piece = tokenizer_piece(&run->scratch, tokenizer, id);
        const char *shown =
            piece.data ? arena_printf(&run->scratch, "\"%s\" (%d)", piece.data, id) : NULL;
        word_list_add(&pieces, shown ? shown : "");
    }
    if (encoding->n_tokens == 1)
        return field_refuse(run, path, "invalid_value",
                            "is \"%.60s\", which this model reads only as %s. Choose a token that "
                            "it knows.",
                            text.data, pieces.text);
    return field_refuse(run, path, "invalid_value",
                        "is \"%.60s\", which is %zu tokens: %s%s. A logit belongs to one: choose "
                        "the first, or another word.",
                        text.data, encoding->n_tokens, pieces.text,
                        encoding->n_tokens > MOST_SHOWN ? ", ..." : "");
}

static bool find_token(Run *run, const FieldPath *path, const Tokenizer *tokenizer, bool is_target,
                       Text text, int64_t *id) {
    enum { LONGEST = 1024 }; /* bytes, far more than any token has */
    if (text.size > LONGEST)
        return field_refuse(run, path, "invalid_value", "has %zu bytes, but must be one token.",
                            text.size);
    Encoding encoding = {0};
    if (!tokenizer_encode(run, tokenizer, text, NULL, &(EncodeOptions){.is_target = is_target},
                          &encoding))
        return false;
    /* Any unknown word would be [UNK], so a special token counts only by its own spelling. */
    int32_t read = encoding.n_tokens == 1 ? encoding.tokens[0].id : NO_ID;
    bool is_read = read != NO_ID && !tokenizer_is_special(tokenizer, read);
    /* A token of this very text comes first: SentencePiece would read "a" as " a". */
    if (!(is_read && is_piece(run, tokenizer, read, text)) && text.size > 0 &&
        find_piece(run, tokenizer, text, id))
        return true;
    *id = read;
    return is_read || refuse_pieces(run, path, tokenizer, text, &encoding);
}

static bool read_text(Run *run, const FieldPath *path, const Model *model, Text text, int64_t *id) {
    const Arch *arch = &model->arch;
    const Tokenizer *tokenizer = model_tokenizer_of(model, arch_last_stack(arch));
    if (arch->head.kind == HEAD_SPAN || (arch->head.kind != HEAD_VOCABULARY && model->labels))
        return find_class(run, path, model, text, id);
    if (arch->head.kind != HEAD_VOCABULARY || !tokenizer)
        return field_refuse(run, path, "no_tokenizer",
                            "is text, but this model has no names for its outputs. Give an id.");
    return find_token(run, path, tokenizer, arch_n_stacks(arch) > 1, text, id);
}

/* An id as a number, or NO_ID for text. */
static bool read_number(Run *run, const FieldPath *path, const json_t *value, int64_t *id) {
    static const Field number = {.type = FIELD_INTEGER, .max = FIELD_LARGE};
    *id = NO_ID;
    return json_is_string(value) ||
           (json_is_number(value) ? field_read(run, path, value, &number, id)
                                  : field_refuse_value(run, path, "invalid_type", value,
                                                       "an id, or the text of one"));
}

static bool resolve_id(Run *run, const FieldPath *path, const Model *model, const json_t *value,
                       int64_t *id) {
    size_t n_ids = model->arch.head.n_outputs;
    Text text = {json_string_value(value), json_string_length(value)};
    if (text.data && !read_text(run, path, model, text, id))
        return false;
    return *id < (int64_t)n_ids ||
           field_refuse(run, path, "out_of_range",
                        "is %lld, but this model's head has ids from 0 to %zu.", (long long)*id,
                        n_ids - 1);
}

/* With no `forward`, it checks only the types. */
static bool read_ids(Run *run, const char *key, const Forward *forward, const json_t *value,
                     Indices *ids) {
    const FieldPath *whole = PATH_KEY(PATH("attribute"), key);
    bool is_list = json_array_size(value) > 0;
    size_t count = is_list ? json_array_size(value) : 1;
    if (!value ||
        (forward && !check_count(run, whole, count, forward->sides[0].batch.layout.n_sequences)))
        return run_ok(run);
    int64_t *items = ARENA_NEW(&run->kept, int64_t, count);
    *ids = (Indices){items, count};
    for (size_t i = 0; i < count && run_continue(run); i++) {
        const FieldPath *path = is_list ? PATH_ITEM(whole, i) : whole;
        const json_t *item = is_list ? json_array_get(value, i) : value;
        if (read_number(run, path, item, &items[i]) && forward)
            resolve_id(run, path, forward->model, item, &items[i]);
    }
    return run_ok(run);
}

bool aim_check_types(Run *run, const AimRequest *request) {
    return read_ids(run, "id", NULL, request->id, &(Indices){0}) &&
           read_ids(run, "versus", NULL, request->versus, &(Indices){0});
}

static bool check_positions(Run *run, const Layout *layout, Indices positions, bool is_target) {
    const FieldPath *path = PATH_KEY(PATH("attribute"), "position");
    if (positions.count && !check_count(run, path, positions.count, layout->n_sequences))
        return false;
    for (size_t b = 0; b < layout->n_sequences; b++) {
        const Sequence *sequence = &layout->sequences[b];
        int64_t position = scoring_item(positions, b, -1);
        if (positions_at((Indices){&position, 1}, 0, sequence) >= sequence->length)
            return field_refuse(
                run, positions.count > 1 ? PATH_ITEM(path, b) : path, "out_of_range",
                "is %lld, but row %zu of the %s has only %s before its end.%s", (long long)position,
                b, is_target ? "decoder's input" : "input",
                counted(sequence->length - (position < 0 ? sequence->n_trailing : 0), "position")
                    .text,
                is_target ? " It counts in the target: send `target_text` or `target_tokens`."
                          : " Use -1 for each row's last.");
    }
    return true;
}

static bool resolve_positions(Call *call, Indices positions, const char *asker,
                              const Forward *forward, Scoring *scoring) {
    const Arch *arch = &forward->model->arch;
    const Side *side = forward_last_side(forward);
    if (arch->head.kind == HEAD_SEQUENCE) {
        if (positions.count)
            document_warn(call->document, "`attribute.position` has no effect, since this model "
                                          "classifies whole rows.");
        return true;
    }
    if (!positions.count && arch->head.kind == HEAD_SPAN)
        return !(forward->wanted & WANTED_CONTRIBUTIONS) ||
               field_refuse(call->run, PATH_KEY(PATH("attribute"), "position"), "missing_field",
                            "is required for contributions to a span head. Ask for `score` "
                            "first: `attributed` then has the best position.");
    if (!positions.count && !side->mask.causal)
        document_warn(call->document,
                      "`%s` explains each row's last position. To explain another, such as a "
                      "masked token's, give `attribute.position`.",
                      asker);
    scoring->positions = positions;
    return check_positions(call->run, &side->batch.layout, positions, arch_n_stacks(arch) > 1);
}

static bool check_logprob(Run *run, const Forward *forward) {
    const FieldPath *path = PATH_KEY(PATH("attribute"), "of");
    const char *obstacle = forward_why_not(forward->model, WANT_LOGPROBS);
    if (obstacle)
        return field_refuse(run, path, "unsupported_result",
                            "is \"logprob\", which this model cannot give: %s. Remove it.",
                            obstacle);
    return !(forward->wanted & WANTED_CONTRIBUTIONS) ||
           field_refuse(run, path, "conflicting_fields",
                        "is \"logprob\", which is no sum of contributions. Remove it, or measure "
                        "what each part does with `sweep`.");
}

static void warn_of_zero(Document *document, const Scoring *scoring, size_t n_rows) {
    for (size_t b = 0; scoring->ids.count && b < n_rows; b++) {
        if (scoring_item(scoring->ids, b, NO_ID) != scoring_item(scoring->versus, b, NO_ID))
            continue;
        document_warn(document,
                      "`attribute.id` and `versus` are the same in row %zu, so its "
                      "score is 0 whatever the model does.",
                      b);
        return;
    }
}

bool aim_resolve(Call *call, const AimRequest *request, const char *asker, Forward *forward) {
    Run *run = call->run;
    Scoring scoring = {.is_logprob = request->of == OF_LOGPROB};
    if (!read_ids(run, "id", forward, request->id, &scoring.ids) ||
        !read_ids(run, "versus", forward, request->versus, &scoring.versus) ||
        !resolve_positions(call, request->positions, asker, forward, &scoring) ||
        (scoring.is_logprob && !check_logprob(run, forward)))
        return false;
    warn_of_zero(call->document, &scoring, forward->sides[0].batch.layout.n_sequences);
    forward->scoring = arena_copy(&run->kept, &scoring, sizeof scoring);
    return run_ok(run);
}
