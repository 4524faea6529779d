/*
 * Rotary settings in config.json. transformers 5 writes them in `rope_parameters`, and there for
 * each type of layer if they differ. Older files have `rope_scaling`, and theta at the top, which
 * each family's own rows read.
 */
#include <math.h>

#include "core/base/size.h"
#include "core/families/family.h"
#include "core/io/json_value.h"

/* A Rotary, and the settings that only go into working it out. */
typedef struct {
    Rotary rotary;
    double share; /* of a head's columns */
    double mscale, mscale_all_dim;
    const json_t *type, *factors[2];
} Settings;

#define IN(member) offsetof(Settings, member)

static const KeyRow KEYS[] = {
    {"rope_theta", KEY_NUMBER, IN(rotary.theta)},
    {"partial_rotary_factor", KEY_NUMBER, IN(share)},
    {"factor", KEY_NUMBER, IN(rotary.factor)},
    {"original_max_position_embeddings", KEY_SIZE, IN(rotary.original_length)},
    {"low_freq_factor", KEY_NUMBER, IN(rotary.low_turns)},
    {"high_freq_factor", KEY_NUMBER, IN(rotary.high_turns)},
    {"beta_slow", KEY_NUMBER, IN(rotary.low_turns)},
    {"beta_fast", KEY_NUMBER, IN(rotary.high_turns)},
    {"truncate", KEY_BOOL, IN(rotary.rounds_blend)},
    {"attention_factor", KEY_NUMBER, IN(rotary.gain)},
    {"mscale", KEY_NUMBER, IN(mscale)},
    {"mscale_all_dim", KEY_NUMBER, IN(mscale_all_dim)},
    {"type", KEY_ANY, IN(type)},
    {"rope_type", KEY_ANY, IN(type)},
    {"short_factor", KEY_ANY, IN(factors[0])},
    {"long_factor", KEY_ANY, IN(factors[1])},
    {0},
};

static bool read_object(const Draft *draft, const json_t *parent, const char *key, Settings *into) {
    const json_t *object = json_value_member(parent, key);
    if (object && !json_is_object(object))
        return family_refuse(key, object, "an object of settings", draft->error);
    return family_read_keys(object, KEYS, into, draft->error);
}

static bool choose_scaling(Settings *settings, Error *error) {
    static const char *const names[] = {
        [ROTARY_PLAIN] = "default", [ROTARY_LINEAR] = "linear",   [ROTARY_LLAMA3] = "llama3",
        [ROTARY_YARN] = "yarn",     [ROTARY_DYNAMIC] = "dynamic", [ROTARY_LONGROPE] = "longrope"};
    const char *name = settings->type ? json_string_value(settings->type) : "default";
    if (name && settings->factors[0] && (!strcmp(name, "su") || !strcmp(name, "yarn")))
        name = "longrope"; /* as the first Phi-3 checkpoints call it */
    WordList known = {0};
    for (RotaryScaling scaling = 0; scaling < COUNT_OF(names); scaling++) {
        settings->rotary.scaling = scaling;
        if (name && strcmp(name, names[scaling]) == 0)
            return true;
        word_list_add(&known, names[scaling]);
    }
    return family_refuse("rope_type", settings->type, known.text, error);
}

static bool choose_width(const Draft *draft, Settings *settings) {
    const LayerSpec *layer = &draft->layer;
    size_t d_head = layer->d_head ? layer->d_head : draft->arch.d_model / layer->n_heads;
    if (settings->share > 1 || (settings->share != 1 && draft->rotary_share == 0))
        return error_invalid(draft->error, "unsupported_setting", NULL,
                             "`partial_rotary_factor` is %g, but this family turns %s of a head. "
                             "Correct it.",
                             settings->share, draft->rotary_share == 0 ? "all" : "at most all");
    size_t width = settings->rotary.width = (size_t)((double)d_head * settings->share);
    return (width > 0 && width % 2 == 0) ||
           error_invalid(draft->error, "invalid_config", NULL,
                         "Rotary positions turn pairs of columns, but would have %zu of a head "
                         "that is %zu wide.",
                         width, d_head);
}

static bool read_factors(const Draft *draft, Settings *settings, bool is_long) {
    const json_t *list = settings->factors[is_long];
    size_t n = settings->rotary.width / 2;
    bool ok = json_array_size(list) == n;
    float *factors = ok ? ARENA_NEW(draft->arena, float, n) : NULL;
    for (size_t i = 0; factors && ok && i < n; i++) {
        double factor = json_number_value(json_array_get(list, i));
        ok = factor > 1e-30 && factor < 1e30;
        factors[i] = ok ? (float)factor : 0;
    }
    settings->rotary.factors[is_long] = factors;
    return (ok && factors) ||
           error_invalid(draft->error, "invalid_config", NULL,
                         "`%s_factor` must list %zu positive numbers, one for each pair of columns "
                         "that turns. Correct it.",
                         is_long ? "long" : "short", n);
}

