/* Tables of pairs as they are saved and typed: each is read rightly, or refused with its flag. */
#include "core/train/pairs.h"
#include "tests/support/test.h"

#define BOM "\xEF\xBB\xBF"
#define CLEAN "Go.>Geh.|Yes, now.>Ja.|"
#define CSV "Go.,Geh.\n\"Yes, now.\",Ja.\n"
#define TSV "Go.\tGeh.\nYes, now.\tJa.\n"

static Run run;
static Lines source, target;
static PairsLayout layout;

typedef struct {
    const char *saved, *expected;
    PairsFormat format;
} Case;

static bool split(const char *saved, PairsFormat format) {
    run_start(&run, NULL);
    return pairs_split(&run, "table", text_of(saved), &format, &source, &target, &layout);
}

/* What is expected is "source>target|" for each line that has either. */
static const Case READ[] = {
    /* Delimiters. */
    {CSV, CLEAN},
    {TSV, CLEAN},
    {"Go.;Geh.\nYes, now.;Ja.", CLEAN},
    {"en;de\nWell, go.;Nun, geh.\nYes, now.;Ja, nun.\n", "Well, go.>Nun, geh.|Yes, now.>Ja, nun.|"},
    {"sep=;\r\nA, b.;C, d.\r\n", "A, b.>C, d.|"},
    {BOM "\"sep=,\"\nA; b.,C; d.\n", "A; b.>C; d.|"},
    {"A, b.;C, d.\n", "A, b.>C, d.|", {.delimiter = "semicolon"}},
    {"Go.|Geh.\nYes, now.|Ja.\n", CLEAN, {.delimiter = "|"}},
    {"Go.,Geh.\t\n\"Yes, now.\",Ja.\t\n", CLEAN},
    {"Who?;Ποιος\xCD\xBE\nWhy?;Γιατί\xCD\xBE Ε.\n", "Who?>Ποιος;|Why?>Γιατί; Ε.|"},
    /* Endings, blanks and padding. */
    {BOM "Go.,Geh.\r\n\r\n,\r\n\"Yes, now.\",\"Ja.\"\r\n", CLEAN},
    {"Go.,Geh.\r\"Yes, now.\",Ja.\r", CLEAN},
    {" Go. , Geh.\n \" Yes, now. \" , \"Ja.\" \n", CLEAN},
    {" Go.\t Geh. \nYes, now.\xC2\xA0\tJa.\n", CLEAN},
    {"Go.\r\t" BOM "Geh.\r\nYes,\rnow.\tJa.\r\n", CLEAN},
    {",Go.,Geh.,,\n,\"Yes, now.\",Ja.,,\n,,,,\n", CLEAN},
    {"en,de\nGo.,Geh.,\n\"Yes, now.\",Ja.,,\n", CLEAN},
    {TSV "\tNein.\nNo.\t\nWhy?\n", CLEAN},
    {"My corpus,\n,\n" CSV "Total,\n", CLEAN},
    {"```csv\n# Saved: 2021\n" CSV CSV "```\n", CLEAN CLEAN},
    {"It\u2019s 5\u00A0km.\t5\u00A0km.\n", "It\u2019s 5\u00A0km.>5\u00A0km.|"},
    {"Five.\tFu\xCC\x88nf.\n", "Five.>Fünf.|"},
    /* Quotes that wrap cells. */
    {"Go.,Geh.\r\n\"Yes,\r\nnow.\",Ja.\r\n", CLEAN},
    {"\"Say \"\"go\"\".\",\"A\n\nB.\"\n", "Say \"go\".>A  B.|"},
    {"\"Say \"\"go\"\".\"\tGeh.\n\t\"Ja.\"\n", "Say \"go\".>Geh.|"},
    {"Go.\tGeh.\n\"Yes, now.\"\tJa.\n", CLEAN},
    {"Go.\tGeh.\n\"Yes,\nnow.\"\tJa.\n", CLEAN},
    {"\"Go.\"\t\"Geh.\"\n\"Yes, now.\"\t\"Ja.\"\n", CLEAN},
    {"\"Go.\"\tGeh.\nYes, now.\tJa.\n", CLEAN, {.quotes = QUOTES_CSV}},
    /* Quotes that are text. */
    {"Say \"go\".,A 5\" nail.\n", "Say \"go\".>A 5\" nail.|"},
    {"\"Go, then.\tGeh.\n" TSV, "\"Go, then.>Geh.|" CLEAN},
    {"\"Go,\" I say.\tGeh.\n\"No.\"\tNein.\n", "\"Go,\" I say.>Geh.|\"No.\">Nein.|"},
    {"\"Go.\tGeh.\nNow.\"\tNun.\n", "\"Go.>Geh.|Now.\">Nun.|", {.quotes = QUOTES_TEXT}},
    /* Headers. */
    {"source,target\n" CSV, CLEAN},
    {"English\tDeutsch\n" TSV, CLEAN},
    {"text_en,Sentence (pt-BR)\n" CSV, CLEAN},
    {"en,de\n" CSV BOM "en,de\n" CSV, CLEAN CLEAN},
    {"My corpus,\n\nen,de\n" CSV, CLEAN},
    {"# Saved in May, 2021\nen,de\n" CSV, CLEAN, {"en,de"}},
    {"Details,,,Values\nid,en,de,score\n,,,-\n1,Go.,Geh.,2\nTotal,,,2\n", "Go.>Geh.|", {"en,de"}},
    {"Vorlage,Fassung\n" CSV, CLEAN, {.header = HEADER_YES}},
    {"Hello,Hallo\n" CSV, "Hello>Hallo|" CLEAN, {.header = HEADER_NO}},
    {"cat,Katze\ndog,Hund\n", "cat>Katze|dog>Hund|", {.header = HEADER_NO}},
    {"it is so,so ist es nun mal\nwe are,wir sind\n",
     "it is so>so ist es nun mal|we are>wir sind|"},
    {"Details,,,Values\nnr,eins,zwei,drei\n1,Go.,Geh.,2\n", "Go.>Geh.|", {"2,3"}},
    {"Source,Target\nen,de\n" CSV, CLEAN, {"en,de"}},
    {"en,de\nindex,Index\n", "index>Index|", {"en,de"}},
    {"en,de\n" CSV "EN,DE\n" CSV, CLEAN CLEAN},
    {"你好。,こんにちは。\n好,はい\n", "你好。>こんにちは。|好>はい|"},
    {"3 May 2021,2021-05-03\n4 May 2021,2021-05-04\n",
     "3 May 2021>2021-05-03|4 May 2021>2021-05-04|"},
    /* Columns. */
    {"target,source\nGeh.,Go.\n", "Go.>Geh.|"},
    {"translation.en,translation.de\n" CSV, CLEAN},
    {",eins,zwei\n0,Go.,Geh.\n7,\"Yes, now.\",Ja.\n", CLEAN},
    {",Unnamed: 0,0,1\n0,0,Go.,Geh.\n1,1,\"Yes, now.\",Ja.\n", CLEAN},
    {"id,DE,my en\n1,Geh.,Go.\n2,Ja.,\"Yes, now.\"\n", CLEAN, {"My EN, de"}},
    {"nr,eins,zwei\n1,Go.,Geh.\n2,\"Yes, now.\",Ja.\n", CLEAN, {"2,3"}},
    {"en\tGo.\tde\tGeh.\nen\tYes, now.\tde\tJa.\n", CLEAN, {"2,4"}},
    {"Go.\tGeh.\nYes, now.\tJa.\ta note\n", CLEAN, {"1,2"}},
    {"en,de,note\nGo.,Geh.,short\n\"Yes, now.\",Ja.\n", CLEAN, {"en,2"}},
};

