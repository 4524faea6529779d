#include "core/text/cutter.h"

#include <stdio.h>

void cutter_add(Work *work, const Cutter *cutter, WorkList *cuts, int32_t id, size_t start,
                size_t end) {
    if (id < 0 && (id = cutter->unknown_id) < 0) {
        run_invalid(work->run, "unknown_character", NULL,
                    "The text has a character that the model's vocabulary lacks, and the "
                    "vocabulary has no unknown token. Leave the character out.");
        return;
    }
    Cut *cut = list_add(work, cuts, sizeof *cut);
    if (cut)
        *cut = (Cut){id, (uint32_t)start, (uint32_t)end};
}

void cutter_read_byte_fallback(Cutter *cutter, Spec spec) {
    cutter->has_byte_fallback = spec_flag(spec, "byte_fallback", false);
    spec.loader->spelling->has_byte_tokens = cutter->has_byte_fallback;
    for (unsigned byte = 0; byte < COUNT_OF(cutter->byte_ids) && spec_ok(spec); byte++) {
        char name[sizeof "<0x00>"];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        cutter->byte_ids[byte] = vocab_find(&cutter->vocab, text_of(name));
    }
}

bool cutter_has_bytes(const Cutter *cutter, Text bytes) {
    for (size_t i = 0; i < bytes.size && cutter->has_byte_fallback; i++)
        if (cutter->byte_ids[(uint8_t)bytes.data[i]] < 0)
            return false;
    return cutter->has_byte_fallback;
}

static void cut_whole(Work *work, const Cutter *cutter, Text word, WorkList *cuts) {
    cutter_add(work, cutter, cuts, vocab_find(&cutter->vocab, word), 0, word.size);
}

static void read_word_level(Spec spec, void *target) {
    Cutter *cutter = target;
    cutter->cut = cut_whole;
    vocab_read(&cutter->vocab, spec);
    cutter->unknown_id = vocab_read_id(&cutter->vocab, spec, "unk_token", true);
}

static const PartKind KINDS[] = {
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
static const char *guess_type(Spec model) {
    if (spec_get(model, "merges"))
        return "BPE";
    if (json_is_array(spec_get(model, "vocab")))
        return "Unigram";
    return spec_get(model, "continuing_subword_prefix") ? "WordPiece" : "WordLevel";
}

void cutter_read(Cutter *cutter, Spec document) {
    static const Stage stage = {"model", NULL, KINDS, COUNT_OF(KINDS)};
    Spec model = {document.loader, spec_need(document, stage.name, JSON_OBJECT), stage.name};
    if (model.json && !spec_get(model, "type") &&
        json_object_set_new(model.json, "type", json_string(guess_type(model))) != 0)
        error_no_memory(&document.loader->run->error);
    stage_read(&stage, document, cutter);
}
