#include "server/cli/flags.h"
#include "tests/support/test.h"

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

static char *NONE[] = {NULL};
static Error error;
static Arena arena = {.error = &error};

static Options parsed(char **words, char **variables) {
    Options options;
    EXPECT(options_parse(&options, COMMAND_SERVE, words, variables, &arena, &error), "%s",
           error.message);
    return options;
}

static const struct {
    FlagType quantity;
    const char *text;
    double value; /* negative: refused */
} QUANTITIES[] = {
    {FLAG_COUNT, "0", 0},        {FLAG_COUNT, "64M", 67108864},
    {FLAG_COUNT, "010", 10},     {FLAG_COUNT, "2.5", -1},
    {FLAG_COUNT, "-1", -1},      {FLAG_COUNT, "0x10", -1},
    {FLAG_COUNT, "1e3", -1},     {FLAG_COUNT, "8MiB", -1},
    {FLAG_COUNT, "", -1},        {FLAG_COUNT, "99999999999999999999", -1},
    {FLAG_BYTES, "1000", 1000},  {FLAG_BYTES, "32MiB", 33554432},
    {FLAG_BYTES, "2gi", 0x1p31}, {FLAG_BYTES, "1.5GB", 1.5e9},
    {FLAG_BYTES, "0.1KiB", 102}, {FLAG_BYTES, "MiB", -1},
    {FLAG_BYTES, "1.2.3", -1},   {FLAG_BYTES, "99999999999G", -1},
    {FLAG_SECONDS, ".5", 0.5},   {FLAG_SECONDS, "250ms", 0.25},
    {FLAG_SECONDS, "2m", 120},   {FLAG_SECONDS, "inf", -1},
    {FLAG_REAL, "3e-4", 3e-4},   {FLAG_REAL, "0.30000000000000004", 0.1 + 0.2},
    {FLAG_REAL, "1e", -1},       {FLAG_REAL, "1e999", -1},
    {FLAG_REAL, "-0.1", -1},     {FLAG_REAL, "nan", -1},
};

TEST_EACH(quantities_are_read_and_written, COUNT_OF(QUANTITIES)) {
    FlagType quantity = QUANTITIES[row].quantity;
    double value = -1, again = -1;
    bool is_read = quantity_parse(quantity, QUANTITIES[row].text, &value);
    ck_assert_int_eq(is_read, QUANTITIES[row].value >= 0);
    if (!is_read)
        return;
    ck_assert_double_eq(value, QUANTITIES[row].value);
    ck_assert(quantity_parse(quantity, quantity_text(quantity, value).text, &again));
    ck_assert_double_eq(again, value);
}

TEST(every_limit_has_its_flag) {
    Limits limits =
        parsed(WORDS("--max-body", "1", "--max-depth=2", "--max-batch=3", "--max-tokens=4",
                     "--max-values=5", "--max-memory=6", "--max-parameters=7", "--timeout=8"),
               NONE)
            .limits;
    ck_assert_mem_eq(&limits, (&(Limits){1, 2, 3, 4, 5, 6, 7, 8}), sizeof limits);
}

TEST(a_flag_replaces_its_variable_even_a_list_or_a_wrong_one) {
    Options options = parsed(WORDS("--model", "a,b", "--port", "1", "--threads", "auto"),
                             WORDS("ATTND_MODEL=c", "ATTND_PORT=x", "ATTND_LOG_FORMAT=json"));
    ck_assert_uint_eq(options.models.count, 1);
    ck_assert_str_eq(options.models.items[0], "a,b");
    ck_assert_uint_eq(options.port, 1);
    ck_assert_uint_eq(options.threads, OPTION_AUTO);
    ck_assert_uint_eq(options.log_format, LOG_JSON);
}

TEST(a_switch_takes_no_word_but_has_a_variable) {
    Options options;
    ck_assert(options_parse(&options, COMMAND_TRAIN,
                            WORDS("--resume", "--dropout", "0.25", "--overwrite=false"),
                            WORDS("ATTND_OVERWRITE=1", "ATTND_JOIN_LINES=true"), &arena, &error));
    ck_assert(options.train.resumes && !options.train.overwrites);
    ck_assert(options.train.recipe.joins_lines);
    ck_assert_double_eq(options.train.recipe.dropout, 0.25);
}

TEST(a_list_variable_is_split_at_commas) {
    StringList models = parsed(NONE, WORDS("ATTND_MODEL= a=b c ,,d,")).models;
    ck_assert_uint_eq(models.count, 2);
    ck_assert_str_eq(models.items[0], "a=b c");
    ck_assert_str_eq(models.items[1], "d");
    arena_free(&arena);
}

TEST(what_kubernetes_sets_and_empty_variables_are_ignored) {
    Options options = parsed(
        NONE, WORDS("ATTND_PORT_80_TCP_PORT=80", "ATTND_PORT=tcp://10.0.0.7:80", "ATTND_API_KEY="));
    ck_assert_uint_eq(options.port, 8080);
    ck_assert_ptr_null(options.api_key);
}

static const struct {
    char *words[3], *variables[2];
    const char *message;
} MISTAKES[] = {
    {{"--max-boddy=1"}, {0}, "Unknown flag --max-boddy. Did you mean --max-body?"},
    {{"--apikey=secret"}, {0}, "Unknown flag --apikey. Did you mean --api-key?"},
    {{"--zzzzzzzzzzzz"}, {0}, "--help lists them"},
    {{"--port", "65536"}, {0}, "--port: 65536 is too large; the most is 65535."},
    {{"--threads", "0"}, {0}, "--threads: 0 is too small; the least is 1."},
    {{"--max-body", "auto"}, {0}, "--max-body: \"auto\" is not a size"},
    {{"--log-format", "js"}, {0}, "not one of text|json|none"},
    {{"--api-key", ""}, {0}, "--api-key needs a value"},
    {{"--api-key", "--port=1"}, {0}, "--api-key needs a value"},
    {{0}, {"ATTND_TIMEOUT=soon"}, "ATTND_TIMEOUT: \"soon\" is not a time"},
};

TEST_EACH(mistakes_are_explained, COUNT_OF(MISTAKES)) {
    Options options;
    Error found = {0};
    ck_assert(!options_parse(&options, COMMAND_SERVE, MISTAKES[row].words, MISTAKES[row].variables,
                             &arena, &found));
    EXPECT_CONTAINS(found.message, MISTAKES[row].message);
}

TEST(a_list_has_a_bound) {
    char *words[STRING_LIST_CAPACITY + 2] = {0};
    for (size_t i = 0; i <= STRING_LIST_CAPACITY; i++)
        words[i] = "--model=m";
    ck_assert_uint_eq(parsed(words + 1, NONE).models.count, STRING_LIST_CAPACITY);
    Options options;
    Error found = {0};
    ck_assert(!options_parse(&options, COMMAND_SERVE, words, NONE, &arena, &found));
    EXPECT_CONTAINS(found.message, "at most 64");
}
