#include "api/request/forward_reduce.h"

#include "api/request/forward_select.h"
#include "api/request/groups.h"

#define IN(member) offsetof(ForwardReduceRequest, member)
#define REDUCE_PATH(key) PATH_KEY(PATH("reduce"), key)

static const char *const ROW_NAMES[] = {"read", "written", NULL};

const Field FORWARD_REDUCE_FIELDS[] = {
    {NULL, FIELD_GROUP, IN(attention), .fields = REDUCE_FIELDS},
    {"rows", FIELD_CHOICE, IN(rows),
     "Whether a decoder's row of attention belongs to the token that it read, or to the one that "
     "it predicts, as in a word alignment. A row with no known next token is then dropped.",
     .choices = ROW_NAMES},
    {"positions", FIELD_CHOICE, IN(positions),
     "Merges the chosen real tokens of activations and hidden states, leaving an axis of 1. "
     "\"max\" adds `max_positions`.",
     .initial = FIELD_UNSET, .choices = MERGE_NAMES},
    {0},
};

static bool merge_positions(Call *call, Merging merging, Forward *forward) {
    forward->position_merging = merging;
    if (merging && !forward->n_activations && !(forward->wanted & WANTED_STATES))
        document_warn(call->document, "`reduce.positions` has no effect without `activations`, or "
                                      "`hidden_states` in `return`.");
    for (size_t i = 0; merging && i < forward->n_activations; i++) {
        Site site = forward->activations[i];
        Width width = site_form(&forward->model->arch, site).width;
        if (width == WIDTH_KEYS || width == WIDTH_ROUNDS)
            return field_refuse(
                call->run, REDUCE_PATH("positions"), "conflicting_fields",
                "merges vectors of features, and `%s` holds %s.", site_name(site, false).text,
                width == WIDTH_KEYS ? "keys. Merge the queries of `attention` with `reduce.groups`"
                                    : "buckets. Ask for it in a request of its own");
    }
    return true;
}

/* A batch, and the text that it was made of. */
typedef struct {
    const Tokenized *text;
    const Batch *batch;
    size_t shift; /* 1 if a start token stands before the text's own */
    bool is_target;
} Grouping;

/* Groups a batch's tokens as the request says, and lists them under `prefix` and their kind. */
static void merge_tokens(Call *call, const ReduceRequest *request, const Tokenizer *tokenizer,
                         Grouping what, const char *prefix, Groups *groups) {
    Document *document = call->document;
    const Layout *layout = &what.batch->layout;
    const char *name =
        arena_printf(&call->run->kept, "%s%s", prefix, request->words ? "words" : "groups");
    if (!name)
        return;
    if (request->words) {
        document_put(document, name,
                     groups_of_words(call, tokenizer, what.text, what.shift, layout,
                                     what.batch->ids, groups));
    } else if (what.is_target && !groups_apply_to_target(request->groups, what.text)) {
        groups_of_tokens(call->run, layout, groups);
    } else if (groups_resolve(call, request->groups, what.text, what.shift, what.batch, groups)) {
        json_t *rows = document_put(document, name, json_array());
        for (size_t b = 0; b < layout->n_sequences; b++)
            document_append(document, rows, groups_describe(document, &groups->rows[b]));
    }
}

/* How many of a sequence's queries, from the first, predict a token that is known. */
static size_t count_written(const Sequence *sequence, const int32_t *labels) {
    size_t n = sequence->length - sequence->n_trailing;
    if (!labels)
        return n > 0 ? n - 1 : 0;
    while (n > 0 && labels[sequence->first + n - 1] < 0)
        n--;
    return n;
}

