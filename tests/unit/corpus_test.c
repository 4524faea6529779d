#include <iconv.h>
#include <stdio.h>
#include <unistd.h>

#include "core/text/learn/learn.h"
#include "core/train/dataset.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

#define BYTES(literal) \
    { literal, sizeof(literal) - 1 }
#define BOM "\xEF\xBB\xBF"

static Run run;
static Corpus corpus;

/* `source` may have no data. */
static bool read_corpus(Text source, Text target) {
    static Path paths[2];
    run_start(&run, NULL);
    if (source.data)
        paths[0] = temp_folder_write("source", source.data, source.size);
    paths[1] = temp_folder_write("target", target.data, target.size);
    return corpus_read(&run, source.data ? paths[0].text : NULL, paths[1].text, READING_CLEANED,
                       &corpus);
}

/* With a bar after each. */
static void expect_lines(const Lines *lines, const char *expected) {
    EXPECT(run_ok(&run), "%s", run.error.message);
    const char *found = "";
    for (const Text *line = lines->lines; line < lines->lines + lines->n_lines; line++)
        found = arena_printf(&run.kept, "%s%.*s|", found, (int)line->size, line->data);
    ck_assert_str_eq(found, expected);
}

static const char *const SAVED[] = {
    "one\n\n größe 上 🙂\n",
    "one\n\n größe 上 🙂",
    "one\r\n\r\n größe 上 🙂\r\n",
    "one\r\r größe 上 🙂\r",
    "one\r\r\n\r\r\n größe 上 🙂\r\r\n",
    "one \t\r\n \t\xC2\xA0\n größe 上 🙂\r",
    "one\r\r größe 上 🙂\r\n",
    "one\n\r\n\r größe 上 🙂\n\r",
    "one\n\n größe\r上 🙂\n",
    "one\n\n gro\xCC\x88ße 上 🙂\n",
    (BOM "one\n\n größe 上 🙂\n"),
    (BOM "one\r\n" BOM "\r\n" BOM " größe 上 🙂"),
};
static const char *const ENCODINGS[] = {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};

TEST_EACH(every_way_of_saving_reads_like_the_clean_file, COUNT_OF(SAVED) * COUNT_OF(ENCODINGS)) {
    char bytes[200], *out = bytes, *in = (char *)SAVED[(size_t)row % COUNT_OF(SAVED)];
    size_t n_in = strlen(in), room = sizeof bytes;
    iconv_t converter = iconv_open(ENCODINGS[(size_t)row / COUNT_OF(SAVED)], "UTF-8");
    ck_assert_uint_eq(iconv(converter, &in, &n_in, &out, &room), 0);
    iconv_close(converter);
    read_corpus((Text){0}, (Text){bytes, sizeof bytes - room});
    expect_lines(&corpus.target, "one|| größe 上 🙂|");
}

static const struct {
    Text bytes;
    const char *words;
} REFUSALS[] = {
    {BYTES(""), "target has no text"},
    {BYTES(BOM "\r\n \n"), "target has no text"},
    {BYTES("one\r\ngr\xF6\xDF\r\n"),
     "target: line 2 is not valid UTF-8 at character 3 (byte 0xF6)"},
    {BYTES("one\n\nö\xE4\xB8"), "target: line 3 is not valid UTF-8 at character 2"},
    {BYTES("\xED\xA0\x80"), "target: line 1 is not valid UTF-8"},
    {BYTES("one\ntwo\0\n"), "target: line 2 has a NUL at character 4"},
    {BYTES("\x1F\x04\x40\x04\x38\x04\n\0"), "UTF-16 without a byte order mark"},
    {BYTES("\xFF\xFEx\0\n\0\x3D\xD8y\0"), "target: line 2 is not valid UTF-16 at character 1"},
    {BYTES("\xFF\xFEx\0\n\0\x42\xDE"), "target: line 2 is not valid UTF-16"},
    {BYTES("\xFE\xFF\0x\0"), "target: line 1 is not valid UTF-16 at character 2"},
    {BYTES("\0\0\xFE\xFF\xFF\xFF\xFF\xFF"), "target: line 1 is not valid UTF-32"},
    {BYTES("\x1F\x8B\x08\0"), "target is cut off"},
    {BYTES("PK\3\4\x14\0"), "zip archive"},
};

TEST_EACH(what_is_not_text_is_refused_with_its_line, COUNT_OF(REFUSALS)) {
    ck_assert(!read_corpus((Text){0}, REFUSALS[row].bytes));
    EXPECT_CONTAINS(run.error.message, REFUSALS[row].words);
}

