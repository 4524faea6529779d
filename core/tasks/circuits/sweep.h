/*
 * One edit, tried at every place in turn, and the score after each.
 *
 * An edit changes each row, head and position by itself. So the request's own pass makes it at all
 * places at once, on a copy, and keeps the value before and after. A place is then a rectangle of
 * that change. The gradient method multiplies the rectangle by the score's gradient; the exact one
 * pastes it into a pass of its own, in trials.c.
 */
#pragma once

#include "core/tasks/circuits/score.h"
#include "core/tasks/circuits/snapshot.h"

typedef enum { SWEEP_EXACT, SWEEP_GRADIENT } SweepMethod;

/* It has been checked against the model and the input. */
struct Sweep {
    SweepMethod method;
    bool is_over_heads, is_over_positions;
    /*
     * The edit at each layer that is tried, in the pass's order, and at least one. Its `heads` and
     * `positions` list all that are tried, and its `index` is its slot among the result's layers.
     */
    Edits edits;
    size_t n_slots;
};

/* Of the result. */
enum { AXIS_LAYERS, AXIS_ROWS, AXIS_HEADS, AXIS_POSITIONS };

/* The value at a swept site, for the kept rows: (tokens, all its heads side by side). */
typedef struct {
    View before, after;
} Change;

/* What the request's own pass leaves for a sweep. */
typedef struct {
    Run *run;
    const Forward *forward;
    const Sweep *sweep;
    const Result *result; /* (layers, rows, heads, positions) */
    SiteForm form;        /* of every swept site */
    bool is_entangled;    /* one of the request's edits reads a swept row, so rows run together */
    bool may_skip;        /* a change reaches only later tokens, and one token gives the score */
    Excerpts kept;        /* the swept rows; if entangled, all */
    Camera cameras[2];    /* of those, in each stack */
    size_t *firsts[2];    /* for each stack and request's row, where it begins in a snapshot */
    Change *changes;      /* for each edit */
} SweepPlan;

/* Plans the result. The request's edits must be among the hooks already. NULL on failure. */
SweepPlan *sweep_plan(Run *run, const Forward *forward, Hooks *hooks, Results *results);

/* Has the pass keep the changes, and under a tape add their estimates to the result. */
void sweep_attach(SweepPlan *plan);

/* Starts each place from its row's score without the edit. Call it before any backward pass. */
void sweep_start(const SweepPlan *plan, const float *scores);

/* Indices along the result's last three axes, at one of the sweep's edits. */
typedef struct {
    size_t edit, row, head, position;
} Cell;

typedef struct {
    size_t edit, row;      /* which of the sweep's edits, and of the request's rows */
    Span heads, positions; /* no positions: the row is too short for this place */
    float *score;          /* in the result, once that is allocated */
} Place;

Place sweep_place(const SweepPlan *plan, Cell cell);

/* Steps through an edit's cells, rows fastest. After its last, returns false at the next's first.
 */
bool sweep_next(const SweepPlan *plan, Cell *cell);

/* One head and position of a place, in a snapshot of the swept value. */
View sweep_line(const SweepPlan *plan, View snapshot, size_t row, size_t head, size_t position);
