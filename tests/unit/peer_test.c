/* What the server makes of a client: where it is, and what it accepts. */
#include <netdb.h>

#include "server/http/exchange.h"
#include "tests/support/test.h"

/* Only parsed: nothing here opens a socket. */
static const struct {
    const char *text;
    Scope scope;
    const char *written; /* if not as `text` */
} ADDRESSES[] = {
    {"127.8.0.1", SCOPE_LOOPBACK},
    {"::1", SCOPE_LOOPBACK},
    {"::ffff:127.0.0.1", SCOPE_LOOPBACK, "127.0.0.1"},
    {"10.1.2.3", SCOPE_PRIVATE},
    {"172.15.255.255", SCOPE_PUBLIC},
    {"172.16.0.0", SCOPE_PRIVATE},
    {"172.31.255.255", SCOPE_PRIVATE},
    {"172.32.0.0", SCOPE_PUBLIC},
    {"192.168.0.9", SCOPE_PRIVATE},
    {"100.127.0.1", SCOPE_PRIVATE},
    {"fd12::1", SCOPE_PRIVATE},
    {"fe80::1", SCOPE_PRIVATE},
    {"::ffff:203.0.113.5", SCOPE_PUBLIC, "203.0.113.5"},
    {"2001:db8::1", SCOPE_PUBLIC},
    {"0.0.0.0", SCOPE_PUBLIC},
    {"::", SCOPE_PUBLIC},
};

TEST_EACH(addresses_are_placed, COUNT_OF(ADDRESSES)) {
    const char *text = ADDRESSES[row].text, *written = ADDRESSES[row].written;
    struct addrinfo *parsed, hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    ck_assert_int_eq(getaddrinfo(text, "8080", &hints, &parsed), 0);
    Address address = address_of(parsed->ai_addr);
    freeaddrinfo(parsed);
    ck_assert_str_eq(address.text, written ? written : text);
    ck_assert_uint_eq(address.port, 8080);
    ck_assert_int_eq(address.scope, ADDRESSES[row].scope);
}

static const struct {
    const char *header;
    bool takes_gzip;
} ENCODINGS[] = {
    {NULL, false},          {"", false},
    {"gzip", true},         {"br, GZIP ;q=0.5", true},
    {"gzip, br;q=0", true}, {"gzip;q=0, br", false},
    {"gzip;q=0.0", false},  {"gzipped, ;, ,", false},
};

TEST_EACH(gzip_is_sent_only_where_it_is_welcome, COUNT_OF(ENCODINGS)) {
    ck_assert_int_eq(headers_accept_gzip(ENCODINGS[row].header), ENCODINGS[row].takes_gzip);
}
