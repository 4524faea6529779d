/* `tokenizer-driver FOLDER` answers each line of JSON with one, and needs no model weights. */
#include <stdio.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "tests/support/tokenizer_answer.h"

/* For {"time": text}: one encoding, without the cost of JSON. */
static json_t *time_encoding(const Tokenizer *tokenizer, const json_t *text, double load_seconds) {
    Run run;
    run_start(&run, NULL);
    Encoding encoding;
    double started = clock_now();
    tokenizer_encode(&run, tokenizer, (Text){json_string_value(text), json_string_length(text)},
                     NULL, &(EncodeOptions){.add_special_tokens = true}, &encoding);
    run_finish(&run);
    return json_pack("{sf sf sI}", "seconds", clock_now() - started, "load_seconds", load_seconds,
                     "tokens", (json_int_t)encoding.n_tokens);
}

int main(int argc, char **argv) {
    Error error = {.message = "usage: tokenizer-driver FOLDER"};
    double started = clock_now();
    Tokenizer *tokenizer = argc == 2 ? tokenizer_load(argv[1], &error) : NULL;
    double load_seconds = clock_now() - started;
    if (!tokenizer) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    for (json_t *question;
         (question = json_loadf(stdin, JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, NULL));) {
        const json_t *timed = json_object_get(question, "time");
        json_t *answer = timed ? time_encoding(tokenizer, timed, load_seconds)
                               : tokenizer_answer(tokenizer, question);
        json_dumpf(answer, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(answer);
        json_decref(question);
    }
    tokenizer_free(tokenizer);
    return EXIT_SUCCESS;
}
