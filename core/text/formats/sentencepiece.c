#include "core/text/formats/sentencepiece.h"

#include <math.h>

#include "core/base/size.h"
#include "core/io/file.h"
#include "core/text/unicode.h"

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
enum { TRAINER_ALGORITHM = 3, NORMALIZER_CHARSMAP = 2 };

static const struct {
    uint64_t message, field, value;
    const char *otherwise;
} DEFAULTS[] = {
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

static SpmPiece read_piece(Section section, Text message) {
    SpmPiece piece = {.text = text_of(""), .type = SPM_NORMAL};
    for (Field field; next_field(section, &message, &field);)
        if (field.number == PIECE_TEXT)
            piece.text = field.bytes;
        else if (field.number == PIECE_SCORE)
            memcpy(&piece.score, &(uint32_t){(uint32_t)field.value}, sizeof piece.score);
        else if (field.number == PIECE_TYPE)
            piece.type = (SpmPieceType)field.value;
    /* The bound keeps the sum of any text's scores within a float. */
    if (piece.text.size == 0 || !utf8_is_valid(piece.text) || !(fabsf(piece.score) < 1e20f))
        section_reject(section, "a piece is empty, is not UTF-8, or has no usable score");
    return piece;
}

static void read_settings(Section section, Field message, SpmModel *model) {
    for (Field field; next_field(section, &message.bytes, &field);) {
        if (message.number == MODEL_NORMALIZER && field.number == NORMALIZER_CHARSMAP)
            model->charsmap = field.bytes;
        if (message.number == MODEL_TRAINER && field.number == TRAINER_ALGORITHM)
            model->algorithm = (SpmAlgorithm)field.value;
        for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++)
            if (DEFAULTS[i].message == message.number && DEFAULTS[i].field == field.number &&
                DEFAULTS[i].value != field.value)
                model->unusual = DEFAULTS[i].otherwise;
    }
}

static void read_model(Section section, Text bytes, SpmModel *model) {
    Text rest = bytes;
    size_t n_listed = 0;
    bool has_normalizer = false;
    for (Field field; next_field(section, &rest, &field);) {
        n_listed += field.number == MODEL_PIECE;
        has_normalizer |= field.number == MODEL_NORMALIZER;
        if (field.number != MODEL_PIECE && field.number <= MODEL_DENORMALIZER)
            read_settings(section, field, model);
    }
    /* The normalizer comes last, so a file that ends between two pieces lacks it. */
    if (n_listed == 0 || n_listed > MAX_TOKEN_ID || !has_normalizer)
        section_reject(section, "it is cut off, or is not a SentencePiece model");
    model->pieces = ARENA_NEW(&section.loader->run->scratch, SpmPiece, n_listed);
    for (Field field; model->pieces && next_field(section, &bytes, &field);)
        if (field.number == MODEL_PIECE)
            model->pieces[model->n_pieces++] = read_piece(section, field.bytes);
}

SpmModel sentencepiece_read(Section file) {
    Run *run = file.loader->run;
    SpmModel model = {.algorithm = SPM_UNIGRAM, .charsmap = text_of("")};
    MappedFile mapped;
    if (!run_ok(run) || !file_map(file.name, &mapped, &run->error))
        return model;
    Text bytes = {arena_copy(&run->scratch, mapped.data, mapped.size), mapped.size};
    file_unmap(&mapped);
    if (bytes.data)
        read_model(file, bytes, &model);
    if (!run_ok(run))
        model.n_pieces = 0;
    return model;
}
