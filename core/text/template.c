#include "core/text/template.h"

#include "core/text/steps.h"

static void add_slot(Spec spec, Template *template, Slot slot) {
    if (template->n_slots < MAX_SLOTS)
        template->slots[template->n_slots++] = slot;
    else
        spec_refuse(spec, "a template of more than %d parts", MAX_SLOTS);
}

static void read_slot(Spec spec, const json_t *piece, Template *template) {
    static const char *const sequences[] = {"A", "B", NULL};
    json_t *sequence = json_object_get(piece, "Sequence");
    Spec slot = {spec.loader, sequence ? sequence : json_object_get(piece, "SpecialToken"),
                 spec.name};
    const char *name = json_text(spec_need(slot, "id", JSON_STRING)).data;
    int32_t type_id = spec_to_id(spec, spec_get(slot, "type_id"), "type_id");
    if (sequence) {
        add_slot(spec, template,
                 (Slot){(int32_t)spec_choice(slot, "id", sequences, 0), 0, type_id});
        return;
    }
    const json_t *special = json_object_get(spec_get(spec, "special_tokens"), name);
    const json_t *ids = json_object_get(special, "ids");
    if (!json_is_array(ids))
        spec_reject(spec, "`special_tokens` has no ids for \"%.60s\"", name);
    for (size_t i = 0; i < json_array_size(ids) && spec_ok(spec); i++)
        add_slot(spec, template,
                 (Slot){-1, spec_to_id(spec, json_array_get(ids, i), "ids"), type_id});
}

static void read_template(Spec spec, const char *key, bool is_pair, Template *template) {
    const json_t *pieces = spec_need(spec, key, JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(pieces) && spec_ok(spec); i++)
        read_slot(spec, json_array_get(pieces, i), template);
    size_t n_uses[2] = {0};
    for (size_t i = 0; i < template->n_slots; i++)
        if (template->slots[i].sequence >= 0)
            n_uses[template->slots[i].sequence]++;
    if (n_uses[0] != 1 || n_uses[1] != is_pair)
        spec_refuse(spec, "a `%s` template that does not have each text once", key);
}

static Template *claim_templates(Spec spec, PostProcessor *post) {
    if (post->templates[0].n_slots > 0)
        spec_refuse(spec, "a second template in a Sequence");
    return post->templates;
}

static void read_templates(Spec spec, void *post) {
    Template *templates = claim_templates(spec, post);
    read_template(spec, "single", false, &templates[0]);
    read_template(spec, "pair", true, &templates[1]);
}

/* From ["[CLS]", 101]. */
static Slot read_special(Spec spec, const char *key) {
    return (Slot){-1, spec_to_id(spec, json_array_get(spec_need(spec, key, JSON_ARRAY), 1), key)};
}

static void read_bert(Spec spec, void *post) {
    Template *templates = claim_templates(spec, post);
    Slot cls = read_special(spec, "cls"), sep = read_special(spec, "sep");
    templates[0] = (Template){{cls, {0}, sep}, 3};
    templates[1] = (Template){{cls, {0}, sep, {1, .type_id = 1}, {-1, sep.id, 1}}, 5};
}

static void read_trimming(Spec spec, void *target) {
    PostProcessor *post = target;
    if (!spec_flag(spec, "trim_offsets", true))
        return;
    if (post->trims_offsets)
        spec_refuse(spec, "a second `trim_offsets` in a Sequence");
    post->trims_offsets = true;
    post->keeps_prefix_space = spec_flag(spec, "add_prefix_space", true);
}

static void read_roberta(Spec spec, void *post) {
    Template *templates = claim_templates(spec, post);
    Slot cls = read_special(spec, "cls"), sep = read_special(spec, "sep");
    templates[0] = (Template){{cls, {0}, sep}, 3};
    templates[1] = (Template){{cls, {0}, sep, sep, {1}, sep}, 6};
    read_trimming(spec, post);
}

static const PartKind KINDS[] = {
    {"BertProcessing", "cls sep", read_bert},
    {"ByteLevel", BYTE_LEVEL_SETTINGS, read_trimming},
    {"RobertaProcessing", "cls sep trim_offsets add_prefix_space", read_roberta},
    {"TemplateProcessing", "single pair special_tokens", read_templates},
};

void post_processor_read(PostProcessor *post, Spec document) {
    static const Stage stage = {"post_processor", "processors", KINDS, COUNT_OF(KINDS)};
    stage_read(&stage, document, post);
    if (post->templates[0].n_slots == 0) {
        post->templates[0] = (Template){{{0}}, 1};
        post->templates[1] = (Template){{{0}, {1, .type_id = 1}}, 2};
    }
}
