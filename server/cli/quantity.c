/* The numbers of flags, as operators write them: 8, 64M, 32MiB, 1.5GB, 500ms, 1e-9. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "server/cli/flags.h"

typedef struct {
    const char *suffix;
    double worth;
} Unit;

/* Units for printing come first, largest first, down to the one worth 1. */
static const Unit COUNT_UNITS[] = {{"G", 0x1p30}, {"M", 0x1p20}, {"", 1}, {"K", 0x1p10}, {0}};
static const Unit BYTE_UNITS[] = {
    {"GiB", 0x1p30}, {"MiB", 0x1p20}, {"KiB", 0x1p10}, {"B", 1},    {"", 1},
    {"Gi", 0x1p30},  {"Mi", 0x1p20},  {"Ki", 0x1p10},  {"GB", 1e9}, {"MB", 1e6},
    {"G", 0x1p30},   {"M", 0x1p20},   {"K", 0x1p10},   {"kB", 1e3}, {0}};
static const Unit SECOND_UNITS[] = {{"s", 1}, {"", 1}, {"ms", 1e-3}, {"m", 60}, {"h", 3600}, {0}};
static const Unit NO_UNITS[] = {{"", 1}, {0}};

static const Unit *const UNITS[] = {[FLAG_COUNT] = COUNT_UNITS,
                                    [FLAG_BYTES] = BYTE_UNITS,
                                    [FLAG_SECONDS] = SECOND_UNITS,
                                    [FLAG_REAL] = NO_UNITS};

bool quantity_parse(FlagType type, const char *text, double *value) {
    /* strtod alone would also take signs, "inf" and hexadecimal. */
    const char *suffix = text + strspn(text, "0123456789.");
    if (type == FLAG_REAL && suffix > text)
        suffix += strspn(suffix, "eE+-0123456789");
    char *end;
    double number = strtod(text, &end);
    if (end == text || end != suffix)
        return false;
    for (const Unit *unit = UNITS[type]; unit->suffix; unit++) {
        if (strcasecmp(suffix, unit->suffix) != 0)
            continue;
        double exact = number * unit->worth;
        *value = type == FLAG_SECONDS || type == FLAG_REAL ? exact : round(exact);
        return (*value == exact || unit->worth > 1) && *value <= (double)(SIZE_MAX / 4);
    }
    return false;
}

QuantityText quantity_text(FlagType type, double value) {
    const Unit *unit = UNITS[type];
    while (unit->worth > 1 && (value == 0 || fmod(value, unit->worth) != 0))
        unit++;
    QuantityText result;
    for (int n_digits = DBL_DIG; n_digits <= DBL_DECIMAL_DIG; n_digits++) {
        snprintf(result.text, sizeof result.text, "%.*g%s", n_digits, value / unit->worth,
                 unit->suffix);
        if (strtod(result.text, NULL) == value / unit->worth)
            break;
    }
    return result;
}
