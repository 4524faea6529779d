#include "core/base/text.h"

#include <ctype.h>
#include <stdio.h>

#include "core/base/size.h"

Text text_skip_bom(Text text) {
    Text mark = text_of("\xEF\xBB\xBF");
    return text_has_prefix(text, mark) ? text_slice(text, mark.size, text.size) : text;
}

bool text_starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *string, const char *suffix) {
    size_t size = strlen(string), n_suffix = strlen(suffix);
    return size >= n_suffix && strcmp(string + size - n_suffix, suffix) == 0;
}

enum { LONGEST_WORD = 96 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edit distance, ignoring case, in which swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, const char *b) {
    size_t n_a = strnlen(a, LONGEST_WORD), n_b = strnlen(b, LONGEST_WORD);
    size_t rows[3][LONGEST_WORD + 1] = {0};
    for (size_t i = 0; i <= n_a; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= n_b; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            row[j] = size_min(size_min(above[j], row[j - 1]) + 1,
                              above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = size_min(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[n_a % 3][n_b];
}

/*
 * Whether one word is a slip for the other, or a part of it, as `layers` is of `num_layers`. Parts
 * that both start with, such as "--max-" or "/v1/", would make any two words seem alike.
 */
static bool is_close(const char *a, const char *b, size_t distance) {
    enum { SHORTEST_PART = 3, LETTERS_PER_SLIP = 3 };
    size_t start = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        if (!isalnum((unsigned char)a[i]))
            start = i + 1;
    a += start;
    b += start;
    size_t n_a = strnlen(a, LONGEST_WORD), n_b = strnlen(b, LONGEST_WORD);
    if (LETTERS_PER_SLIP * distance <= size_max(n_a, n_b))
        return true;
    return size_min(n_a, n_b) >= SHORTEST_PART && n_a < LONGEST_WORD &&
           (strcasestr(a, b) || strcasestr(b, a));
}

void nearest_offer(Nearest *nearest, const char *known) {
    size_t distance = edit_distance(nearest->word, known);
    bool is_near = is_close(nearest->word, known, distance);
    bool is_better = is_near == nearest->is_close ? distance < nearest->distance : is_near;
    if (!nearest->best[0] || is_better) {
        snprintf(nearest->best, sizeof nearest->best, "%s", known);
        nearest->distance = distance;
        nearest->is_close = is_near;
    }
}

Hint nearest_hint(const Nearest *nearest) {
    Hint hint = {""};
    if (nearest->is_close)
        snprintf(hint.text, sizeof hint.text, " Did you mean `%s`?", nearest->best);
    return hint;
}

Counted counted(size_t n, const char *noun) {
    Counted out;
    snprintf(out.text, sizeof out.text, "%zu %s%s", n, noun, n == 1 ? "" : "s");
    return out;
}

void word_list_add(WordList *list, const char *word) {
    size_t used = strlen(list->text), room = sizeof list->text - used;
    if (!text_ends_with(list->text, "..."))
        snprintf(list->text + used, room, "%s%s", used ? ", " : "",
                 strlen(word) + sizeof ", , ..." <= room ? word : "...");
}