static double yarn_gain(double factor, double mscale) {
    return factor > 1 ? 0.1 * mscale * log(factor) + 1 : 1;
}

/* The gain of yarn or longrope, where the config has no `attention_factor`. */
static double usual_gain(const Settings *settings) {
    const Rotary *rotary = &settings->rotary;
    if (rotary->scaling == ROTARY_LONGROPE)
        return sqrt(1 +
                    log(fmax(rotary->factor, 1)) / log(fmax((double)rotary->original_length, 2)));
    if (settings->mscale > 0 && settings->mscale_all_dim > 0)
        return yarn_gain(rotary->factor, settings->mscale) /
               yarn_gain(rotary->factor, settings->mscale_all_dim);
    return yarn_gain(rotary->factor, 1);
}

static void fill_defaults(Arch *arch, Settings *settings) {
    Rotary *rotary = &settings->rotary;
    size_t n_positions = arch->positions.n_positions;
    bool is_yarn = rotary->scaling == ROTARY_YARN;
    bool has_gain = is_yarn || rotary->scaling == ROTARY_LONGROPE;
    if (rotary->original_length == 0 || rotary->scaling == ROTARY_DYNAMIC)
        rotary->original_length = n_positions;
    if (rotary->factor == 0)
        rotary->factor = has_gain ? (double)n_positions / (double)rotary->original_length : 1;
    if (rotary->low_turns == 0)
        rotary->low_turns = 1;
    if (rotary->high_turns == 0)
        rotary->high_turns = is_yarn ? 32 : 4;
    if (rotary->gain == 0 || !has_gain)
        rotary->gain = has_gain ? usual_gain(settings) : 1;
    rotary->renews_cache &= rotary->scaling == ROTARY_LONGROPE;
}

/* `layer_type` is the key within `rope_parameters`, or NULL if all layers are alike. */
static bool read_table(Draft *draft, RotaryChoice choice, const char *layer_type, bool is_scaled) {
    const json_t *config = draft->config;
    Rotary *rotary = &draft->arch.positions.rotaries[choice];
    Settings settings = {*rotary, .share = draft->rotary_share > 0 ? draft->rotary_share : 1};
    settings.rotary.rounds_blend = true;
    /* As in transformers, the older key wins unless it is empty. */
    bool is_replaced = json_object_size(json_object_get(config, "rope_scaling")) > 0;
    bool ok = layer_type ? read_object(draft, json_object_get(config, "rope_parameters"),
                                       layer_type, &settings)
                         : is_replaced || read_object(draft, config, "rope_parameters", &settings);
    ok = ok && (!is_scaled || read_object(draft, config, "rope_scaling", &settings));
    /* Outside those objects, this one length wins over its namesake in them. */
    if (rotary->original_length > 0)
        settings.rotary.original_length = rotary->original_length;
    if (!ok || !choose_scaling(&settings, draft->error) || !choose_width(draft, &settings))
        return false;
    fill_defaults(&draft->arch, &settings);
    if (settings.rotary.scaling == ROTARY_LONGROPE)
        ok = read_factors(draft, &settings, false) && read_factors(draft, &settings, true);
    *rotary = settings.rotary;
    return ok;
}

/* Files that switch on yarn or dynamic scaling leave `max_position_embeddings` as it was. */
static bool extend_positions(Arch *arch) {
    const Rotary *rotary = &arch->positions.rotaries[ROTARY_GLOBAL];
    double extended = fmin(rotary->factor * (double)rotary->original_length, ARCH_LARGEST_SIZE);
    if (rotary->scaling == ROTARY_YARN || rotary->scaling == ROTARY_DYNAMIC)
        arch->positions.n_positions = size_max(arch->positions.n_positions, (size_t)extended);
    return true;
}

bool family_read_rotary(Draft *draft) {
    return read_table(draft, ROTARY_GLOBAL, NULL, true) && extend_positions(&draft->arch);
}

bool family_read_two_rotaries(Draft *draft, bool scales_both) {
    const json_t *both = json_value_member(draft->config, "rope_parameters");
    if (both && !json_object_get(both, "full_attention") &&
        !json_object_get(both, "sliding_attention"))
        return family_refuse("rope_parameters", both, "an object for each of `layer_types`",
                             draft->error);
    return read_table(draft, ROTARY_GLOBAL, "full_attention", true) &&
           read_table(draft, ROTARY_LOCAL, "sliding_attention", scales_both) &&
           extend_positions(&draft->arch);
}
