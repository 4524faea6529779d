#include "core/tasks/attribution/path.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/size.h"

/* A panel has five evenly spaced points. Its halves use them all again, and four new ones. */
enum { PANEL_POINTS = 5 };
/* Panels that are split in one round, so that their new points can share a pass. */
enum { ROUND_SPLITS = 4 };

/* Scales are powers of two, and these are exponents. Below the lowest, float32 runs out. */
static const double FIRST_EDGES[] = {0, -1, -2, -4, -8};
#define LOWEST_EDGE (-120.0)
/* What a panel this narrow misses is a jump, which no number of points will find. */
#define NARROWEST 1e-5
/* With so much in doubt for good, the shares mean nothing, and further steps are wasted. */
#define HOPELESS 0.1

/* The scales from 2^low to 2^high. The tail runs from 0 to 2^high, and has only its last point. */
typedef struct {
    double low, high;
    const PathPoint *points[PANEL_POINTS];
    double doubt; /* its estimated error, as a share of the whole */
} Panel;

typedef struct {
    Run *run;
    const GradientPath *path;
    PathPoint *points; /* the first is at the baseline, and the second at the real vectors */
    size_t n_points, n_done;
    Panel *panels;
    size_t n_panels;
    double *shares;
} Walk;

static bool is_tail(const Panel *panel) {
    return !panel->points[0];
}

static const PathPoint *add_point(Walk *walk, double exponent) {
    PathPoint *point = &walk->points[walk->n_points++];
    *point = (PathPoint){walk->path->row};
    point->scale = exp2(exponent);
    point->slopes = ARENA_NEW(&walk->run->scratch, double, walk->path->n_tokens);
    return point;
}

/* Adds the points that a panel lacks. */
static Panel complete(Walk *walk, Panel panel) {
    for (int i = 0; i < PANEL_POINTS; i++)
        if (!panel.points[i])
            panel.points[i] = add_point(walk, panel.low + (panel.high - panel.low) * i / 4);
    return panel;
}

/* Makes a panel of the tail's upper part, down to `edge`. */
static void shorten_tail(Walk *walk, Panel *tail, double edge) {
    Panel upper = complete(walk, (Panel){edge, tail->high, {[4] = tail->points[4]}});
    walk->panels[walk->n_panels++] = upper;
    *tail = (Panel){-INFINITY, edge, {[4] = upper.points[0]}};
}

static bool can_split(const Panel *panel) {
    return is_tail(panel) ? panel->high > LOWEST_EDGE : panel->high - panel->low > NARROWEST;
}

static bool has_steps_left(const Walk *walk) {
    return walk->n_points + PATH_SPLIT_STEPS <= walk->path->max_steps;
}

static void split(Walk *walk, Panel *panel) {
    if (is_tail(panel)) {
        shorten_tail(walk, panel, fmax(2 * panel->high, LOWEST_EDGE));
        return;
    }
    const PathPoint *const *old = panel->points;
    double middle = (panel->low + panel->high) / 2;
    walk->panels[walk->n_panels++] =
        complete(walk, (Panel){middle, panel->high, {old[2], NULL, old[3], NULL, old[4]}});
    *panel = complete(walk, (Panel){panel->low, middle, {old[0], NULL, old[1], NULL, old[2]}});
}

/*
 * Boole's rule; and the difference between Simpson's on all five points and on three, as an
 * estimate of the error. For a smooth curve a fifteenth of it would do, but these curves are not:
 * take a third.
 */
static const double RULE[PANEL_POINTS] = {7 / 90.0, 32 / 90.0, 12 / 90.0, 32 / 90.0, 7 / 90.0};
static const double ERROR[PANEL_POINTS] = {1 / 36.0, -4 / 36.0, 6 / 36.0, -4 / 36.0, 1 / 36.0};

/* In the tail the logit is taken to be linear in the scale, and all of that share is in doubt. */
static double weigh(const Panel *panel, const double weights[PANEL_POINTS], size_t token) {
    if (is_tail(panel))
        return panel->points[4]->slopes[token];
    double sum = 0;
    for (size_t i = 0; i < PANEL_POINTS; i++)
        sum += weights[i] * panel->points[i]->slopes[token];
    return sum * (panel->high - panel->low) * M_LN2;
}

static double change_across(const Walk *walk, const Panel *panel) {
    const PathPoint *start = is_tail(panel) ? &walk->points[0] : panel->points[0];
    return (double)panel->points[4]->logit - start->logit;
}

/* What a gap is measured by. */
static double unit_of(const PathOutcome *outcome) {
    return fmax(fabs((double)outcome->logit - outcome->baseline_logit), PATH_LEAST_CHANGE);
}

