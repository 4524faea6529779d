#include "api/request/call.h"

#include "core/io/json_value.h"

bool call_has(const Call *call, const char *key) {
    return json_value_member(call->body, key) != NULL;
}

void call_warn_if_idle(Call *call, const char *key, bool has_effect, const char *needs) {
    if (!has_effect && call_has(call, key))
        document_warn(call->document, "`%s` has no effect without %s.", key, needs);
}

bool call_check_batch(Call *call, const char *param, size_t n_rows) {
    size_t limit = size_max(call->service->limits.max_batch, call->n_rows_promised);
    return n_rows <= limit ||
           error_set(&call->run->error, ERROR_LIMIT, "batch_too_large", param,
                     "`%s` has %zu rows, and the limit is %zu (%s). "
                     "Send them in several requests.",
                     param, n_rows, limit,
                     limit == call->n_rows_promised ? "or --max-batch, if that is more"
                                                    : "--max-batch");
}

bool call_check_tokens(Call *call, const char *param, size_t n_tokens) {
    size_t limit = call->service->limits.max_tokens;
    return n_tokens <= limit || error_set(&call->run->error, ERROR_LIMIT, "too_many_tokens", param,
                                          "`%s` reaches %zu tokens in a row, and the limit is %zu "
                                          "(--max-tokens). Shorten it.",
                                          param, n_tokens, limit);
}
