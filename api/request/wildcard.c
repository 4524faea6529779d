#include "api/request/wildcard.h"

#include <string.h>

bool wildcard_matches(const char *pattern, const char *name, bool *is_any_layer) {
    *is_any_layer = false;
    for (;; pattern++, name++) {
        size_t n_pattern = strcspn(pattern, "."), n_name = strcspn(name, ".");
        if (n_pattern == 1 && *pattern == '*')
            *is_any_layer |= *name >= '0' && *name <= '9';
        else if (n_pattern != n_name || memcmp(pattern, name, n_name) != 0)
            return false;
        pattern += n_pattern;
        name += n_name;
        if (!*pattern || !*name)
            return *pattern == *name;
    }
}
