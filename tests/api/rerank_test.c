/* /v1/rerank. saved_test.c compares its scores with sentence-transformers'. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/api_client.h"
#include "tests/support/test.h"

#define CROSS_ENCODER "../folders/cross-encoder"
#define DOCUMENTS "['a dog ran','the cat sat','','a mat','the cat sat']"
#define ASK "{'query':'the cat','documents':" DOCUMENTS "%s}"

TEST(sorts_and_keeps_the_best) {
    client_serve(CROSS_ENCODER, NULL);
    json_t *all = json_at(client_post("/v1/rerank", ASK, ",'top_n':9"), "results");
    ck_assert_uint_eq(json_array_size(all), 5);
    for (size_t i = 1; i < 5; i++) {
        json_t *before = json_array_get(all, i - 1), *after = json_array_get(all, i);
        double gap = json_number_value(json_at(before, "relevance_score")) -
                     json_number_value(json_at(after, "relevance_score"));
        ck_assert(gap > 0 || (gap == 0 && json_integer_value(json_at(before, "index")) == 1));
    }
    json_t *best = json_at(client_post("/v1/rerank", ASK, ",'top_n':1"), "results");
    ck_assert_uint_eq(json_array_size(best), 1);
    ck_assert(json_equal(json_array_get(best, 0), json_array_get(all, 0)));
}

TEST(takes_documents_as_objects_and_returns_them) {
    client_serve(CROSS_ENCODER, NULL);
    json_t *reply =
        client_post("/v1/rerank",
                    "{'query':'a','documents':[{'text':'the é\\u0000'}],'return_documents':true}");
    ck_assert_str_eq(json_text(json_at(reply, "results.0.document")),
                     "{\"text\":\"the é\\u0000\"}");
}

TEST(takes_more_documents_than_a_batch) {
    client_serve(CROSS_ENCODER, NULL);
    json_t *at_once = client_post("/v1/rerank", ASK, "");
    Limits limits = LIMITS_DEFAULT;
    limits.max_batch = 2;
    client_serve(CROSS_ENCODER, &limits);
    ck_assert(json_equal(client_post("/v1/rerank", ASK, ""), at_once));
}

/* Going through it once for each document would take far longer than the deadline. */
TEST(refuses_a_huge_query_having_read_it_once) {
    enum { QUERY_SIZE = 1 << 22, N_DOCUMENTS = 10000 };
    client_serve(CROSS_ENCODER, NULL);
    char *body = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&body, &size);
    fputs("{'query':'", out);
    for (size_t i = 0; i < QUERY_SIZE / 2; i++)
        fputs("a ", out);
    fputs("','documents':['a'", out);
    for (size_t i = 1; i < N_DOCUMENTS; i++)
        fputs(",'a'", out);
    fputs("]}", out);
    fclose(out);
    client_expect_error("/v1/rerank", body, 422, "query", "at least");
    free(body);
}

#define LONG "a a a a a a a a a a a a a a a a a a a a a a a a"

static const char *const MISTAKES[][3] = {
    {"{'documents':['a']}", "query", "required"},
    {"{'query':['a'],'documents':['a']}", "query", "must be a string"},
    {"{'query':'','documents':['a']}", "query", "is empty"},
    {"{'query':'a','documents':[]}", "documents", "one or more"},
    {"{'query':'a','documents':'a'}", "documents", "a list"},
    {"{'query':'a','documents':['a',null]}", "documents[1]", "must be a string"},
    {"{'query':'a','documents':[{'text':1}]}", "documents[0].text", "must be a string"},
    {"{'query':'a','documents':[{'text':'a','image':'b'}]}", "documents[0].image",
     "not a known field"},
    {"{'query':'a','texts':['a']}", "texts", "`documents`"},
    {"{'query':'a','documents':['a'],'top_n':0}", "top_n", "1"},
    {"{'query':'a','documents':['a','" LONG "']}", "documents", "in row 1"},
    {"{'query':'" LONG "','documents':['a']}", "query", "\"truncate\": true"},
    {"{'model':'tiny','query':'a','documents':['a']}", "model", "must be a cross-encoder"},
};

TEST(explains_mistakes) {
    client_serve(CROSS_ENCODER, NULL);
    for (size_t i = 0; i < COUNT_OF(MISTAKES); i++)
        client_expect_error("/v1/rerank", MISTAKES[i][0], 422, MISTAKES[i][1], MISTAKES[i][2]);
    json_t *cut =
        client_post("/v1/rerank", "{'query':'a','documents':['" LONG "'],'truncate':true}");
    EXPECT_CONTAINS(json_text(json_at(cut, "warnings")), "`documents` was cut");
    client_serve("bert-sequence", NULL);
    client_expect_error("/v1/rerank", "{'query':'a','documents':['a']}", 422, "model", "several");
}
