#include "core/text/models/model.h"

#include <assert.h>
#include <stdio.h>

void subword_add(Workspace *ws, const SubwordModel *model, List *subwords, int32_t id, size_t start,
                 size_t end) {
    if (id < 0 && (id = model->unknown_id) < 0) {
        run_invalid(ws->run, "unknown_character", NULL,
                    "The text has a character that the model's vocabulary lacks, and the "
                    "vocabulary has no unknown token. Leave the character out.");
        return;
    }
    assert(start < end);
    Subword *subword = list_add(ws, subwords, sizeof *subword);
    if (subword)
        *subword = (Subword){.id = id, .start = (uint32_t)start, .end = (uint32_t)end};
}

void subword_model_read_byte_fallback(SubwordModel *model, Section section) {
    model->has_byte_fallback = section_flag(section, "byte_fallback", false);
    section.loader->spelling->has_byte_tokens = model->has_byte_fallback;
    for (unsigned byte = 0; byte < COUNT_OF(model->byte_ids) && section_ok(section); byte++) {
        char name[sizeof "<0x00>"];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        model->byte_ids[byte] = vocab_find(&model->vocab, text_of(name));
    }
}

bool subword_model_has_bytes(const SubwordModel *model, Text bytes) {
    for (size_t i = 0; i < bytes.size && model->has_byte_fallback; i++)
        if (model->byte_ids[(uint8_t)bytes.data[i]] < 0)
            return false;
    return model->has_byte_fallback;
}

static void tokenize_whole(Workspace *ws, const SubwordModel *model, Text word, List *subwords) {
    subword_add(ws, model, subwords, vocab_find(&model->vocab, word), 0, word.size);
}

static void read_word_level(Section section, void *target) {
    SubwordModel *model = target;
    model->tokenize = tokenize_whole;
    vocab_read(&model->vocab, section);
    model->unknown_id = vocab_read_id(&model->vocab, section, "unk_token", true);
}

static const ComponentType TYPES[] = {
    {"BPE",
     "vocab merges dropout unk_token continuing_subword_prefix end_of_word_suffix fuse_unk "
     "byte_fallback ignore_merges",
     bpe_read},
    {"Unigram", "vocab unk_id byte_fallback", unigram_read},
    {"WordLevel", "vocab unk_token", read_word_level},
    {"WordPiece", "vocab unk_token continuing_subword_prefix max_input_chars_per_word",
     wordpiece_read},
};

/* Older files leave the type out. */
static const char *guess_type(Section section) {
    if (section_get(section, "merges"))
        return "BPE";
    if (json_is_array(section_get(section, "vocab")))
        return "Unigram";
    return section_get(section, "continuing_subword_prefix") ? "WordPiece" : "WordLevel";
}

void subword_model_read(SubwordModel *model, Section document) {
    static const Stage stage = {"model", NULL, TYPES, COUNT_OF(TYPES)};
    Section section = {document.loader, section_need(document, stage.name, JSON_OBJECT),
                       stage.name};
    if (section.json && !section_get(section, "type") &&
        json_object_set_new(section.json, "type", json_string(guess_type(section))) != 0)
        error_no_memory(&document.loader->run->error);
    stage_read(&stage, document, model);
}
