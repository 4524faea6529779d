#include "api/request/prompt.h"

#include "api/request/groups.h"

static bool check_start(Run *run, const InputRequest *request, const Generate *generate) {
    if (generate->settings.start.count > 0)
        return true;
    if (generate->model->arch.kind == ARCH_DECODER && request->name)
        return field_refuse(run, PATH(request->name), "missing_field",
                            "needs some text: this model has no start token to generate from.");
    if (generate->model->arch.kind == ARCH_DECODER)
        return run_invalid(run, "missing_field", "tokens",
                           "This model has no start token to generate from. Send a prompt in "
                           "`tokens` or `text`.");
    return run_invalid(run, "unsupported_model", "model",
                       "This model's decoder has no start token. Set `decoder_start_token_id` in "
                       "its generation_config.json, or `bos_id` in a `config`.");
}

static bool start_rows(Run *run, Generate *generate, size_t n_rows) {
    Batch *prompt = &generate->prompt;
    *prompt = (Batch){layout_pack(run, n_rows, NULL, 1), ARENA_NEW(&run->kept, int32_t, n_rows)};
    for (size_t b = 0; prompt->ids && b < n_rows; b++)
        prompt->ids[b] = generate->settings.start.items[0];
    return run_ok(run);
}

/* Appends a row's real tokens to the prompt, or the start token if its text was empty. */
static void pack_row(const Batch *given, size_t b, Generate *generate) {
    Batch *prompt = &generate->prompt;
    const Sequence *sequence = &given->layout.sequences[b];
    size_t first = prompt->layout.n_tokens, at = first;
    if (prompt->ids && sequence->length == 0)
        prompt->ids[at++] = generate->settings.start.items[0];
    for (size_t i = sequence->first; i < sequence->first + sequence->length; i++) {
        if (!batch_is_real(given, i))
            continue;
        if (prompt->ids)
            prompt->ids[at] = given->ids[i];
        else /* in place: a row never moves forwards */
            memmove(view_row(given->embeddings, at), view_row(given->embeddings, i),
                    given->embeddings.n_cols * sizeof(float));
        if (given->positions && prompt->positions)
            prompt->positions[at] = given->positions[i];
        at++;
    }
    layout_append(&prompt->layout, (Sequence){first, at - first, b});
}

/* A cache holds no padding, and a decoder-only model's results are the same without it. */
static bool pack_prompt(Run *run, const Batch *given, Generate *generate) {
    size_t n_rows = given->layout.n_sequences, n_most = given->layout.n_tokens + n_rows;
    Batch *prompt = &generate->prompt;
    *prompt = (Batch){
        .layout = {ARENA_NEW(&run->kept, Sequence, n_rows)},
        .ids = given->embeddings.data ? NULL : ARENA_NEW(&run->kept, int32_t, n_most),
        .embeddings = given->embeddings,
        .positions = given->positions ? ARENA_NEW(&run->kept, int32_t, n_most) : NULL,
    };
    for (size_t b = 0; b < n_rows && run_ok(run); b++)
        pack_row(given, b, generate);
    if (!prompt->ids)
        prompt->embeddings.n_rows = prompt->layout.n_tokens;
    return run_ok(run);
}

static bool check_padding(Run *run, const Batch *batch) {
    for (size_t b = 0; batch->is_padding && b < batch->layout.n_sequences; b++)
        if (batch_first_real(batch, &batch->layout.sequences[b]) ==
            batch->layout.sequences[b].length)
            return field_refuse(run, PATH("attention_mask"), "empty_input",
                                "marks all of row %zu as padding. Mark real tokens with 1.", b);
    return true;
}

static bool read_input(Call *call, const InputRequest *request, const Generate *generate,
                       Input *input) {
    InputRequest *own =
        arena_copy(&call->run->kept, request, sizeof *request); /* `input` points to it */
    if (!own)
        return false;
    const Model *model = generate->model;
    size_t limit = size_min(arch_max_tokens(&model->arch), call->service->limits.max_tokens);
    size_t n_new = generate->stopping.max_new_tokens;
    if (model->arch.kind == ARCH_DECODER) {
        own->text.may_be_empty = true;
        if (own->text.truncate && n_new < limit) /* the cut must leave room for the new tokens */
            own->text.most_tokens = limit - n_new;
    }
    return input_resolve(call, model, own, input) && check_padding(call->run, &input->batch);
}

/* With no limit given, the answer may fill the room that there is. */
static bool check_room(Call *call, const GenerationRequest *request, const char *prompt_name,
                       Generate *generate) {
    const Batch *prompt = &generate->prompt;
    const Arch *arch = &generate->model->arch;
    size_t n_used = prompt->layout.longest, most = call->service->limits.max_tokens;
    for (size_t i = 0; prompt->positions && i < prompt->layout.n_tokens; i++)
        n_used = size_max(n_used, (size_t)prompt->positions[i] + 1);
    size_t limit = size_min(arch_max_tokens(arch), INT32_MAX);
    size_t room = limit - size_min(n_used, limit);
    size_t *n_new = &generate->stopping.max_new_tokens;
    if (request->max_new_tokens == 0)
        return true;
    if (request->max_new_tokens == FIELD_UNSET && room == 0)
        return field_refuse(
            call->run, PATH(prompt_name), "too_many_tokens",
            "fills all %s that this model takes, which leaves no room for an answer. Shorten it.",
            counted(limit, "token").text);
    if (request->max_new_tokens == FIELD_UNSET)
        *n_new = size_max(size_min(room, most - size_min(n_used, most)), 1);
    if (*n_new > room)
        return field_refuse(call->run, PATH(request->limit_name), "too_many_tokens",
                            "is %zu, but this model takes at most %s and the %s uses %zu, "
                            "which leaves room for %zu. %s.",
                            *n_new, counted(limit, "token").text,
                            arch->kind == ARCH_DECODER ? "prompt" : "start token", n_used, room,
                            room ? "Ask for fewer" : "Shorten the prompt");
    size_t n_total = prompt->layout.longest + *n_new;
    return n_total <= most ||
           error_set(&call->run->error, ERROR_LIMIT, "too_many_tokens", request->limit_name,
                     "With `%s` a row could reach %zu tokens, and the limit is %zu "
                     "(--max-tokens). %s.",
                     request->limit_name, n_total, most,
                     prompt->layout.longest < most ? "Ask for fewer" : "Shorten the prompt");
}

