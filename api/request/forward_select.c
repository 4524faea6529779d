#include "api/request/forward_select.h"

#define SCHEMA_INDEX "{\"type\":\"integer\",\"minimum\":-2147483647,\"maximum\":2147483647}"
#define SCHEMA_SOME(items) "{\"type\":\"array\",\"minItems\":1,\"items\":" items "}"
#define SCHEMA_POSITIONS                                      \
    "{\"anyOf\":[" SCHEMA_SOME(SCHEMA_INDEX) "," SCHEMA_SOME( \
        SCHEMA_LIST(SCHEMA_INDEX)) ",{\"const\":\"mask\"}]}"

static const Field AS_LIST = {.type = FIELD_INTEGERS, ANY_INDEX};

/* Some may be empty. */
static bool read_lists(Run *run, const FieldPath *path, const json_t *value, List *lists) {
    size_t n_lists = json_array_size(value), n_chosen = 0;
    Indices *items = ARENA_NEW(&run->kept, Indices, n_lists);
    for (size_t b = 0; b < n_lists && run_ok(run); b++) {
        const json_t *list = json_array_get(value, b);
        if (!json_is_array(list) || json_array_size(list) > 0)
            field_read(run, PATH_ITEM(path, b), list, &AS_LIST, &items[b]);
        n_chosen += items[b].count;
    }
    *lists = (List){items, n_lists};
    return run_ok(run) &&
           (n_chosen > 0 || field_refuse(run, path, "empty_input",
                                         "has only empty lists. Give at least one position."));
}

static bool read_positions(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                           void *out) {
    (void)field;
    PositionsRequest *request = out;
    if (json_is_array(json_array_get(value, 0)))
        return read_lists(run, path, value, &request->lists);
    if (json_is_array(value))
        return field_read(run, path, value, &AS_LIST, &request->list);
    Text word = {json_string_value(value), json_string_length(value)};
    request->is_mask = word.data && text_equals(word, text_of("mask"));
    return request->is_mask ||
           field_refuse_value(run, path, "invalid_type", value,
                              "a list of integers, a list of such lists, or \"mask\"");
}

const Field FORWARD_SELECT_FIELDS[] = {
    {NULL, FIELD_GROUP, offsetof(SelectRequest, selection), .fields = LAYER_AND_HEAD_FIELDS},
    {"positions", FIELD_CUSTOM, offsetof(SelectRequest, positions),
     "The query rows of attention and the rows of per-token results: a list, a list for each row, "
     "or \"mask\" for the mask tokens. Negative ones count from each row's last real token.",
     .item_size = sizeof(PositionsRequest), .schema = SCHEMA_POSITIONS, .read = read_positions},
    {"features", FIELD_INTEGERS, offsetof(SelectRequest, selection.features),
     "Indices along the last axis of activations, gradients, hidden states and outputs: neurons, "
     "or dimensions of the stream.",
     ANY_INDEX},
    {0},
};

static bool find_masks(Run *run, const FieldPath *path, const Tokenizer *tokenizer,
                       const Batch *batch, Indices *lists) {
    int32_t mask = tokenizer ? tokenizer_named_id(tokenizer, "mask_token") : NO_ID;
    if (mask == NO_ID || !batch->ids)
        return field_refuse(run, path, "unsupported_field", "is \"mask\", but %s. List positions.",
                            batch->ids ? "this model has no mask token"
                                       : "`embeddings` hold no tokens");
    int64_t *found = ARENA_NEW(&run->kept, int64_t, batch->layout.n_tokens);
    for (size_t b = 0; found && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        size_t count = 0;
        for (size_t i = 0; i < sequence->length; i++)
            if (batch->ids[sequence->first + i] == mask)
                found[sequence->first + count++] = (int64_t)i;
        lists[b] = (Indices){found + sequence->first, count};
        if (count > 0)
            continue;
        const char *spelling = tokenizer_piece(&run->scratch, tokenizer, mask).data;
        return spelling && field_refuse(run, path, "invalid_value",
                                        "is \"mask\", but row %zu has no \"%.60s\".", b, spelling);
    }
    return run_ok(run);
}

