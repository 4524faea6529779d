#include "core/tasks/cost.h"

#include "core/model/pass.h"

#define MULTIPLY_ADDS_PER_SECOND 40e9 /* of one core */

double cost_of_token(const Arch *arch, size_t stack, size_t layer, size_t n_keys) {
    double n_seen = arch->variant ? 0 : (double)n_keys, cost = 0;
    for (; layer < arch->n_layers[stack]; layer++) {
        const LayerSpec *spec = arch_layer(arch, stack, layer);
        size_t queries = spec->n_heads * spec->d_head, keys = spec->n_key_heads * spec->d_head;
        size_t attention = 2 * (queries + keys) + (stack == DECODER ? 2 * queries : 0);
        size_t ffn = (spec->is_gated ? 3 : 2) * spec->d_ff;
        cost += (double)(attention + ffn) * (double)arch->d_model + n_seen * (double)queries;
    }
    return cost;
}

double cost_in_seconds(const Run *run, double multiply_adds) {
    return multiply_adds / (MULTIPLY_ADDS_PER_SECOND * (double)pool_width(run->options.pool));
}
