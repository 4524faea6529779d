/* Unicode's words and sentences, against ICU's. */
#include "core/text/boundaries.h"

#include "core/io/file.h"
#include "tests/support/test.h"

TEST(texts_are_cut_where_icu_cuts_them) {
    json_t *cases = file_read_json("tests/fixtures/generation/boundaries.json", &(Error){0});
    ck_assert_uint_gt(json_array_size(cases), 0);
    Run run;
    run_start(&run, NULL);
    size_t i;
    const json_t *each;
    json_array_foreach (cases, i, each) {
        Text text = text_of(json_string_value(json_object_get(each, "text")));
        const json_t *words = json_object_get(each, "words");
        const json_t *sizes = words ? words : json_object_get(each, "sentences");
        for (size_t part = 0, at = 0; at < text.size; part++) {
            size_t end = (words ? next_word_boundary : next_sentence_boundary)(&run, text, at);
            EXPECT(end - at == (size_t)json_integer_value(json_array_get(sizes, part)),
                   "case %zu has the part \"%.*s\"", i, (int)(end - at), text.data + at);
            at = end;
        }
    }
    run_finish(&run);
    json_decref(cases);
}
