#include "core/families/family.h"
#include "core/families/sentence.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

static Error read_llama(const char *settings, Arch *arch) {
    json_t *config = json_loads(settings, 0, NULL);
    ck_assert_int_eq(json_object_set_new(config, "model_type", json_string("llama")), 0);
    Error error = {0};
    Arena arena = {.error = &error};
    family_read_config(config, arch, &arena, &error);
    arena_free(&arena);
    json_decref(config);
    return error;
}

/* transformers takes `rope_scaling or rope_parameters`. */
static const struct {
    const char *settings;
    double theta;
} ROTARIES[] = {
    {"{\"rope_scaling\":null,\"rope_parameters\":{\"rope_theta\":5}}", 5},
    {"{\"rope_scaling\":{},\"rope_parameters\":{\"rope_theta\":5}}", 5},
    {"{\"rope_scaling\":{\"rope_theta\":7},\"rope_parameters\":{\"rope_theta\":5}}", 7},
    {"{\"rope_scaling\":{},\"rope_theta\":3}", 3},
};

TEST_EACH(the_older_rotary_settings_win_unless_they_are_empty, COUNT_OF(ROTARIES)) {
    Arch arch;
    Error error = read_llama(ROTARIES[row].settings, &arch);
    EXPECT(error.kind == ERROR_NONE, "%s", error.message);
    EXPECT_NEAR(arch.positions.rotaries[ROTARY_GLOBAL].theta, ROTARIES[row].theta, 0);
}

TEST(rotary_settings_that_are_no_object_are_refused) {
    Error error = read_llama("{\"rope_scaling\":\"linear\"}", &(Arch){0});
    EXPECT_CONTAINS(error.message, "`rope_scaling` is \"linear\"");
    error = read_llama("{\"rope_parameters\":[8]}", &(Arch){0});
    EXPECT_CONTAINS(error.message, "`rope_parameters` is [8]");
}

TEST(a_pooling_module_outside_the_folder_is_refused_for_its_path) {
    temp_folder_write_text(
        "modules.json", "[{\"type\":\"sentence_transformers.models.Pooling\",\"path\":\"../1\"}]");
    Error error = {0};
    ck_assert(!sentence_find_transformer(temp_folder(), &(Path){0}, &error));
    EXPECT_CONTAINS(error.message, "inside the model's folder");
}
