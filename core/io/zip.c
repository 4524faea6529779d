#include "core/io/zip.h"

#include "core/base/size.h"

/* The fixed parts of the format's records, which are little-endian and of any alignment. */

typedef struct __attribute__((packed)) {
    uint32_t signature;
    uint16_t version, flags, method, time, date;
    uint32_t crc, stored_size, size;
    uint16_t name_size, extra_size; /* of what follows, before the content */
} LocalHeader;

typedef struct __attribute__((packed)) {
    uint32_t signature;
    uint16_t maker, version, flags, method, time, date;
    uint32_t crc, stored_size, size;
    uint16_t name_size, extra_size, comment_size; /* of what follows */
    uint16_t disk, inner_attributes;
    uint32_t outer_attributes, header_offset;
} DirectoryRecord;

typedef struct __attribute__((packed)) {
    uint32_t signature;
    uint16_t disks[2], n_on_disk, n_entries;
    uint32_t directory_size, directory_offset;
    uint16_t comment_size;
} End;

/* In a zip64 archive this stands just before the End, and points to an End64. */
typedef struct __attribute__((packed)) {
    uint32_t signature, disk;
    uint64_t end_offset;
    uint32_t n_disks;
} Locator;

typedef struct __attribute__((packed)) {
    uint32_t signature;
    uint64_t own_size;
    uint16_t maker, version;
    uint32_t disks[2];
    uint64_t n_on_disk, n_entries, directory_size, directory_offset;
} End64;

static bool read_at(Text bytes, size_t offset, void *out, size_t size) {
    return size_add(offset, size) <= bytes.size && memcpy(out, bytes.data + offset, size);
}

static bool read_record(Text bytes, size_t offset, const char *signature, void *out, size_t size) {
    return read_at(bytes, offset, out, size) && memcmp(out, signature, 4) == 0;
}

bool zip_open(Text bytes, Zip *zip) {
    End end;
    size_t at = bytes.size;
    do { /* only a comment may follow the End */
        if (at == 0 || bytes.size - at > sizeof end + UINT16_MAX)
            return false;
    } while (!read_record(bytes, --at, "PK\5\6", &end, sizeof end));
    *zip = (Zip){.bytes = bytes, .n_entries = end.n_entries, .next = end.directory_offset};
    Locator locator;
    End64 end64;
    if (at >= sizeof locator &&
        read_record(bytes, at - sizeof locator, "PK\6\7", &locator, sizeof locator)) {
        if (!read_record(bytes, locator.end_offset, "PK\6\6", &end64, sizeof end64))
            return false;
        zip->n_entries = end64.n_entries;
        zip->next = end64.directory_offset;
    }
    return zip->n_entries <= bytes.size / sizeof(DirectoryRecord);
}

/* Those of the values that are all ones follow, in order and in 64 bits, in an extra field. */
static bool widen(Text extra, uint64_t *values, size_t n_values) {
    enum { ZIP64_FIELD = 1 };
    struct {
        uint16_t id, size;
    } field;
    size_t at = 0;
    while (read_at(extra, at, &field, sizeof field) && field.id != ZIP64_FIELD)
        at += sizeof field + field.size;
    at += sizeof field;
    for (size_t i = 0; i < n_values; i++) {
        if (values[i] != UINT32_MAX)
            continue;
        if (!read_at(extra, at, &values[i], sizeof *values))
            return false;
        at += sizeof *values;
    }
    return true;
}

bool zip_next(Zip *zip, ZipEntry *entry) {
    Text bytes = zip->bytes;
    DirectoryRecord record;
    if (!read_record(bytes, zip->next, "PK\1\2", &record, sizeof record))
        return false;
    size_t name = zip->next + sizeof record, extra = name + record.name_size;
    zip->next = extra + record.extra_size + record.comment_size;
    enum { SIZE, STORED_SIZE, HEADER_OFFSET };
    uint64_t values[] = {[SIZE] = record.size,
                         [STORED_SIZE] = record.stored_size,
                         [HEADER_OFFSET] = record.header_offset};
    LocalHeader header;
    if (zip->next > bytes.size ||
        !widen(text_slice(bytes, extra, extra + record.extra_size), values, COUNT_OF(values)) ||
        !read_record(bytes, values[HEADER_OFFSET], "PK\3\4", &header, sizeof header))
        return false;
    size_t start = values[HEADER_OFFSET] + sizeof header + header.name_size + header.extra_size;
    size_t end = size_add(start, values[STORED_SIZE]);
    if (end > bytes.size)
        return false;
    *entry = (ZipEntry){.name = text_slice(bytes, name, extra),
                        .content = text_slice(bytes, start, end),
                        .is_compressed = record.method != 0};
    return true;
}