TEST(a_pipe_is_read_to_its_end) {
    enum { N_LINES = 50000 };
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    if (fork() == 0) {
        for (size_t i = 0; i < N_LINES; i++)
            dprintf(ends[1], "%zu\n", i);
        _exit(0);
    }
    close(ends[1]);
    run_start(&run, NULL);
    ck_assert(corpus_read(&run, NULL, arena_printf(&run.kept, "/dev/fd/%d", ends[0]),
                          READING_CLEANED, &corpus));
    ck_assert_uint_eq(corpus.target.n_lines, N_LINES);
    ck_assert_mem_eq(corpus.target.lines[N_LINES - 1].data, "49999", 5);
}

static const char *const PAIRINGS[][4] = {
    {"a\n\nc\n", "A\nB\n\n", "a||c|", "A|B||"},
    {"a\n\nc\n\n\n", "A\nB\nC", "a||c|", "A|B|C|"},
    {"a\nb\n", "\nA\n\nB\n", "|a||b|", "|A||B|"},
    {"a\n\nb\n", "A\nB\n\n\n", "a|b|||", "A|B|||"},
};

TEST_EACH(blank_lines_do_not_shift_the_pairs, COUNT_OF(PAIRINGS)) {
    read_corpus(text_of(PAIRINGS[row][0]), text_of(PAIRINGS[row][1]));
    expect_lines(&corpus.source, PAIRINGS[row][2]);
    expect_lines(&corpus.target, PAIRINGS[row][3]);
}

static const struct {
    const char *source, *target;
    size_t line;
} DOUBTS[] = {
    {"\na\nb\n", "A\nB\n\n", 2},
    {"a\n\nb\nc\nd\n", "A\nB\nC\n\nD\n", 3},
    {"a\n\nc\n", "A\nB\nC\n", 0}, /* a translation has no source */
    {"a\n\nb\n", "A\n\nB\n", 0},
    {"a\n\nb\nc\n", "A\nB\n\nC\n", 0}, /* a pair is lost, and none is wrong */
};

TEST_EACH(pairs_that_stray_blank_lines_may_have_shifted_are_noticed, COUNT_OF(DOUBTS)) {
    ck_assert(read_corpus(text_of(DOUBTS[row].source), text_of(DOUBTS[row].target)));
    ck_assert_uint_eq(corpus.first_doubtful, DOUBTS[row].line);
}

TEST(unequal_line_counts_are_refused) {
    ck_assert(!read_corpus(text_of("a\nb\rc\n"), text_of("A\nB\nC\n")));
    EXPECT_CONTAINS(run.error.message, "target has 3 lines, but ");
    EXPECT_CONTAINS(run.error.message, "source has 2, so line 3 has no partner");
    EXPECT_CONTAINS(run.error.message, "carriage return in line 2");
}

TEST(a_stray_return_in_each_file_shifts_no_pair) {
    read_corpus(text_of("a\ra\nb\nc\n"), text_of("A\nB\nC\rC\n"));
    expect_lines(&corpus.source, "a a|b|c|");
    expect_lines(&corpus.target, "A|B|C C|");
    ck_assert_uint_eq(corpus.target.first_stray_return, 3);
}

TEST(no_other_separator_ends_a_line) {
#define SEPARATED "a\vb\fc\x1C-\xC2\x85-\xE2\x80\xA8-\xE2\x80\xA9-"
    read_corpus((Text){0}, text_of(SEPARATED "\nd\n"));
    expect_lines(&corpus.target, SEPARATED "|d|");
}

TEST(the_verbatim_reading_splits_at_every_return_and_does_not_normalize) {
    run_start(&run, NULL);
    Lines lines;
    lines_split(&run.kept, "", text_of("a\ro\xCC\x88\n\rc\n"), READING_VERBATIM, &lines);
    expect_lines(&lines, "a|o\xCC\x88||c|");
}

/* With no merges, the ids are a 4, b 5, c 6 and the space 7. */
static Dataset encode(Text source, const char *target, size_t max_tokens) {
    ck_assert(read_corpus(source, text_of(target)));
    Text line = text_of("abc");
    LearnOptions options = {8, .is_language_model = !source.data};
    Tokenizer *tokenizer =
        tokenizer_parse(learn_vocabulary(&run, &(Passages){&line, 1}, 1, &options), "", &run.error);
    Dataset dataset;
    Tokenization how = {tokenizer, tokenizer, LEARNED_EOS, max_tokens};
    ck_assert(dataset_encode(&run, &corpus, &how, &dataset));
    tokenizer_free(tokenizer);
    return dataset;
}

