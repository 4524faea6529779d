#include "core/text/formats/sentencepiece.h"

#include <math.h>

#include "core/io/file.h"

/* One field of a Protocol Buffers message. */
typedef struct {
    uint64_t number;
    uint64_t value; /* of a number, or the bits of a float */
    Text bytes;     /* of a string or a message */
} Field;

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

/* The numbers in sentencepiece_model.proto. */
enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3, MODEL_DENORMALIZER = 5 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum { TYPE_NORMAL = 1, TYPE_USER_DEFINED = 4, TYPE_BYTE = 6 };
enum { NORMALIZER_CHARSMAP = 2 };

/* Settings of which only the default is implemented. */
static const struct {
    uint64_t message, field, value;
    const char *otherwise;
} DEFAULTS[] = {
    {MODEL_TRAINER, 3, 1, "a `model_type` other than unigram"},
    {MODEL_TRAINER, 24, false, "`treat_whitespace_as_suffix`"},
    {MODEL_NORMALIZER, 3, true, "`add_dummy_prefix` false"},
    {MODEL_NORMALIZER, 4, true, "`remove_extra_whitespaces` false"},
    {MODEL_NORMALIZER, 5, true, "`escape_whitespaces` false"},
    {MODEL_DENORMALIZER, NORMALIZER_CHARSMAP, 0, "`denormalizer_spec`"},
};

static bool take_varint(Text *rest, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < rest->size && i < 10; i++) {
        *value |= (uint64_t)(rest->data[i] & 0x7F) << 7 * i;
        if (!(rest->data[i] & 0x80)) {
            *rest = text_slice(*rest, i + 1, rest->size);
            return true;
        }
    }
    return false;
}

static bool take_field(Text *rest, Field *field) {
    uint64_t tag;
    if (!take_varint(rest, &tag))
        return false;
    *field = (Field){tag >> 3, .bytes = text_of("")};
    uint64_t wire = tag & 7;
    if ((wire == WIRE_VARINT || wire == WIRE_BYTES) && !take_varint(rest, &field->value))
        return false;
    if (wire == WIRE_VARINT)
        return true;
    uint64_t size = wire == WIRE_BYTES     ? field->value
                    : wire == WIRE_32_BITS ? 4
                    : wire == WIRE_64_BITS ? 8
                                           : UINT64_MAX;
    if (size > rest->size)
        return false;
    field->bytes = text_slice(*rest, 0, size);
    for (size_t i = 0; wire != WIRE_BYTES && i < size; i++)
        field->value |= (uint64_t)(uint8_t)rest->data[i] << 8 * i;
    *rest = text_slice(*rest, size, rest->size);
    return true;
}

/* False at the end of the message, and on failure. */
static bool next_field(Section section, Text *rest, Field *field) {
    if (rest->size == 0 || !section_ok(section))
        return false;
    if (take_field(rest, field))
        return true;
    section_reject(section, "it is cut off, or is not a SentencePiece model");
    return false;
}

/* Returns whether text can match this piece: <s> and its like only have an id. */
static bool read_piece(Section section, Text message, Text *text, double *score) {
    uint64_t type = TYPE_NORMAL;
    float value = 0;
    *text = text_of("");
    for (Field field; next_field(section, &message, &field);)
        if (field.number == PIECE_TEXT)
            *text = field.bytes;
        else if (field.number == PIECE_SCORE)
            memcpy(&value, &(uint32_t){(uint32_t)field.value}, sizeof value);
        else if (field.number == PIECE_TYPE)
            type = field.value;
    if (type == TYPE_USER_DEFINED || type == TYPE_BYTE)
        section_refuse(section, type == TYPE_BYTE ? "`byte_fallback`" : "`user_defined_symbols`");
    /* The bound keeps the sum of any text's scores within a float. */
    if (text->size == 0 || !utf8_is_valid(*text) || !(fabsf(value) < 1e20f))
        section_reject(section, "a piece is empty, is not UTF-8, or has no usable score");
    *score = value;
    return type == TYPE_NORMAL;
}

