#include "server/cli/progress.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/base/size.h"

static const double TERMINAL_INTERVAL = 0.1, LOG_INTERVAL = 10;

ByteCount progress_bytes(uint64_t count) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)count;
    size_t unit = 0;
    for (; value >= 999.95; unit++)
        value /= 1000;
    ByteCount out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, value, units[unit % COUNT_OF(units)]);
    return out;
}

void progress_note(const char *format, ...) {
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    Error printable = {0};
    error_record(&printable, ERROR_INTERNAL, "", NULL, "%s", text);
    fprintf(stderr, "%s\n", printable.message);
}

static int terminal_width(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

void progress_draw(const char *line) {
    /* A line that wrapped could not be drawn over. */
    fprintf(stderr, "\r%.*s\033[K", terminal_width() - 1, line);
}

Bar progress_bar(double share, int width) {
    Bar bar;
    snprintf(bar.text, sizeof bar.text, "[%-*.*s]", width, (int)(share * width),
             "====================");
    return bar;
}

static void show(Progress *progress) {
    progress->shown_at = clock_now();
    double share = (double)progress->done / (double)progress->total;
    uint64_t n_new = progress->done > progress->first ? progress->done - progress->first : 0;
    double rate = (double)n_new / (progress->shown_at - progress->started_at + 1e-3);
    char figures[100], line[200];
    snprintf(figures, sizeof figures, "%3d%% of %s, %s/s", (int)(share * 100),
             progress_bytes(progress->total).text, progress_bytes((uint64_t)rate).text);
    if (!progress->is_terminal) {
        progress_note("  %s: %s", progress->name, figures);
        return;
    }
    snprintf(line, sizeof line, "  %-24.24s %s %s", progress->name, progress_bar(share, 20).text,
             figures);
    progress_draw(line);
}

Progress progress_start(const char *name, uint64_t done, uint64_t total, bool may_draw) {
    double now = clock_now();
    Progress progress = {
        name, total, done, done, now, now, may_draw && total && isatty(STDERR_FILENO)};
    if (progress.is_terminal)
        show(&progress);
    else if (!total)
        progress_note("  %s", name);
    else if (done)
        progress_note("  %s (%s, resuming at %s)", name, progress_bytes(total).text,
                      progress_bytes(done).text);
    else
        progress_note("  %s (%s)", name, progress_bytes(total).text);
    return progress;
}

void progress_update(Progress *progress, uint64_t done) {
    progress->done = done;
    double interval = progress->is_terminal ? TERMINAL_INTERVAL : LOG_INTERVAL;
    if (progress->total && clock_now() - progress->shown_at >= interval)
        show(progress);
}

void progress_stop(Progress *progress) {
    if (!progress->is_terminal)
        return;
    show(progress);
    fputc('\n', stderr);
}

Duration progress_duration(double seconds) {
    int whole = (int)fmin(ceil(seconds), 1e9);
    Duration duration;
    if (whole < 3600)
        snprintf(duration.text, sizeof duration.text, "%d:%02d", whole / 60, whole % 60);
    else
        snprintf(duration.text, sizeof duration.text, "%d:%02d:%02d", whole / 3600, whole / 60 % 60,
                 whole % 60);
    return duration;
}
