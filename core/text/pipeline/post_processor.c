#include "core/text/pipeline/post_processor.h"

#include "core/text/pipeline/steps.h"

static const Slot TEXT = {.sequence = 0}, PAIR = {.sequence = 1, .type_id = 1};

static Slot special_slot(int32_t id, int32_t type_id) {
    return (Slot){.sequence = -1, .id = id, .type_id = type_id};
}

PostProcessor post_processor_bert(int32_t cls, int32_t sep) {
    Slot first = special_slot(cls, 0), last = special_slot(sep, 0);
    return (PostProcessor){
        {{{first, TEXT, last}, 3}, {{first, TEXT, last, PAIR, special_slot(sep, 1)}, 5}}};
}

PostProcessor post_processor_roberta(int32_t cls, int32_t sep) {
    Slot first = special_slot(cls, 0), last = special_slot(sep, 0);
    return (PostProcessor){
        {{{first, TEXT, last}, 3}, {{first, TEXT, last, last, {.sequence = 1}, last}, 6}}};
}

PostProcessor post_processor_after_both(int32_t eos) {
    Slot last = special_slot(eos, 0);
    return (PostProcessor){{{{TEXT, last}, 2}, {{TEXT, {.sequence = 1}, last}, 3}}};
}

static void add_around(Template *template, int32_t bos, Slot text, int32_t eos) {
    if (bos >= 0)
        template->slots[template->n_slots++] = special_slot(bos, text.type_id);
    template->slots[template->n_slots++] = text;
    if (eos >= 0)
        template->slots[template->n_slots++] = special_slot(eos, text.type_id);
}

PostProcessor post_processor_around(int32_t bos, int32_t eos) {
    PostProcessor post = {0};
    add_around(&post.templates[0], bos, TEXT, eos);
    post.templates[1] = post.templates[0];
    add_around(&post.templates[1], bos, PAIR, eos);
    return post;
}

void post_processor_clear_types(PostProcessor *post) {
    for (size_t i = 0; i < COUNT_OF(post->templates); i++)
        for (size_t j = 0; j < post->templates[i].n_slots; j++)
            post->templates[i].slots[j].type_id = 0;
}

static void add_slot(Section section, Template *template, Slot slot) {
    if (template->n_slots < MAX_SLOTS)
        template->slots[template->n_slots++] = slot;
    else
        section_refuse(section, "a template of more than %d parts", MAX_SLOTS);
}

static void read_slot(Section section, const json_t *piece, Template *template) {
    static const char *const sequences[] = {"A", "B", NULL};
    json_t *sequence = json_object_get(piece, "Sequence");
    Section slot = {section.loader, sequence ? sequence : json_object_get(piece, "SpecialToken"),
                    section.name};
    const char *name = json_text(section_need(slot, "id", JSON_STRING)).data;
    int32_t type_id = section_to_id(section, section_get(slot, "type_id"), "type_id");
    if (sequence) {
        int32_t index = (int32_t)section_choice(slot, "id", sequences, 0);
        add_slot(section, template, (Slot){.sequence = index, .type_id = type_id});
        return;
    }
    const json_t *special = json_object_get(section_get(section, "special_tokens"), name);
    const json_t *ids = json_object_get(special, "ids");
    if (!json_is_array(ids))
        section_reject(section, "`special_tokens` has no ids for \"%.60s\"", name);
    for (size_t i = 0; i < json_array_size(ids) && section_ok(section); i++)
        add_slot(section, template,
                 special_slot(section_to_id(section, json_array_get(ids, i), "ids"), type_id));
}

static void read_template(Section section, const char *key, bool is_pair, Template *template) {
    const json_t *pieces = section_need(section, key, JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(pieces) && section_ok(section); i++)
        read_slot(section, json_array_get(pieces, i), template);
    size_t n_uses[2] = {0};
    for (size_t i = 0; i < template->n_slots; i++)
        if (template->slots[i].sequence >= 0)
            n_uses[template->slots[i].sequence]++;
    if (n_uses[0] != 1 || n_uses[1] != is_pair)
        section_refuse(section, "a `%s` template that does not have each text once", key);
}

static Template *claim_templates(Section section, PostProcessor *post) {
    if (post->templates[0].n_slots > 0)
        section_refuse(section, "a second template in a Sequence");
    return post->templates;
}

static void read_templates(Section section, void *post) {
    Template *templates = claim_templates(section, post);
    read_template(section, "single", false, &templates[0]);
    read_template(section, "pair", true, &templates[1]);
}

/* From ["[CLS]", 101]. */
static int32_t read_id(Section section, const char *key) {
    return section_to_id(section, json_array_get(section_need(section, key, JSON_ARRAY), 1), key);
}

static void copy_templates(Template *templates, PostProcessor from) {
    memcpy(templates, from.templates, sizeof from.templates);
}

static void read_bert(Section section, void *post) {
    int32_t cls = read_id(section, "cls"), sep = read_id(section, "sep");
    copy_templates(claim_templates(section, post), post_processor_bert(cls, sep));
}

static void read_trimming(Section section, void *target) {
    PostProcessor *post = target;
    if (!section_flag(section, "trim_offsets", true))
        return;
    if (post->trims_offsets)
        section_refuse(section, "a second `trim_offsets` in a Sequence");
    post->trims_offsets = true;
    post->keeps_prefix_space = section_flag(section, "add_prefix_space", true);
}

static void read_roberta(Section section, void *post) {
    int32_t cls = read_id(section, "cls"), sep = read_id(section, "sep");
    copy_templates(claim_templates(section, post), post_processor_roberta(cls, sep));
    read_trimming(section, post);
}

static const ComponentType TYPES[] = {
    {"BertProcessing", "cls sep", read_bert},
    {"ByteLevel", BYTE_LEVEL_SETTINGS, read_trimming},
    {"RobertaProcessing", "cls sep trim_offsets add_prefix_space", read_roberta},
    {"TemplateProcessing", "single pair special_tokens", read_templates},
};

void post_processor_read(PostProcessor *post, Section document) {
    static const Stage stage = {"post_processor", "processors", TYPES, COUNT_OF(TYPES)};
    stage_read(&stage, document, post);
    if (post->templates[0].n_slots == 0)
        copy_templates(post->templates, post_processor_around(-1, -1));
}