static void expect_ids(Ids ids, const char *digits) {
    ck_assert_uint_eq(ids.count, strlen(digits));
    for (size_t i = 0; i < ids.count; i++)
        ck_assert_int_eq(ids.items[i], digits[i] - '0');
}

TEST(skipped_pairs_are_counted_by_cause) {
    Dataset dataset = encode(text_of("ab\n\na\n\nabc\na\nb\n"), "c\n\n\nb\na\nabc\nb\n", 4);
    ck_assert_uint_eq(dataset.n_examples, 2);
    expect_ids(dataset.examples[0].source, "7452");
    expect_ids(dataset.examples[0].target, "762");
    size_t found[] = {dataset.n_source_tokens, dataset.n_target_tokens, dataset.n_blank,
                      dataset.n_half_blank,    dataset.n_too_long,      dataset.first_half_blank,
                      dataset.first_too_long};
    ck_assert_mem_eq(found, ((size_t[]){7, 6, 1, 2, 2, 3, 5}), sizeof found);
}

TEST(a_language_model_gets_long_lines_in_pieces) {
    Dataset dataset = encode((Text){0}, "abcab\n\nc\n", 3);
    static const char *const pieces[] = {"745", "645", "2", "762"};
    ck_assert_uint_eq(dataset.n_examples, COUNT_OF(pieces));
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        expect_ids(dataset.examples[i].source, "");
        expect_ids(dataset.examples[i].target, pieces[i]);
    }
    ck_assert_uint_eq(dataset.n_blank, 1);
}

enum { N_EXAMPLES = 1000 };

/* Example i's target points at the number i. */
static Epoch plan(size_t n_tokens, uint32_t seed, size_t epoch) {
    static int32_t numbers[N_EXAMPLES];
    static Example examples[N_EXAMPLES];
    for (size_t i = 0; i < N_EXAMPLES; i++) {
        numbers[i] = (int32_t)i;
        examples[i] = (Example){{NULL, 1 + i % 19}, {numbers + i, 1 + i % 17}};
    }
    return batches_plan(&run.kept, &(Dataset){examples, N_EXAMPLES}, n_tokens, seed, epoch);
}

static const size_t LIMITS[] = {1, 10, 200, 3200, 9900, SIZE_MAX};

TEST_EACH(an_epoch_has_each_example_once_in_even_batches, COUNT_OF(LIMITS)) {
    run_start(&run, NULL);
    Epoch epoch = plan(LIMITS[row], 1, 0);
    bool is_seen[N_EXAMPLES] = {0};
    size_t n_seen = 0, least = SIZE_MAX, most = 0;
    for (const Span *batch = epoch.batches; batch < epoch.batches + epoch.n_batches; batch++) {
        size_t n_source = 0, n_target = 0;
        for (size_t i = batch->first; i < batch->first + batch->count; i++, n_seen++) {
            const Example *example = &epoch.examples[i];
            EXPECT(!is_seen[*example->target.items], "example %zu came before", i);
            is_seen[*example->target.items] = true;
            n_source += example->source.count;
            n_target += example->target.count;
        }
        size_t size = size_max(n_source, n_target);
        EXPECT(size <= LIMITS[row] || batch->count == 1, "a batch has %zu tokens", size);
        least = size_min(least, size);
        most = size_max(most, size);
    }
    ck_assert_uint_eq(n_seen, N_EXAMPLES);
    EXPECT(LIMITS[row] < 1000 || most - least < 100, "from %zu to %zu tokens", least, most);
}

static size_t count_alike(Epoch a, Epoch b) {
    size_t count = 0;
    for (size_t i = 0; i < N_EXAMPLES; i++)
        count += a.examples[i].target.items == b.examples[i].target.items;
    return count;
}

TEST(the_order_follows_from_the_seed_and_the_epoch) {
    run_start(&run, NULL);
    Epoch epoch = plan(200, 1, 1);
    ck_assert_uint_eq(count_alike(epoch, plan(200, 1, 1)), N_EXAMPLES);
    ck_assert_uint_lt(count_alike(epoch, plan(200, 1, 2)), 10);
    ck_assert_uint_lt(count_alike(epoch, plan(200, 2, 1)), 10);
    ck_assert_uint_lt(count_alike(epoch, plan(200, 2, 0)), 10);
}