TEST_EACH(a_table_gives_its_pairs, COUNT_OF(READ)) {
    EXPECT(split(READ[row].saved, READ[row].format), "%s", run.error.message);
    const char *found = "";
    for (const Text *a = source.lines, *b = target.lines; a < source.lines + source.n_lines;
         a++, b++)
        if (a->size || b->size)
            found = arena_printf(&run.kept, "%s%.*s>%.*s|", found, (int)a->size, a->data,
                                 (int)b->size, b->data);
    ck_assert_str_eq(found, READ[row].expected);
}

static const Case REFUSED[] = {
    {"", "table has no text"},
    {"en,de\n", "no rows below it"},
    {"en,de\n,Geh.\nYes.,\n", "no row with text in both column 1 and column 2"},
    {"Go.\nYes, now.\nNo.\n", "not a table"},
    {"Go.\n", "no row with two cells", {.delimiter = "tab"}},
    {"A, b.;C, d.\nE, f.;G, h.\n", "Give --delimiter comma or --delimiter semicolon"},
    {"en,de\nGo.,Geh.\nYes, now.,Ja.\n", "line 3 has 3 cells, but line 1 has 2"},
    {"en,de,note\nYes, now.,Ja.,\n", "line 2 has 4 cells", {"en,de"}},
    {"en\tde\n1\tGo.\tGeh.\n", "line 2 has 3 cells", {"en,de"}},
    {TSV "No.\tNein.\ta note\n", "give --columns 1,2"},
    {CSV "\"Cut off,Ab", "the row at line 3 has a quote that is not closed"},
    {"\"Go,\" I say.,Geh.\n" CSV, "the row at line 1 has a quote"},
    {"\"Say \"\"go\"\".\"\tGeh.\n\"Cut\tAb", "the row at line 2 has a quote"},
    {"{\"en\": \"Go.\", \"de\": \"Geh.\"}\n", "is JSON"},
    {TSV "\"No.\"\t\"Nein.\"\n", "line 3 starts with a quote"},
    {"\"Go.\tGeh.\nNow.\"\tNun.\n", "--quotes text"},
    {TSV "\"Go.\tGeh.\"\n", "--quotes text"},
    {"Vorlage,Fassung\n" CSV, "Give --header yes or --header no"},
    {"Vorlage,Fassung\ncat,Katze\ndog,Hund\n", "Give --header yes or --header no"},
    {"# Saved in May, 2021\n" CSV, "Give --header yes"},
    {"English,Suomi\ncat,kissa\n", "Give --header yes"},
    {"My English words,Mots\ncat,chat\n", "Give --header yes"},
    {"Frase de origen,Frase de destino\n" CSV, "Give --header yes"},
    {"number,spelled\n", "Give --header yes"},
    {"id,2021,en,de\n", "Give --header yes", {"3,4"}},
    {"0,1\n" CSV, "Give --header yes"},
    {"Source,Target\nen,de\n" CSV, "line 2 looks like a header"},
    {"Saved,2021\n\nen,de\n" CSV, "line 3 looks like a header", {.header = HEADER_YES}},
    {"# Saved in May, 2021\nen,de\n" CSV, "line 2 looks like a header"},
    {"id,en,de\n1,Go.,Geh.\n",
     "--columns SOURCE,TARGET, by name or number. Line 1 has 1 \"id\", 2"},
    {"id,text\n1,Go.\n2,Yes.\n", "seems to number its rows"},
    {",text\n0,Go.\n1,Yes.\n2,No.\n", "seems to number its rows"},
    {"en,de\n" CSV "de,en\nNein.,No.\n", "line 4 has the names of line 1 the other way round"},
    {"translation,en\n" CSV, "may have the target before the source"},
    {"en,de\n" CSV, "no column \"fr\" (--columns). Line 1 has 1 \"en\", 2 \"de\"", {"en,fr"}},
    {CSV, "no column \"0\"", {"0,1"}},
    {CSV, "no column \"3\"", {"1,3"}},
    {"en,de,de\nGo.,Geh.,Lauf.\n", "two columns called \"de\"", {"en,de"}},
    {"en,de\n" CSV, "names column 1 of table twice", {"en,1"}},
};

