/* The forward pass: the only one, for every family and every task. transformer.c explains it. */
#pragma once

#include "core/model/pass.h"

/*
 * Runs the layers that the pass asks for, in run->scratch. Returns the output of the last stack
 * that it ran, or the stream as it stood if it stopped before that.
 */
View transformer_forward(Run *run, Pass *pass);

/* From a stream, (tokens, arch_d_streams), to the stack's output, through any final norm. */
View transformer_output(Run *run, const Pass *pass, size_t stack, View x);

/*
 * From rows of the last stack's output to (rows, outputs): all the head's outputs, or with a list
 * of them, those alone. It is a step of its own so that callers can run it on just the rows that
 * they need, a few at a time.
 */
View transformer_logits(Run *run, const Model *model, View x, Ids outputs);
#define ALL_OUTPUTS ((Ids){0})

/* The parts that core/variants put together in other ways. */
Sublayer self_attention, feed_forward;
View sublayer_input(const Block *block, const SublayerNorms *norms, Point point, View read);