/* Each row of a batch of ids alone, n times over. */
static Batch repeat_rows(Run *run, const Batch *batch, size_t n) {
    const Layout *layout = &batch->layout;
    Batch copies = {{ARENA_NEW(&run->kept, Sequence, layout->n_sequences * n)},
                    ARENA_NEW(&run->kept, int32_t, layout->n_tokens * n)};
    for (size_t b = 0; run_ok(run) && b < layout->n_sequences * n; b++) {
        const Sequence *row = &layout->sequences[b / n];
        memcpy(copies.ids + copies.layout.n_tokens, batch->ids + row->first,
               row->length * sizeof *copies.ids);
        layout_append(&copies.layout, (Sequence){copies.layout.n_tokens, row->length, b});
    }
    return copies;
}

/* Each copy draws its own tokens, as any row does. */
static bool make_copies(Call *call, size_t n, Generate *generate) {
    Run *run = call->run;
    size_t n_rows = generate->prompt.layout.n_sequences, limit = call->service->limits.max_batch;
    if (n_rows * n > limit)
        return error_set(&run->error, ERROR_LIMIT, "batch_too_large", "n",
                         "%zu choices for %s would make %zu rows, and the limit is %zu "
                         "(--max-batch). Ask for fewer.",
                         n, counted(n_rows, "prompt").text, n_rows * n, limit);
    generate->prompt = repeat_rows(run, &generate->prompt, n);
    if (generate->source.layout.n_sequences > 0)
        generate->source = repeat_rows(run, &generate->source, n);
    RowGroups *groups = generate->groups ? ARENA_NEW(&run->kept, RowGroups, n_rows * n) : NULL;
    for (size_t b = 0; groups && b < n_rows * n; b++)
        groups[b] = generate->groups[b / n];
    generate->groups = groups;
    return run_ok(run);
}

static bool group_input(Call *call, const json_t *request, const Input *input, Generate *generate) {
    bool has_source = generate->model->arch.kind == ARCH_ENCODER_DECODER;
    if (input->batch.is_padding && !has_source)
        return field_refuse(
            call->run, PATH("attention_mask"), "conflicting_fields",
            "takes tokens out of the text that `reduce.groups` divides. Remove one of the two.");
    Groups groups = {0};
    groups_resolve(call, request, &input->tokenized, 0,
                   has_source ? &generate->source : &generate->prompt, &groups);
    generate->groups = groups.rows;
    return run_ok(call->run);
}

/* input_resolve warns of these beside `tokens` and `embeddings`. The other cases are ours. */
static void warn_of_text_options(Call *call, bool has_input, bool input_is_text,
                                 bool uses_offsets) {
    call_warn_if_idle(call, "add_special_tokens", has_input, "`text`");
    call_warn_if_idle(call, "add_bos", has_input, "`text`");
    call_warn_if_idle(call, "truncate", has_input, "`text`");
    call_warn_if_idle(call, "offset_unit", uses_offsets || (has_input && !input_is_text),
                      "`reduce.groups`");
    if (!has_input)
        chat_warn_if_idle(call);
}

static bool has_empty_row(const Layout *layout) {
    for (size_t b = 0; b < layout->n_sequences; b++)
        if (layout->sequences[b].length == 0)
            return true;
    return false;
}

static bool read_rows(Call *call, const InputRequest *request, bool uses_offsets,
                      Generate *generate, Input *input) {
    static const char *const companions[] = {"text_pair", "attention_mask", "token_type_ids",
                                             "position_ids"};
    Run *run = call->run;
    bool has_source = generate->model->arch.kind == ARCH_ENCODER_DECODER;
    bool needs_input = has_source || input_is_given(request);
    for (size_t i = 0; i < COUNT_OF(companions); i++)
        needs_input |= call_has(call, companions[i]);
    warn_of_text_options(call, needs_input, request->text.text.items || request->chat.messages,
                         uses_offsets);
    if (!needs_input)
        return check_start(run, request, generate) && start_rows(run, generate, 1);

    if (request->token_type_ids.items && generate->model->arch.types_are_tokens)
        return field_refuse(
            run, PATH("token_type_ids"), "unsupported_field",
            "would change this model's results, and new tokens have none. Remove it.");
    if (!read_input(call, request, generate, input))
        return false;
    if ((has_source || has_empty_row(&input->batch.layout)) && !check_start(run, request, generate))
        return false;
    if (!has_source)
        return pack_prompt(run, &input->batch, generate);
    generate->source = input->batch;
    batch_set_padding(&generate->source, input->batch.is_padding);
    return start_rows(run, generate, input->batch.layout.n_sequences);
}

bool prompt_resolve(Call *call, const InputRequest *request, const GenerationRequest *generation,
                    Generate *generate, Input *input) {
    const json_t *groups = generation->reduce.groups;
    *input = (Input){0};
    return read_rows(call, request, groups || generation->has_offsets, generate, input) &&
           check_room(call, generation, request->name, generate) &&
           (!groups || group_input(call, groups, input, generate)) &&
           (generation->n_copies <= 1 || make_copies(call, (size_t)generation->n_copies, generate));
}
