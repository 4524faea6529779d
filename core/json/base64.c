#include "core/json/base64.h"

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static char *encode_group(char *out, uint32_t group) {
    out[0] = ALPHABET[group >> 18];
    out[1] = ALPHABET[group >> 12 & 63];
    out[2] = ALPHABET[group >> 6 & 63];
    out[3] = ALPHABET[group & 63];
    return out + 4;
}

char *base64_encode(char *out, const uint8_t *bytes, size_t n_bytes) {
    for (; n_bytes >= 3; bytes += 3, n_bytes -= 3)
        out = encode_group(out, (uint32_t)(bytes[0] << 16 | bytes[1] << 8 | bytes[2]));
    if (n_bytes > 0) {
        out = encode_group(out, (uint32_t)(bytes[0] << 16 | (n_bytes > 1 ? bytes[1] << 8 : 0)));
        memset(out - (3 - n_bytes), '=', 3 - n_bytes);
    }
    return out;
}

static int digit_of(char c) {
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    return c == '+' || c == '-' ? 62 : c == '/' || c == '_' ? 63 : -1;
}

bool base64_decode(Text text, uint8_t *out, size_t *n_bytes) {
    uint32_t bits = 0;
    size_t n_bits = 0, n_out = 0;
    bool has_ended = false;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        has_ended |= c == '=';
        if (c == '=' || c == '\n' || c == '\r')
            continue;
        int digit = digit_of(c);
        if (digit < 0 || has_ended) {
            *n_bytes = i;
            return false;
        }
        bits = (bits & 0xff) << 6 | (uint32_t)digit;
        if ((n_bits += 6) >= 8)
            out[n_out++] = (uint8_t)(bits >> (n_bits -= 8));
    }
    *n_bytes = n_out;
    return true;
}