/* What the start of `rest` becomes, and how many bytes that uses. */
static size_t normalize_start(const Charsmap *map, Text rest, Text *result) {
    size_t size = charsmap_find(map, rest, true, result);
    if (size > 0)
        return size;
    *result = text_slice(rest, 0, utf8_size(*rest.data));
    return result->size;
}

static bool ends_with_marker(const Builder *builder, Text marker) {
    return builder->size >= marker.size &&
           text_equals((Text){builder->data + builder->size - marker.size, marker.size}, marker);
}

/* Applies the rules, starts each word with one marker, and drops all other spaces. */
static AlignedText rewrite_sentence(const EncodeStep *step, AlignedText source, Builder *builder) {
    Text marker = text_of(SPACE_MARKER);
    bool is_after_space = true;
    for (size_t at = 0, size; at < source.text.size && workspace_continue(builder->ws);
         at += size) {
        Text text;
        size =
            normalize_start(step->charsmap, text_slice(source.text, at, source.text.size), &text);
        if (builder->size == 0 && !text_equals(text, text_of(" ")))
            builder_put_text(builder, marker, source.spans[at]);
        while (is_after_space && text.size > 0 && *text.data == ' ')
            text = text_slice(text, 1, text.size);
        for (size_t i = 0; i < text.size; i++) {
            is_after_space = text.data[i] == ' ';
            builder_put_text(builder, is_after_space ? marker : text_slice(text, i, i + 1),
                             source.spans[at]);
        }
    }
    uint32_t end = source.spans[source.text.size - 1].end;
    while (ends_with_marker(builder, marker)) {
        builder->size -= marker.size;
        end = builder->spans[builder->size].start;
    }
    /* SentencePiece's offsets leave no gaps: a piece reaches to where the next one starts. */
    for (size_t i = 0; i < builder->size; i++)
        builder->spans[i].end = i + 1 < builder->size ? builder->spans[i + 1].start : end;
    return builder_result(builder);
}

static void read_settings(Section section, Field message, Text *charsmap) {
    for (Field field; next_field(section, &message.bytes, &field);) {
        if (message.number == MODEL_NORMALIZER && field.number == NORMALIZER_CHARSMAP)
            *charsmap = field.bytes;
        for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++)
            if (DEFAULTS[i].message == message.number && DEFAULTS[i].field == field.number &&
                DEFAULTS[i].value != field.value)
                section_refuse(section, "%s", DEFAULTS[i].otherwise);
    }
}

static void read_model(Section section, Text file, Steps *steps, SubwordModel *model) {
    Text charsmap = text_of(""), rest = file;
    size_t n_listed = 0, n_pieces = 0;
    bool has_normalizer = false;
    for (Field field; next_field(section, &rest, &field);) {
        n_listed += field.number == MODEL_PIECE;
        has_normalizer |= field.number == MODEL_NORMALIZER;
        if (field.number != MODEL_PIECE && field.number <= MODEL_DENORMALIZER)
            read_settings(section, field, &charsmap);
    }
    /* The normalizer comes last, so a file that ends between two pieces lacks it. */
    if (n_listed == 0 || n_listed > MAX_TOKEN_ID || !has_normalizer)
        section_reject(section, "it is cut off, or is not a SentencePiece model");

    Entry *pieces = ARENA_NEW(&section.loader->run->scratch, Entry, n_listed);
    double *scores = ARENA_NEW(section.loader->arena, double, n_listed);
    if (!pieces || !scores)
        return;
    for (Field field; next_field(section, &file, &field);)
        if (field.number == MODEL_PIECE) {
            pieces[n_pieces].id = (int32_t)n_pieces;
            n_pieces += read_piece(section, field.bytes, &pieces[n_pieces].text, &scores[n_pieces]);
        }
    model->unigram.is_single_precision = true;
    unigram_build(model, section, pieces, n_pieces, scores);
    steps_add(section, steps,
              (EncodeStep){rewrite_sentence, .charsmap = charsmap_read(section, charsmap)});
}

void sentencepiece_read(const Loader *loader, const char *path, Steps *steps, SubwordModel *model) {
    MappedFile file = {0};
    if (run_ok(loader->run) && file_map(path, &file, &loader->run->error))
        read_model((Section){loader, NULL, path}, (Text){file.data, file.size}, steps, model);
    file_unmap(&file);
}