TEST_EACH(a_doubt_or_a_fault_is_named, COUNT_OF(REFUSED)) {
    ck_assert(!split(REFUSED[row].saved, REFUSED[row].format));
    EXPECT_CONTAINS(run.error.message, REFUSED[row].expected);
}

TEST(a_pair_keeps_the_number_of_its_line_and_short_rows_are_counted) {
    ck_assert(split("sep=,\nen,de\n\"Go\non.\",Weiter.\n\nNo.\nYes.,Ja.\n", (PairsFormat){0}));
    ck_assert(text_equals(source.lines[2], text_of("Go on.")));
    ck_assert(text_equals(target.lines[6], text_of("Ja.")));
    size_t found[] = {layout.line, layout.ragged.count, layout.ragged.first_line};
    ck_assert_mem_eq(found, ((size_t[]){2, 1, 6}), sizeof found);
}

static const struct {
    const char *saved;
    size_t line;
} INDENTED[] = {
    {CSV "    go(),Geh.\n", 3}, {CSV "Go.,\"\tgeh()\"\n", 3}, {TSV "Go.\t  geh()\n", 3},
    {" Go., Geh.,  \n" CSV, 0}, {"\tGo.\tGeh.\n", 0},
};

TEST_EACH(indentation_that_cells_lose_is_noted, COUNT_OF(INDENTED)) {
    EXPECT(split(INDENTED[row].saved, (PairsFormat){0}), "%s", run.error.message);
    ck_assert_uint_eq(layout.first_indented, INDENTED[row].line);
}
