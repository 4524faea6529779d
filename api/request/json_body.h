/*
 * A request's bytes as a jansson tree. Its depth and memory are counted before it is parsed, and a
 * body that is not JSON is told its likely slip, such as Python's None.
 */
#pragma once

#include <jansson.h>

#include "api/api.h"

/*
 * Returns the object that the body holds, or NULL. Every number in it is a real. The tree's memory
 * is charged to the run's budget, and *n_charged says how much to return when it is released.
 */
json_t *json_body_parse(Run *run, const Limits *limits, Text body, size_t *n_charged);