/* Those tokens: an encoder-decoder's labels, or else what the decoder reads next. In run->kept. */
static Batch written_tokens(Run *run, const Forward *forward) {
    const Arch *arch = &forward->model->arch;
    const Batch *read = &forward_last_side(forward)->batch;
    bool has_labels = arch->kind == ARCH_ENCODER_DECODER && arch->head.kind == HEAD_VOCABULARY;
    const int32_t *labels = has_labels ? forward->labels : NULL;
    Batch written = {{ARENA_NEW(&run->kept, Sequence, read->layout.n_sequences)}};
    written.ids = read->ids ? ARENA_NEW(&run->kept, int32_t, read->layout.n_tokens) : NULL;
    for (size_t b = 0; b < read->layout.n_sequences && run_ok(run); b++) {
        const Sequence *from = &read->layout.sequences[b];
        Sequence to = {written.layout.n_tokens, count_written(from, labels), b};
        for (size_t i = 0, at = from->first; read->ids && i < to.length; i++, at++)
            written.ids[to.first + i] = labels && labels[at] >= 0 ? labels[at] : read->ids[at + 1];
        layout_append(&written.layout, to);
    }
    return written;
}

/* A decoder alone keeps its groups, and each query joins that of the token after its own. */
static void shift_groups(Run *run, const Groups *read, const Layout *written, Groups *shifted) {
    *shifted = (Groups){ARENA_NEW(&run->kept, RowGroups, written->n_sequences), read->layout};
    for (size_t b = 0; shifted->rows && b < written->n_sequences; b++)
        shifted->rows[b] = (RowGroups){read->rows[b].of_token + 1, written->sequences[b].length,
                                       read->rows[b].n_groups};
}

static void name_rows_as_written(Call *call, const ReduceRequest *request, const Tokenized *text,
                                 Forward *forward) {
    Run *run = call->run;
    size_t stack = arch_last_stack(&forward->model->arch);
    const Tokenizer *tokenizer = model_tokenizer_of(forward->model, stack);
    Side *side = &forward->sides[stack];
    Batch written = written_tokens(run, forward);
    if (written.layout.n_tokens == 0)
        field_error(run, REDUCE_PATH("rows"), "conflicting_fields",
                    "is \"written\", but no row has a next token that is known. Send %s.",
                    stack ? "`target_text`" : "at least two tokens");
    if (!run_ok(run))
        return;
    if (written.ids)
        document_put(call->document, "written_tokens",
                     texts_ids(call, &written.layout, written.ids));
    if (written.ids && tokenizer)
        document_put(call->document, "written_pieces",
                     texts_pieces(call, tokenizer, &written.layout, written.ids));
    if (!forward->reduce.merges_tokens)
        side->written.layout = written.layout;
    else if (stack == 0)
        shift_groups(run, &side->groups, &written.layout, &side->written);
    else
        merge_tokens(call, request, tokenizer, (Grouping){text, &written, 0, true}, "target_",
                     &side->written);
}

/* Under this field of `reduce`, the positions of attention count these `things`. */
static void check_positions(Call *call, const Side *side, size_t stack, const char *field,
                            const char *things) {
    if (side->select.positions.is_mask)
        field_error(call->run, PATH_KEY(PATH(select_name(stack)), "positions"),
                    "conflicting_fields",
                    "finds tokens as they are read, but under `reduce.%s` positions count %s. List "
                    "them.",
                    field, things);
    else
        select_check_positions(call->run, stack, side->select.positions, side_attention_rows(side),
                               things);
}

static void resolve_side(Call *call, const ReduceRequest *request, bool is_written,
                         const Tokenized *text, size_t stack, Forward *forward) {
    Side *side = &forward->sides[stack];
    bool merges = forward->reduce.merges_tokens;
    const char *prefix = stack == 0 ? "" : is_written ? "read_" : "target_";
    /* A target that is named as written is read only by the columns of its own attention. */
    if (merges && (!stack || !is_written || forward->wanted & WANTED(WANT_DECODER_ATTENTION)))
        merge_tokens(call, request, model_tokenizer_of(forward->model, stack),
                     (Grouping){text, &side->batch, stack, stack == 1}, prefix, &side->groups);
    if (is_written && run_ok(call->run))
        name_rows_as_written(call, request, text, forward);
    const char *merged = request->words ? "words" : "groups";
    if ((merges || is_written) && run_ok(call->run))
        check_positions(call, side, stack, merges ? merged : "rows",
                        merges ? merged : "written tokens");
}

