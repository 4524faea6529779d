/* The formatting of a large reply counts against the deadline, and the client's delays do not. */
#include <unistd.h>

#include "core/base/clock.h"
#include "tests/support/api_client.h"
#include "tests/support/test.h"

enum { SECONDS_LEFT = 1 };

static char buffer[4096];

/* Has read the start of a reply. */
static Reply *start(const Service *service, const char *body) {
    Limits limits = LIMITS_DEFAULT;
    Request request = {"POST", "/v1/positional-encoding", text_of(body),
                       clock_now() - limits.timeout + SECONDS_LEFT};
    Reply *reply = api_handle(service, &request);
    ck_assert_int_eq(reply_info(reply)->status, 200);
    ck_assert_int_eq(reply_read(reply, buffer, 8), 8);
    return reply;
}

static ssize_t read_rest(Reply *reply) {
    ssize_t n;
    while ((n = reply_read(reply, buffer, sizeof buffer)) > 0)
        continue;
    return n;
}

TEST(only_a_reply_that_spends_its_own_time_on_formatting_is_cut_off) {
    const Service *service = client_serve(NULL, NULL);
    const char *large = "{\"length\":64,\"d_model\":64}";
    Reply *waiting = start(service, large);
    reply_pause(waiting);
    Reply *working = start(service, large),
          *formatted = start(service, "{\"length\":4,\"d_model\":4}");
    sleep(SECONDS_LEFT);

    ck_assert_int_eq(read_rest(working), -1);
    ck_assert_str_eq(reply_info(working)->error_code, "deadline_exceeded");
    reply_free(working);
    ck_assert_int_eq(read_rest(waiting), 0);
    reply_free(waiting);
    ck_assert_int_eq(read_rest(formatted), 0);
    reply_free(formatted);
}
