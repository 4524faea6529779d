#include "server/call/meter.h"

#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "server/cli/progress.h"

static const double BAR_INTERVAL = 0.1, LINE_INTERVAL = 5;

static MeterStyle choose_style(void) {
    struct stat output;
    if (!isatty(STDERR_FILENO) || isatty(STDIN_FILENO) || fstat(STDOUT_FILENO, &output) != 0)
        return METER_OFF;
    if (S_ISFIFO(output.st_mode) || S_ISSOCK(output.st_mode))
        return METER_LINES;
    return isatty(STDOUT_FILENO) ? METER_BAR_UNDER_REPLIES : METER_BAR;
}

Meter meter_start(void) {
    struct stat input;
    bool is_file = fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode);
    double now = clock_now();
    return (Meter){choose_style(), is_file ? (uint64_t)input.st_size : 0, now, now};
}

typedef struct {
    char text[160];
} Figures;

static Figures spell_figures(const Meter *meter, const Tally *tally) {
    double seconds = clock_now() - meter->started_at;
    Figures figures;
    snprintf(figures.text, sizeof figures.text, "%s in %s, %.1f a second, %zu failed",
             counted(tally->n_requests, "request").text, progress_duration(seconds).text,
             (double)tally->n_requests / seconds, tally->n_failed);
    return figures;
}

void meter_update(Meter *meter, const Tally *tally) {
    double now = clock_now();
    bool is_bar = meter->style != METER_LINES;
    bool is_due = now - meter->shown_at >= (is_bar ? BAR_INTERVAL : LINE_INTERVAL);
    if (meter->style == METER_OFF || !(is_due || (is_bar && !meter->is_drawn)))
        return;
    char start[80] = "", line[256];
    if (meter->n_bytes) {
        double share = fmin((double)tally->n_bytes / (double)meter->n_bytes, 1);
        snprintf(start, sizeof start, "%s %3d%% %s left, ", progress_bar(share, 10).text,
                 (int)(share * 100),
                 progress_duration((now - meter->started_at) * (1 / share - 1)).text);
    }
    snprintf(line, sizeof line, "%s%s", start, spell_figures(meter, tally).text);
    if (is_bar)
        progress_draw(line);
    else
        progress_note("%s", line);
    meter->is_drawn = is_bar;
    meter->shown_at = now;
}

static void erase(Meter *meter) {
    if (meter->is_drawn)
        progress_draw("");
    meter->is_drawn = false;
}

void meter_make_way(Meter *meter) {
    if (meter->style == METER_BAR_UNDER_REPLIES)
        erase(meter);
}

void meter_stop(Meter *meter, const Tally *tally) {
    erase(meter);
    if (meter->style != METER_OFF && tally->n_requests > 1)
        progress_note("%s", spell_figures(meter, tally).text);
}
