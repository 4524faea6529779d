/* What fuzzing has found. Each input is also a seed in tests/fuzz/seeds. */
#include <stdlib.h>
#include <unistd.h>

#include "core/families/folder.h"
#include "tests/support/api_client.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

static const struct {
    const char *model, *key;
} LAYER_COUNTS[] = {{"bert", "num_hidden_layers"}, {"t5", "num_decoder_layers"}};

/* The empty layers alone would take 8 GiB. */
TEST_EACH(more_layers_than_tensors_are_refused_before_they_take_memory, COUNT_OF(LAYER_COUNTS)) {
    Error error = {0};
    Path fixture = path_join(FIXTURE_MODELS, LAYER_COUNTS[row].model), weights;
    json_t *config = file_read_json(path_join(fixture.text, "config.json").text, &error);
    json_object_set_new(config, LAYER_COUNTS[row].key, json_integer(1 << 24));
    ck_assert_int_eq(json_dump_file(config, temp_folder_path("config.json").text, 0), 0);
    json_decref(config);
    ck_assert(realpath(path_join(fixture.text, "model.safetensors").text, weights.text));
    ck_assert_int_eq(symlink(weights.text, temp_folder_path("model.safetensors").text), 0);

    ck_assert_ptr_null(folder_load(temp_folder(), NULL, &error));
    EXPECT_CONTAINS(error.message, "too few for the config's 16777216 layers");
}