static int compare_doubts(const void *a, const void *b) {
    const Panel *first = a, *second = b;
    if (first->doubt != second->doubt)
        return first->doubt < second->doubt ? 1 : -1;
    return first->high < second->high ? 1 : -1;
}

/*
 * Sums the shares, and gives each panel its doubt. A panel's shares must add up to the
 * change across it, which is known; but tokens' errors can cancel in that sum, so each is estimated
 * too.
 */
static PathOutcome assess(Walk *walk) {
    const GradientPath *path = walk->path;
    PathOutcome outcome = {walk->points[1].logit, walk->points[0].logit, .n_steps = walk->n_points};
    double change = (double)outcome.logit - outcome.baseline_logit, sum = 0, size = 0;
    for (size_t t = 0; t < path->n_tokens; t++) {
        walk->shares[t] = 0;
        for (size_t i = 0; i < walk->n_panels; i++)
            walk->shares[t] += weigh(&walk->panels[i], RULE, t);
        sum += (float)walk->shares[t];
        size += fabs(walk->shares[t]);
    }
    double unit = unit_of(&outcome);
    for (Panel *panel = walk->panels; panel < walk->panels + walk->n_panels; panel++) {
        double gap = -change_across(walk, panel), error = 0;
        for (size_t t = 0; t < path->n_tokens; t++) {
            gap += weigh(panel, RULE, t);
            error += fabs(weigh(panel, ERROR, t));
        }
        panel->doubt = fmax(fabs(gap) / unit, error / fmax(size, unit));
    }
    outcome.gap = (float)(sum - change);
    return outcome;
}

/* The doubt of the panels that can be split, or of the others. Their errors are independent. */
static double doubt_of(const Walk *walk, bool of_splittable) {
    double doubt = 0;
    for (const Panel *panel = walk->panels; panel < walk->panels + walk->n_panels; panel++)
        doubt = can_split(panel) == of_splittable ? hypot(doubt, panel->doubt) : doubt;
    return doubt;
}

/* Splits the panel in most doubt, and those that come close. */
static void refine(Walk *walk) {
    size_t n_panels = walk->n_panels, n_split = 0;
    double worst = 0;
    qsort(walk->panels, n_panels, sizeof *walk->panels, compare_doubts);
    for (Panel *panel = walk->panels; panel < walk->panels + n_panels; panel++) {
        if (n_split == ROUND_SPLITS || panel->doubt < worst / 4 || !has_steps_left(walk))
            break;
        if (can_split(panel)) {
            worst = fmax(worst, panel->doubt);
            split(walk, panel);
            n_split++;
        }
    }
}

/* Whether to stop, and why. Beside a jump there is no use in making the rest any better than it. */
static bool is_over(const Walk *walk, PathOutcome *outcome) {
    double tolerance = walk->path->tolerance, gap = fabsf(outcome->gap) / unit_of(outcome);
    double curable = doubt_of(walk, true), incurable = doubt_of(walk, false);
    outcome->end = fmax(gap, hypot(curable, incurable)) <= tolerance   ? PATH_SETTLED
                   : incurable > tolerance || curable <= incurable / 4 ? PATH_JUMPS
                                                                       : PATH_OUT_OF_STEPS;
    return outcome->end == PATH_SETTLED || !has_steps_left(walk) ||
           (outcome->end == PATH_JUMPS && incurable >= fmin(curable, HOPELESS));
}

static void start(Walk *walk) {
    add_point(walk, -INFINITY);
    Panel *tail = &walk->panels[walk->n_panels++];
    *tail = (Panel){-INFINITY, FIRST_EDGES[0], {[4] = add_point(walk, FIRST_EDGES[0])}};
    for (size_t i = 1; i < COUNT_OF(FIRST_EDGES); i++)
        shorten_tail(walk, tail, FIRST_EDGES[i]);
}

PathOutcome path_integrate(Run *run, const GradientPath *path, float *shares) {
    ArenaMark mark = arena_mark(&run->scratch);
    Walk walk = {run, path, ARENA_NEW(&run->scratch, PathPoint, path->max_steps)};
    walk.panels = ARENA_NEW(&run->scratch, Panel, path->max_steps / PATH_SPLIT_STEPS + 1);
    walk.shares = ARENA_NEW(&run->scratch, double, path->n_tokens);
    PathOutcome outcome = {0};
    if (walk.shares)
        start(&walk);
    while (run_ok(run)) {
        path->evaluate(path->context, walk.points + walk.n_done, walk.n_points - walk.n_done);
        walk.n_done = walk.n_points;
        outcome = assess(&walk);
        if (!run_ok(run) || is_over(&walk, &outcome))
            break;
        refine(&walk);
    }
    for (size_t t = 0; walk.shares && t < path->n_tokens; t++)
        shares[t] = (float)walk.shares[t];
    arena_release(&run->scratch, mark);
    return outcome;
}
