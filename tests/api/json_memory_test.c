/* Fails each of jansson's own allocations in turn, which allocation_test.c cannot reach. */
#include <stdlib.h>

#include "core/io/json_value.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

static size_t failing, count; /* allocations, from 1; none fails while `failing` is 0 */

static void *allocate(size_t size) {
    return failing && ++count == failing ? NULL : malloc(size);
}

TEST(a_document_is_not_blamed_or_misread) {
    /* The parser's buffer grows within the long word, and the number comes after that. */
    Text text = text_of("{\"a\": [\"incomprehensibilities\", 1, {\"b\": 2.5}]}");
    json_set_alloc_funcs(allocate, free);
    for (failing = 1;; failing++) {
        Error error = {0};
        count = 0;
        json_t *value = json_value_parse(text, 0, &error);
        json_decref(value);
        if (count < failing) {
            ck_assert(value && failing > 1);
            return;
        }
        EXPECT(!value && strcmp(error.code, "out_of_memory") == 0, "allocation %zu: %s", failing,
               error.message);
    }
}

static int status_of(const Service *service, const Request *request) {
    Reply *reply = api_handle(service, request);
    int status = reply_info(reply)->status;
    reply_free(reply);
    return status;
}

TEST_EACH(a_request_is_not_blamed_or_half_answered, 2) {
    enum { N_TOKENS = 300 }; /* more than the request's pad has room for */
    char body[2 * N_TOKENS + 32], *end = stpcpy(body, "{\"tokens\":[[1");
    for (size_t i = 1; i < N_TOKENS; i++)
        end = stpcpy(end, ",1");
    stpcpy(end, "]]}");
    const Request requests[] = {{"GET", "/v1/models/gpt2", text_of("")},
                                {"POST", "/v1/detokenize", text_of(body)}};
    json_set_alloc_funcs(allocate, free);
    const Service *service = client_serve("gpt2", NULL);
    for (failing = 1;; failing++) {
        count = 0;
        int status = status_of(service, &requests[row]);
        if (count < failing) {
            ck_assert(status == 200 && failing > 1);
            break;
        }
        EXPECT(status == 503, "allocation %zu: status %d", failing, status);
    }
    failing = 0;
}
