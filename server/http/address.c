#include "server/http/address.h"

#include <arpa/inet.h>
#include <string.h>

#include "core/base/size.h"

static const struct {
    int family;
    uint8_t prefix[16];
    unsigned n_bits;
    Scope scope;
} RANGES[] = {
    {AF_INET, {127}, 8, SCOPE_LOOPBACK},         {AF_INET, {10}, 8, SCOPE_PRIVATE},
    {AF_INET, {172, 16}, 12, SCOPE_PRIVATE},     {AF_INET, {192, 168}, 16, SCOPE_PRIVATE},
    {AF_INET, {100, 64}, 10, SCOPE_PRIVATE},     {AF_INET, {169, 254}, 16, SCOPE_PRIVATE},
    {AF_INET6, {[15] = 1}, 128, SCOPE_LOOPBACK}, {AF_INET6, {0xfc}, 7, SCOPE_PRIVATE},
    {AF_INET6, {0xfe, 0x80}, 10, SCOPE_PRIVATE},
};

static bool has_prefix(const uint8_t *bytes, const uint8_t *prefix, unsigned n_bits) {
    unsigned n_whole = n_bits / 8, n_rest = n_bits % 8;
    return memcmp(bytes, prefix, n_whole) == 0 &&
           (n_rest == 0 || (bytes[n_whole] ^ prefix[n_whole]) >> (8 - n_rest) == 0);
}

static Address describe(int family, const uint8_t *bytes, in_port_t port) {
    Address address = {.port = ntohs(port), .scope = SCOPE_PUBLIC};
    inet_ntop(family, bytes, address.text, sizeof address.text);
    for (size_t i = 0; i < COUNT_OF(RANGES); i++)
        if (RANGES[i].family == family && has_prefix(bytes, RANGES[i].prefix, RANGES[i].n_bits))
            address.scope = RANGES[i].scope;
    return address;
}

Address address_of(const struct sockaddr *raw) {
    if (raw->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)raw;
        return describe(AF_INET, (const uint8_t *)&v4->sin_addr, v4->sin_port);
    }
    const struct sockaddr_in6 *v6 = (const void *)raw;
    if (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr))
        return describe(AF_INET, v6->sin6_addr.s6_addr + 12, v6->sin6_port);
    return describe(AF_INET6, v6->sin6_addr.s6_addr, v6->sin6_port);
}