static bool check_groups(Call *call, const ReduceRequest *request, const Input *source) {
    Run *run = call->run;
    const char *name = request->words ? "words" : "groups";
    if (request->words && request->groups)
        return field_refuse(run, REDUCE_PATH("groups"), "conflicting_fields",
                            "merges tokens, as `reduce.words` does. Give only one.");
    if (request->words && !source->tokenized.encodings)
        return field_refuse(run, REDUCE_PATH("words"), "conflicting_fields",
                            "needs `text`: ids alone do not say where words begin.");
    return groups_check_memory(run, name, &source->batch);
}

/* Whether to name the decoder's rows as written. */
static bool resolve_rows(Call *call, int rows, const Forward *forward) {
    const Arch *arch = &forward->model->arch;
    unsigned of_decoder = WANTED_PATTERNS & ~(arch_n_stacks(arch) > 1 ? WANTED(WANT_ATTENTION) : 0);
    if (rows == ROWS_READ)
        return false;
    if (arch->kind == ARCH_ENCODER)
        return field_refuse(call->run, REDUCE_PATH("rows"), "unsupported_field",
                            "is \"written\", but an encoder predicts no next token. Remove it.");
    if (forward->wanted & WANTED_PATTERNS && !(forward->wanted & of_decoder))
        document_warn(call->document,
                      "`reduce.rows` has no effect without the decoder's attention in `return`.");
    return forward->wanted & of_decoder;
}

static void warn_if_idle(Call *call, int rows, const Forward *forward) {
    Reduction reduce = forward->reduce;
    if (!forward->position_merging)
        call_warn_if_idle(call, "reduce", forward->wanted & WANTED_PATTERNS,
                          "`attention` in `return`");
    else if (!(forward->wanted & WANTED_PATTERNS) &&
             (reduce.heads || reduce.layers || reduce.merges_tokens || reduce.top_k ||
              rows == ROWS_WRITTEN))
        document_warn(call->document, "Of `reduce`, only `positions` has an effect without "
                                      "`attention` in `return`.");
}

bool reduce_resolve(Call *call, const ForwardReduceRequest *request, const Input *const inputs[2],
                    Forward *forward) {
    size_t last = arch_last_stack(&forward->model->arch);
    forward->reduce = selection_reduction(&request->attention);
    if (!merge_positions(call, selection_merging(request->positions), forward) ||
        (forward->reduce.merges_tokens && !check_groups(call, &request->attention, inputs[0])))
        return false;
    warn_if_idle(call, request->rows, forward);
    bool is_written = resolve_rows(call, request->rows, forward);
    for (size_t stack = 0; stack <= last && run_ok(call->run); stack++)
        resolve_side(call, &request->attention, is_written && stack == last,
                     &inputs[stack]->tokenized, stack, forward);
    return run_ok(call->run);
}

const ReplyField REDUCE_REPLY[] = {
    {"words", SCHEMA_LIST(SCHEMA_STRINGS), "With `reduce.words`, the text of each word."},
    {"groups", SCHEMA_LIST(SCHEMA_OBJECTS),
     "With `reduce.groups`, each one's `text` and `offsets`, which are null for the tokens in no "
     "other."},
    {"target_words", SCHEMA_LIST(SCHEMA_STRINGS),
     "As `words`, for the rows of an encoder-decoder's decoder."},
    {"target_groups", SCHEMA_LIST(SCHEMA_OBJECTS),
     "As `groups`, for the words or sentences of `target_text`."},
    {"written_tokens", SCHEMA_LIST(SCHEMA_INTEGERS),
     "With `reduce.rows` \"written\", the id that each of the decoder's queries predicts."},
    {"written_pieces", SCHEMA_LIST(SCHEMA_STRINGS), "As `pieces`, for those."},
    {"read_words", SCHEMA_LIST(SCHEMA_STRINGS),
     "The columns of `decoder_attention`, where its rows are the words written."},
    {"read_groups", SCHEMA_LIST(SCHEMA_OBJECTS), "The same for groups."},
    {0},
};
