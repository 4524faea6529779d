/*
 * Adam (Kingma and Ba, 2015), as torch.optim.AdamW computes it, after clip_grad_norm_:
 *
 *   m += (1 - beta1) (g - m)        `means`
 *   v += (1 - beta2) (g^2 - v)      `squares`
 *   w  = w (1 - rate decay) - rate m' / (sqrt(v') + epsilon), where ' corrects for starting at 0
 *
 * kernels.adam does all three in one pass over the values, since memory sets its pace.
 */
#pragma once

#include "core/train/trainable.h"

typedef struct {
    double beta1, beta2, epsilon;
    double weight_decay;    /* of matrices and tables, decoupled; 0 is plain Adam */
    double clip_norm;       /* the gradient is scaled down to at most this length; 0: never */
    uint64_t n_steps;       /* taken so far */
    float *means, *squares; /* (n_values) each: the caller's, zeroed before the first step */
} Adam;

/*
 * Moves the values, publishes them and clears the gradients. Returns the gradient's length before
 * clipping. If that is not finite, the gradients are cleared and nothing else changes.
 */
double adam_step(Run *run, Adam *adam, Trainable *trainable, double rate);
