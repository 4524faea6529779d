/*
 * A run's losses and learning rate as an SVG picture, which any browser shows with no tool to
 * install. Long runs are averaged down to a fixed number of points, so the text fits a buffer of
 * fixed size.
 */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/base/size.h"
#include "core/train/history.h"

enum { WIDTH = 760, HEIGHT = 560, LEFT = 70, RIGHT = WIDTH - 30 };
enum { MOST_POINTS = 330, CAPACITY = 64 * KIB };

#define TRAINING_COLOUR "#0072b2"
#define VALIDATION_COLOUR "#d55e00"
#define RATE_COLOUR "#009e73"

typedef struct {
    char *text;
    size_t size;
} Canvas;

typedef struct {
    double steps[MOST_POINTS], values[MOST_POINTS];
    size_t n_points;
} Curve;

/* From `least` to `most`, with a tick at each multiple of `tick`. */
typedef struct {
    double least, most, tick;
} Axis;

typedef struct {
    int top, bottom;
    Axis x, y;
} Panel;

__attribute__((format(printf, 2, 3))) static void put(Canvas *canvas, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int size = vsnprintf(canvas->text + canvas->size, CAPACITY - canvas->size, format, args);
    va_end(args);
    canvas->size = size_min(canvas->size + (size_t)size, CAPACITY - 1);
}

/* 1, 2 or 5 times a power of ten, such that `span` holds about six of them. */
static double choose_tick(double span) {
    double rough = span / 6, unit = pow(10, floor(log10(rough)));
    return unit * (rough > 5 * unit ? 10 : rough > 2 * unit ? 5 : rough > unit ? 2 : 1);
}

static Axis axis_around(const Curve *curves, size_t n_curves, bool starts_at_zero) {
    double least = starts_at_zero ? 0 : INFINITY, most = 0;
    for (const Curve *curve = curves; curve < curves + n_curves; curve++) {
        for (size_t i = 0; i < curve->n_points; i++) {
            least = fmin(least, curve->values[i]);
            most = fmax(most, curve->values[i]);
        }
    }
    most = fmax(most, least * 1.01 + 1e-30); /* a flat curve needs some height too */
    double tick = choose_tick(most - least);
    return (Axis){floor(least / tick) * tick, ceil(most / tick) * tick, tick};
}

static double x_of(const Panel *panel, double step) {
    return LEFT + (RIGHT - LEFT) * step / panel->x.most;
}

static double y_of(const Panel *panel, double value) {
    double share = (value - panel->y.least) / (panel->y.most - panel->y.least);
    return panel->bottom - (panel->bottom - panel->top) * share;
}

static void draw_axes(Canvas *canvas, const Panel *panel, const char *title) {
    put(canvas, "<text x='%d' y='%d' font-size='15' font-weight='bold'>%s</text>\n", LEFT,
        panel->top - 14, title);
    for (int i = 0; panel->y.least + (i - 0.5) * panel->y.tick < panel->y.most; i++) {
        double value = panel->y.least + i * panel->y.tick, y = y_of(panel, value);
        put(canvas, "<path d='M%d %.1fH%d' stroke='%s'/>", LEFT, y, RIGHT, i ? "#e4e4e4" : "#777");
        put(canvas, "<text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", LEFT - 8, y + 4, value);
    }
    for (int i = 0; i * panel->x.tick <= panel->x.most; i++) {
        double step = i * panel->x.tick, x = x_of(panel, step);
        put(canvas, "<path d='M%.1f %dv5' stroke='#777'/>", x, panel->bottom);
        put(canvas, "<text x='%.1f' y='%d' text-anchor='middle'>%.0f</text>\n", x,
            panel->bottom + 19, step);
    }
}

static void draw_curve(Canvas *canvas, const Panel *panel, const Curve *curve, const char *colour) {
    put(canvas, "<polyline fill='none' stroke='%s' stroke-width='1.6' points='", colour);
    for (size_t i = 0; i < curve->n_points; i++)
        put(canvas, "%.1f,%.1f ", x_of(panel, curve->steps[i]), y_of(panel, curve->values[i]));
    put(canvas, "'/>\n");
    size_t last = curve->n_points - 1;
    if (curve->n_points) /* a curve of one point has no line */
        put(canvas, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n",
            x_of(panel, curve->steps[last]), y_of(panel, curve->values[last]), colour);
}

static void draw_key(Canvas *canvas, int x, int y, const char *name, const Curve *curve,
                     const char *colour) {
    if (curve->n_points)
        put(canvas,
            "<path d='M%d %dh18' stroke='%s' stroke-width='3'/>"
            "<text x='%d' y='%d'>%s %.4g</text>\n",
            x, y - 4, colour, x + 24, y, name, curve->values[curve->n_points - 1]);
}

static void add_point(Curve *curve, size_t step, double value) {
    curve->steps[curve->n_points] = (double)step;
    curve->values[curve->n_points++] = value;
}

enum { TRAINING, VALIDATION, RATE, N_CURVES };

/* Each curve gets at most one point from each of MOST_POINTS stretches of the run. */
static void trace(const History *history, Curve *curves) {
    size_t stride = size_div_up(history->n_steps, MOST_POINTS);
    for (size_t first = 0; first < history->n_steps; first += stride) {
        size_t end = size_min(first + stride, history->n_steps), validated = end;
        add_point(&curves[TRAINING], end, history_mean_loss(history, end, stride));
        add_point(&curves[RATE], end, history->records[end - 1].learning_rate);
        while (validated > first && isnan(history->records[validated - 1].validation_loss))
            validated--;
        if (validated > first)
            add_point(&curves[VALIDATION], validated,
                      history->records[validated - 1].validation_loss);
    }
}

Text curves_draw(Run *run, const History *history) {
    Curve *curves = ARENA_NEW(&run->scratch, Curve, N_CURVES);
    Canvas canvas = {arena_alloc(&run->scratch, CAPACITY, 1)};
    if (!curves || !canvas.text)
        return (Text){0};
    trace(history, curves);
    double n_steps = (double)history->n_steps;
    Axis steps = {0, n_steps, fmax(1, choose_tick(n_steps))};
    Panel loss = {40, 320, steps, axis_around(&curves[TRAINING], 2, false)};
    Panel rate = {385, 510, steps, axis_around(&curves[RATE], 1, true)};

    put(&canvas,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
        "font-family='sans-serif' font-size='12' fill='#222' role='img'>\n"
        "<title>Loss and learning rate by step</title>\n"
        "<rect width='100%%' height='100%%' fill='#fff'/>\n",
        WIDTH, HEIGHT, WIDTH, HEIGHT);
    draw_axes(&canvas, &loss, "Loss");
    draw_curve(&canvas, &loss, &curves[TRAINING], TRAINING_COLOUR);
    draw_curve(&canvas, &loss, &curves[VALIDATION], VALIDATION_COLOUR);
    draw_key(&canvas, RIGHT - 280, loss.top - 14, "training", &curves[TRAINING], TRAINING_COLOUR);
    draw_key(&canvas, RIGHT - 135, loss.top - 14, "validation", &curves[VALIDATION],
             VALIDATION_COLOUR);
    draw_axes(&canvas, &rate, "Learning rate");
    draw_curve(&canvas, &rate, &curves[RATE], RATE_COLOUR);
    put(&canvas, "<text x='%d' y='%d' text-anchor='middle'>step</text>\n</svg>\n",
        (LEFT + RIGHT) / 2, HEIGHT - 12);
    return (Text){canvas.text, canvas.size};
}
