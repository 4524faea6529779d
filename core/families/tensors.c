#include "core/families/tensors.h"

#include <stdlib.h>

#include "core/base/size.h"
#include "core/families/folder.h"

static const char *const WRAPPERS[] = {"_orig_mod.", "_fsdp_wrapped_module.",
                                       "_checkpoint_wrapped_module."};

/* How the names end of tensors that no result depends on. */
static const char *const IDLE[] = {
    /* Left from BERT's pretraining, in most of its kin. */
    "pooler.dense.weight",
    "pooler.dense.bias",
    "seq_relationship.weight",
    "seq_relationship.bias",
    /* Older versions of transformers stored these, and newer ones never read them. */
    "position_ids",
    "token_type_ids",
    "inv_freq",
    "masked_bias",
    ".attn.bias", /* a causal mask, as is the next */
    ".attention.bias",
    "mask_value_float16",
    "mask_value_float32",
    "_float_tensor",
    "coder.version",
    "EncDecAttention.relative_attention_bias.weight",
};

static int compare_names(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

bool tensors_sort(Run *run, StoredTensor *tensors, size_t n_tensors) {
    qsort(tensors, n_tensors, sizeof *tensors, compare_names);
    for (size_t i = 1; i < n_tensors; i++)
        if (compare_names(&tensors[i - 1], &tensors[i]) == 0)
            return run_invalid(run, "invalid_checkpoint", NULL,
                               "%s: two tensors stand for `%.200s`, under different prefixes. Save "
                               "just one of them.",
                               tensors[i].file, tensors[i].name);
    return true;
}

void tensors_drop_part(char *name, const char *part) {
    size_t size = strlen(part);
    char *to = name;
    for (const char *from = name; *from;) {
        if ((to == name || to[-1] == '.') && text_starts_with(from, part))
            from += size;
        else
            *to++ = *from++;
    }
    *to = '\0';
}

char *tensors_plain_name(Run *run, const char *name) {
    char *plain = arena_copy(&run->scratch, name, strlen(name));
    for (size_t i = 0; plain && i < COUNT_OF(WRAPPERS); i++)
        tensors_drop_part(plain, WRAPPERS[i]);
    return plain;
}

/* The size of the first dotted part, if all the sorted names have it; else 0. */
static size_t shared_part_size(const StoredTensor *tensors, size_t n_tensors) {
    const char *first = n_tensors ? tensors[0].name : "", *dot = strchr(first, '.');
    size_t size = dot ? (size_t)(dot + 1 - first) : 0;
    return size && strncmp(first, tensors[n_tensors - 1].name, size) == 0 ? size : 0;
}

bool tensors_unwrap(Run *run, const Arch *arch, WeightSource *source) {
    size_t n = source->n_tensors;
    StoredTensor *tensors = ARENA_NEW(&run->scratch, StoredTensor, n);
    for (size_t i = 0; tensors && i < n; i++) {
        tensors[i] = source->tensors[i];
        tensors[i].name = tensors_plain_name(run, tensors[i].name);
    }
    if (!tensors || !run_ok(run) || !tensors_sort(run, tensors, n))
        return false;
    source->tensors = tensors;

    /* A wrapper holds the model in an attribute of any name. Every model has a first V. */
    size_t n_dropped = 0;
    while (!weights_find(source, arch, &(Param){.role = ROLE_V})) {
        size_t size = shared_part_size(tensors, n);
        for (size_t i = 0; i < n; i++) /* in vain: the error that follows gives names as stored */
            tensors[i].name = size ? tensors[i].name + size : tensors[i].name - n_dropped;
        if (size == 0)
            break;
        n_dropped += size;
    }
    return true;
}

static bool is_idle(const StoredTensor *tensor) {
    for (size_t i = 0; i < COUNT_OF(IDLE); i++)
        if (text_ends_with(tensor->name, IDLE[i]))
            return true;
    return false;
}

/* The size of "layers.3." at the start of a name, or 0 if it has no number. */
static size_t layer_path_size(const char *name) {
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        size_t n_digits = strspn(dot + 1, "0123456789");
        if (n_digits && dot[n_digits + 1] == '.')
            return (size_t)(dot - name) + n_digits + 2;
    }
    return 0;
}

static bool is_in_used_layer(const WeightSource *source, const StoredTensor *tensor) {
    size_t size = layer_path_size(tensor->name);
    for (size_t i = 0; size && i < source->n_tensors; i++)
        if (source->is_used[i] && strncmp(source->tensors[i].name, tensor->name, size) == 0)
            return true;
    return false;
}

static bool is_zero_bias(const StoredTensor *tensor) {
    const char *bytes = tensor->data;
    for (size_t i = 0; i < tensor->size; i++)
        if (bytes[i])
            return false;
    return text_ends_with(tensor->name, ".bias");
}

static bool repeats_used(const WeightSource *source, const StoredTensor *tensor) {
    for (size_t i = 0; i < source->n_tensors; i++) {
        const StoredTensor *used = &source->tensors[i];
        if (!source->is_used[i] || used->size != tensor->size)
            continue;
        bool is_same = used->data == tensor->data || !memcmp(used->data, tensor->data, used->size);
        checkpoint_evict(used);
        checkpoint_evict(tensor);
        if (is_same)
            return true;
    }
    return false;
}

bool tensors_account(Run *run, const WeightSource *source, bool has_own_code, Model *model) {
    WordList names = {0};
    size_t n_unused = 0;
    for (size_t i = 0; i < source->n_tensors && run_ok(run); i++) {
        const StoredTensor *tensor = &source->tensors[i];
        if (source->is_used[i] || is_idle(tensor) || is_zero_bias(tensor))
            continue;
        if (is_in_used_layer(source, tensor))
            return run_invalid(run, "unknown_weight", NULL,
                               "%s: tensor `%.200s` is part of a layer, but a `%s` with this "
                               "config has no use for it. Check that config.json and the weights "
                               "belong to the same model.",
                               tensor->file, tensor->name, model->family);
        if (repeats_used(source, tensor))
            continue;
        /* An adapter that makes a classifier of a language model sets this one aside. */
        if (has_own_code && strcmp(tensor->name, "lm_head.weight") != 0)
            return run_invalid(
                run, "unknown_weight", NULL,
                "%s: tensor `%.200s` is for the code that `auto_map` in config.json "
                "names, and attnd runs none. To serve a plain `%s`, remove that key.",
                tensor->file, tensor->name, model->family);
        word_list_add(&names, tensor->name);
        n_unused++;
    }
    if (n_unused)
        folder_warn(model, "it leaves %s unused: %s", counted(n_unused, "stored tensor").text,
                    names.text);
    return run_ok(run);
}