static bool resolve_positions(Run *run, const PositionsRequest *request, size_t stack,
                              const Model *model, const Batch *batch, Positions *positions) {
    const FieldPath *path = PATH_KEY(PATH(select_name(stack)), "positions");
    size_t n_rows = batch->layout.n_sequences;
    Indices *lists = request->lists.items;
    if (request->is_mask) {
        lists = ARENA_NEW(&run->kept, Indices, n_rows);
        if (!lists || !find_masks(run, path, model_tokenizer_of(model, stack), batch, lists))
            return false;
    } else if (lists && request->lists.count != n_rows) {
        return field_refuse(run, path, "shape_mismatch",
                            "has %s, but the batch has %s. Give a list for each, or one flat list "
                            "for all.",
                            counted(request->lists.count, "list").text,
                            counted(n_rows, "row").text);
    }
    *positions = (Positions){request->list, lists, request->is_mask};
    for (size_t b = 0; lists && b < n_rows; b++)
        if (lists[b].count > positions->list.count)
            positions->list = lists[b];
    return true;
}

bool select_check_positions(Run *run, size_t stack, Positions positions, const Layout *layout,
                            const char *things) {
    const FieldPath *path = PATH_KEY(PATH(select_name(stack)), "positions");
    if (!positions.of_row)
        return selection_check_positions(run, path, positions.list, layout, (Indices){0}, things);
    for (size_t b = 0; b < layout->n_sequences && run_continue(run); b++)
        if (selection_check_row(run, PATH_ITEM(path, b), positions.of_row[b], layout, b, true,
                                things))
            selection_check_indices(run, PATH_ITEM(path, b), positions.of_row[b], layout->longest,
                                    things);
    return run_ok(run);
}

static void put_positions(Document *document, size_t stack, const Side *side) {
    const Layout *layout = &side->batch.layout;
    json_t *rows = document_put(document, stack ? "target_positions" : "positions", json_array());
    for (size_t b = 0; b < layout->n_sequences && run_continue(document->run); b++) {
        Indices list = side->select.positions.of_row[b];
        json_t *row = document_append(document, rows, json_array());
        for (size_t i = 0; i < list.count; i++)
            document_append(document, row,
                            json_integer((json_int_t)positions_at(list, i, &layout->sequences[b])));
    }
}

bool select_resolve(Call *call, const SelectRequest *request, size_t stack, Forward *forward) {
    Run *run = call->run;
    Side *side = &forward->sides[stack];
    Positions *positions = &side->select.positions;
    side->select = request->selection;
    return selection_check(run, select_name(stack), &side->select, &forward->model->arch, stack) &&
           resolve_positions(run, &request->positions, stack, forward->model, &side->batch,
                             positions) &&
           select_check_positions(run, stack, *positions, &side->batch.layout, "positions");
}

void select_describe(Document *document, const Forward *forward) {
    for (size_t stack = 0; stack < arch_n_stacks(&forward->model->arch); stack++) {
        const Side *side = &forward->sides[stack];
        if (side->select.positions.of_row && side_attention_rows(side) == &side->batch.layout)
            put_positions(document, stack, side);
    }
}

/* `name` is a result that has `width` features, and follows this stack's choice of them. */
static void check_width(Run *run, const Forward *forward, size_t stack, const char *name,
                        size_t width) {
    selection_check_features(run, PATH_KEY(PATH(select_name(stack)), "features"),
                             forward->sides[stack].select.features, name, width);
}

static void check_result(Run *run, const Forward *forward, Want want, size_t stack, size_t width) {
    if (forward->wanted & WANTED(want))
        check_width(run, forward, stack, WANT_NAMES[want], width);
}

static void check_sites(Run *run, const Forward *forward, const Site *sites, size_t n_sites) {
    for (size_t i = 0; i < n_sites && run_continue(run); i++)
        if (forward->sides[sites[i].stack].select.features.count)
            check_width(run, forward, sites[i].stack, site_name(sites[i], false).text,
                        site_form(&forward->model->arch, sites[i]).n_cols);
}

bool select_check_features(Run *run, const Forward *forward) {
    const Arch *arch = &forward->model->arch;
    size_t last = arch_last_stack(arch);
    check_sites(run, forward, forward->activations, forward->n_activations);
    check_sites(run, forward, forward->gradients, forward->n_gradients);
    check_result(run, forward, WANT_OUTPUT, last, arch_d_output(arch));
    check_result(run, forward, WANT_ENCODER_OUTPUT, 0, arch_d_output(arch));
    check_result(run, forward, WANT_HIDDEN_STATES, 0, arch->d_model);
    check_result(run, forward, WANT_DECODER_HIDDEN_STATES, 1, arch->d_model);
    for (size_t layer = 0; layer < arch->n_layers[last] && run_continue(run); layer++)
        check_result(run, forward, WANT_NEURON_CONTRIBUTIONS, last,
                     arch_layer(arch, last, layer)->d_ff);
    return run_ok(run);
}
