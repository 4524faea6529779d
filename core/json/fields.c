#include "core/json/fields.h"

#include <assert.h>
#include <limits.h>
#include <stdio.h>

#include "core/io/json_value.h"

static bool read_bool(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                      void *out) {
    if (field->type == FIELD_TRISTATE)
        *(int *)out = json_is_true(value);
    else
        *(bool *)out = json_is_true(value);
    return json_is_boolean(value) ||
           field_refuse_value(run, path, "invalid_type", value, "true or false");
}

static bool read_number(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                        void *out) {
    double number = json_number_value(value);
    bool is_integer = field->type != FIELD_NUMBER;
    bool has_type = json_is_number(value) && (!is_integer || number == floor(number));
    if (!has_type || number < field->min || number > field->max) {
        char expected[96];
        snprintf(expected, sizeof expected,
                 is_integer ? "an integer from %.0f to %.0f" : "a number from %g to %g", field->min,
                 field->max);
        return field_refuse_value(run, path, has_type ? "out_of_range" : "invalid_type", value,
                                  expected);
    }
    if (is_integer)
        *(int64_t *)out = (int64_t)number;
    else
        *(double *)out = number;
    return true;
}

static bool read_string(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                        void *out) {
    (void)field;
    const char *string = *(const char **)out = json_string_value(value);
    if (!string)
        return field_refuse_value(run, path, "invalid_type", value, "a string");
    return strlen(string) == json_string_length(value) ||
           field_refuse(run, path, "invalid_value", "contains \\u0000. Remove it.");
}

static bool read_choice(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                        void *out) {
    Nearest nearest = {0};
    if (!read_string(run, path, value, field, &nearest.word))
        return false;
    for (int i = 0; field->choices[i]; i++) {
        if (strcmp(nearest.word, field->choices[i]) == 0) {
            *(int *)out = i;
            return true;
        }
    }
    for (const Field *mistake = field->fields; mistake && mistake->name; mistake++)
        if (strcmp(nearest.word, mistake->name) == 0)
            return field_refuse(run, path, "invalid_value", "is \"%s\". %s", mistake->name,
                                mistake->doc);
    WordList known = {0};
    for (size_t i = 0; field->choices[i]; i++) {
        word_list_add(&known, field->choices[i]);
        nearest_offer(&nearest, field->choices[i]);
    }
    return field_refuse(run, path, "invalid_value", "is \"%.60s\", but must be one of: %s.%s",
                        nearest.word, known.text, nearest_hint(&nearest).text);
}

static bool check_list(Run *run, const FieldPath *path, const json_t *value, const char *expected) {
    return json_array_size(value) > 0 ||
           field_refuse_value(run, path, json_is_array(value) ? "empty_input" : "invalid_type",
                              value, expected);
}

static bool read_choices(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                         void *out) {
    if (!json_is_array(value))
        return field_refuse_value(run, path, "invalid_type", value, "a list of names");
    for (size_t i = 0; i < json_array_size(value); i++) {
        int choice = 0;
        if (!run_continue_at(run, i) ||
            !read_choice(run, PATH_ITEM(path, i), json_array_get(value, i), field, &choice))
            return false;
        assert(choice < (int)sizeof(unsigned) * CHAR_BIT);
        *(unsigned *)out |= 1U << choice;
    }
    return true;
}

