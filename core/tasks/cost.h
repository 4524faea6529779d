/*
 * What many passes would take, from their shapes. A task that multiplies a request's work is then
 * refused at once, and not by its deadline.
 */
#pragma once

#include "core/base/run.h"
#include "core/model/arch.h"

/* In multiply-adds, for one token among `n_keys`, from this layer to the end of its stack. */
double cost_of_token(const Arch *arch, size_t stack, size_t layer, size_t n_keys);

/* With every core at full speed. So work that fits the timeout by this may still miss it. */
double cost_in_seconds(const Run *run, double multiply_adds);