static bool read_integers(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                          void *out) {
    bool is_one = field->may_be_one && json_array_size(value) == 0;
    if (!is_one && !check_list(run, path, value, "a list of at least one integer"))
        return false;
    size_t count = is_one ? 1 : json_array_size(value);
    int64_t *items = arena_alloc(&run->kept, count, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        if (!run_continue_at(run, i) ||
            !read_number(run, is_one ? path : PATH_ITEM(path, i),
                         is_one ? value : json_array_get(value, i), field, &items[i]))
            return false;
    *(Indices *)out = (Indices){items, count};
    return items != NULL;
}

static bool check_row(Run *run, const FieldPath *path, const json_t *row, const Field *field,
                      const char *expected) {
    return (field->may_be_empty && json_is_array(row)) || check_list(run, path, row, expected);
}

static bool read_texts(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                       void *out) {
    bool is_one = json_is_string(value);
    if (!is_one && !check_row(run, path, value, field, "a string, or a list of at least one"))
        return false;
    size_t count = is_one ? 1 : json_array_size(value);
    Text *items = arena_alloc(&run->kept, count, sizeof *items);
    for (size_t i = 0; items && i < count; i++) {
        const json_t *item = is_one ? value : json_array_get(value, i);
        if (!json_is_string(item))
            return field_refuse_value(run, PATH_ITEM(path, i), "invalid_type", item, "a string");
        items[i] = (Text){json_string_value(item), json_string_length(item)};
    }
    *(Texts *)out = (Texts){items, count};
    return items != NULL;
}

static bool read_row(Run *run, const FieldPath *path, const json_t *row, const Field *field,
                     int32_t *items) {
    for (size_t i = 0; i < json_array_size(row); i++) {
        const json_t *item = json_array_get(row, i);
        int64_t number = json_is_true(item);
        bool is_flag = json_is_boolean(item) && field->max == 1;
        if (!run_continue_at(run, i) ||
            (!is_flag && !read_number(run, PATH_ITEM(path, i), item, field, &number)))
            return false;
        items[i] = (int32_t)number;
    }
    return true;
}

static bool read_rows(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                      void *out) {
    if (!check_row(run, path, value, field,
                   "a list of at least one integer, or a list of such lists"))
        return false;
    Rows *rows = out;
    rows->is_flat = !json_is_array(json_array_get(value, 0));
    rows->n_rows = rows->is_flat ? 1 : json_array_size(value);
    if (!(rows->lengths = ARENA_NEW(&run->kept, size_t, rows->n_rows)))
        return false;
    size_t n_items = 0;
    for (size_t b = 0; b < rows->n_rows; b++) {
        const json_t *row = rows->is_flat ? value : json_array_get(value, b);
        if (!check_row(run, PATH_ITEM(path, b), row, field, "a list of at least one integer"))
            return false;
        n_items += rows->lengths[b] = json_array_size(row);
    }
    int32_t *items = rows->items = arena_alloc(&run->kept, n_items, sizeof *items);
    for (size_t b = 0; items && b < rows->n_rows; items += rows->lengths[b++])
        if (!run_continue_at(run, b) ||
            !read_row(run, rows->is_flat ? path : PATH_ITEM(path, b),
                      rows->is_flat ? value : json_array_get(value, b), field, items))
            return false;
    return run_ok(run);
}

static bool read_tensor(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                        void *out) {
    return tensor_read(run, path, value, field->tensor_kind, out);
}

static bool read_tensors(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                         void *out) {
    if (!json_is_object(value))
        return field_refuse_value(run, path, "invalid_type", value, "an object of named tensors");
    NamedTensors *all = out;
    all->names = ARENA_NEW(&run->kept, const char *, json_object_size(value));
    all->tensors = ARENA_NEW(&run->kept, Tensor, json_object_size(value));
    const char *name;
    const json_t *item;
    json_object_foreach ((json_t *)value, name, item) {
        if (!run_continue(run) ||
            !read_tensor(run, PATH_KEY(path, name), item, field, &all->tensors[all->count]))
            return false;
        all->names[all->count++] = name;
    }
    return run_ok(run);
}

static bool read_object(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                        void *out) {
    return fields_read(run, path, value, field->fields, out);
}

static bool read_objects(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                         void *out) {
    if (!json_is_array(value))
        return field_refuse_value(run, path, "invalid_type", value, "a list of objects");
    List *list = out;
    list->count = json_array_size(value);
    char *item = list->items = arena_alloc(&run->kept, list->count, field->item_size);
    for (size_t i = 0; item && i < list->count; i++, item += field->item_size)
        if (!run_continue(run) ||
            !fields_read(run, PATH_ITEM(path, i), json_array_get(value, i), field->fields, item))
            return false;
    return run_ok(run);
}

static bool read_any(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                     void *out) {
    (void)run, (void)path, (void)field;
    *(const json_t **)out = value;
    return true;
}

static bool read_mistake(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                         void *out) {
    (void)value, (void)out;
    return field_refuse(run, path, "unknown_field", "%s", field->doc);
}

static const struct {
    FieldReader *read;
    size_t size;
} TYPES[] = {
    [FIELD_BOOL] = {read_bool, sizeof(bool)},
    [FIELD_TRISTATE] = {read_bool, sizeof(int)},
    [FIELD_INTEGER] = {read_number, sizeof(int64_t)},
    [FIELD_NUMBER] = {read_number, sizeof(double)},
    [FIELD_STRING] = {read_string, sizeof(char *)},
    [FIELD_CHOICE] = {read_choice, sizeof(int)},
    [FIELD_CHOICES] = {read_choices, sizeof(unsigned)},
    [FIELD_INTEGERS] = {read_integers, sizeof(Indices)},
    [FIELD_TEXTS] = {read_texts, sizeof(Texts)},
    [FIELD_ROWS] = {read_rows, sizeof(Rows)},
    [FIELD_TENSOR] = {read_tensor, sizeof(Tensor)},
    [FIELD_TENSORS] = {read_tensors, sizeof(NamedTensors)},
    [FIELD_OBJECT] = {read_object},
    [FIELD_OBJECTS] = {read_objects, sizeof(List)},
    [FIELD_ANY] = {read_any, sizeof(void *)},
    [FIELD_MISTAKE] = {read_mistake},
};

bool field_read(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                void *out) {
    FieldReader *read = field->type == FIELD_CUSTOM ? field->read : TYPES[field->type].read;
    return read(run, path, value, field, out);
}

void fields_set_defaults(const Field *fields, void *out) {
    for (const Field *field = fields; field->type != FIELD_END; field++) {
        void *value = (char *)out + field->offset;
        if (field->type == FIELD_OBJECT || field->type == FIELD_GROUP)
            fields_set_defaults(field->fields, value);
        else if (field->type == FIELD_BOOL)
            *(bool *)value = field->initial != 0;
        else if (field->type == FIELD_TRISTATE)
            *(int *)value = FIELD_UNSET;
        else if (field->type == FIELD_CHOICE)
            *(int *)value = (int)field->initial;
        else if (field->type == FIELD_INTEGER)
            *(int64_t *)value = (int64_t)field->initial;
        else if (field->type == FIELD_NUMBER)
            *(double *)value = field->initial;
        else if (field->type == FIELD_CUSTOM)
            memset(value, 0, field->item_size);
        else
            memset(value, 0, TYPES[field->type].size);
    }
}

/* Finds a field by name or alias, through groups, adding up the offsets on the way. */
static const Field *find(const Field *fields, const char *name, size_t *offset) {
    for (const Field *field = fields; field->type != FIELD_END; field++) {
        const Field *found =
            field->type == FIELD_GROUP ? find(field->fields, name, offset)
            : !strcmp(field->name, name) || (field->alias && !strcmp(field->alias, name)) ? field
                                                                                          : NULL;
        if (found) {
            *offset += field->offset;
            return found;
        }
    }
    return NULL;
}

/* What a table has that an unknown name may have been meant for. */
typedef struct {
    Nearest nearest;
    WordList names;
    const Field *list; /* that takes the name as an item, as `return` takes `logits` */
    const Field *home; /* the first object that has a field of that name */
    WordList other_homes;
} Search;

static bool is_choice(const Field *field, const char *name) {
    for (const char *const *choice = field->choices; *choice; choice++)
        if (strcmp(*choice, name) == 0)
            return true;
    return false;
}

static bool is_member(const Field *field, const char *name) {
    size_t offset = 0;
    const Field *member = find(field->fields, name, &offset);
    return member && member->type != FIELD_MISTAKE;
}

static void search_fields(const Field *fields, Search *search) {
    const char *name = search->nearest.word;
    for (const Field *field = fields; field->type != FIELD_END; field++) {
        if (field->type == FIELD_GROUP)
            search_fields(field->fields, search);
        if (field->type == FIELD_GROUP || field->type == FIELD_MISTAKE)
            continue;
        nearest_offer(&search->nearest, field->name);
        if (field->alias)
            nearest_offer(&search->nearest, field->alias);
        word_list_add(&search->names, field->name);
        if (field->type == FIELD_CHOICES && is_choice(field, name))
            search->list = field;
        if (field->type != FIELD_OBJECT || !is_member(field, name))
            continue;
        if (search->home)
            word_list_add(&search->other_homes, field->name);
        else
            search->home = field;
    }
}

static bool refuse_unknown(Run *run, const FieldPath *path, const Field *fields) {
    enum { LONGEST_SLIP = 2 }; /* past so many edits a hint is a guess, and the list follows it */
    Search search = {.nearest.word = path->key};
    search_fields(fields, &search);
    if (search.list && search.home)
        return field_refuse(run, path, "unknown_field",
                            "is not a field here. Did you mean `%s.%s`, or \"%s\": [\"%s\"]?",
                            search.home->name, path->key, search.list->name, path->key);
    if (search.list)
        return field_refuse(run, path, "unknown_field", "is asked for with \"%s\": [\"%s\"].",
                            search.list->name, path->key);
    if (search.home && *search.other_homes.text)
        return field_refuse(run, path, "unknown_field",
                            "is not a field here. Did you mean `%s.%s`? It is also a field of: %s.",
                            search.home->name, path->key, search.other_homes.text);
    if (search.home)
        return field_refuse(run, path, "unknown_field",
                            "is not a field here. Did you mean `%s.%s`?", search.home->name,
                            path->key);
    if (search.nearest.is_close && search.nearest.distance <= LONGEST_SLIP)
        return field_refuse(run, path, "unknown_field", "is not a known field.%s",
                            nearest_hint(&search.nearest).text);
    return field_refuse(run, path, "unknown_field", "is not a known field.%s The fields are: %s.",
                        nearest_hint(&search.nearest).text, search.names.text);
}

static bool refuse_as_object(Run *run, const FieldPath *path, const json_t *value,
                             const Field *fields) {
    Search search = {.nearest.word = ""};
    search_fields(fields, &search);
    char expected[sizeof search.names.text + 32];
    snprintf(expected, sizeof expected, "an object, whose fields are: %s", search.names.text);
    return field_refuse_value(run, path, "invalid_type", value, expected);
}

static bool check_required(Run *run, const FieldPath *path, const json_t *object,
                           const Field *fields) {
    for (const Field *field = fields; field->type != FIELD_END; field++) {
        if (field->type == FIELD_GROUP && !check_required(run, path, object, field->fields))
            return false;
        if (field->is_required && !json_value_member(object, field->name) &&
            !(field->alias && json_value_member(object, field->alias)))
            return field_refuse(run, PATH_KEY(path, field->name), "missing_field",
                                "is required. %s", field->doc);
    }
    return true;
}

bool fields_read(Run *run, const FieldPath *path, const json_t *object, const Field *fields,
                 void *out) {
    fields_set_defaults(fields, out);
    if (!json_is_object(object))
        return refuse_as_object(run, path, object, fields);
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        size_t offset = 0;
        const Field *field = find(fields, key, &offset);
        if (!field)
            return refuse_unknown(run, PATH_KEY(path, key), fields);
        if (json_is_null(value))
            continue;
        if (strcmp(key, field->name) != 0 && json_value_member(object, field->name))
            return field_refuse(run, PATH_KEY(path, key), "conflicting_fields",
                                "is another name for `%s`. Give only one.", field->name);
        if (!field_read(run, PATH_KEY(path, key), value, field, (char *)out + offset))
            return false;
    }
    return check_required(run, path, object, fields);
}

json_t *fields_write(const Field *fields, const void *in) {
    json_t *object = json_object();
    for (const Field *field = fields; object && field->type != FIELD_END; field++) {
        if (field->type == FIELD_MISTAKE)
            continue;
        const void *at = (const char *)in + field->offset;
        double value = field->type == FIELD_NUMBER    ? *(const double *)at
                       : field->type == FIELD_INTEGER ? (double)*(const int64_t *)at
                                                      : *(const int *)at;
        if (value == FIELD_UNSET)
            continue;
        json_t *item = field->type == FIELD_NUMBER    ? json_real(value)
                       : field->type == FIELD_INTEGER ? json_integer((json_int_t)value)
                       : field->type == FIELD_CHOICE  ? json_string(field->choices[(int)value])
                                                      : json_boolean(value != 0);
        if (json_object_set_new(object, field->name, item) != 0) {
            json_decref(object);
            object = NULL;
        }
    }
    return object;
}
