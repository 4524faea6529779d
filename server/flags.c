#include "server/flags.h"

#include <ctype.h>

const Options OPTIONS_DEFAULT = {
    .host = "127.0.0.1",
    .port = 8080,
    .threads = OPTION_AUTO,
    .kernels = "auto",
    .limits = LIMITS_DEFAULT,
    .memory_budget = OPTION_AUTO,
    .max_concurrent = OPTION_AUTO,
    .max_queue = OPTION_AUTO,
    .max_connections = OPTION_AUTO,
    .min_rate = 64 * KIB,
    .client_timeout = 30,
    .idle_timeout = 75,  /* past the 60 s of most proxies, so that they close first */
    .drain_timeout = 25, /* within the 30 s that Kubernetes waits before it kills */
};

#define AT(field) offsetof(Options, field)

enum { SERVE = COMMAND_SERVE, HEALTH = COMMAND_HEALTH };

const Flag FLAGS[] = {
    {"--host", "ADDRESS", FLAG_TEXT, SERVE | HEALTH, AT(host),
     "Address; 0.0.0.0 or :: means every interface", .heading = "Serving"},
    {"--port", "N", FLAG_COUNT, SERVE | HEALTH, AT(port), "Port; 0 picks a free one", 0, 65535},
    {"--model", "[NAME=]SOURCE", FLAG_LIST, SERVE, AT(models),
     "A folder or Hugging Face id; repeat for more"},
    {"--threads", "N", FLAG_COUNT, SERVE, AT(threads), "Threads that compute", 1, 1024},
    {"--kernels", "NAME", FLAG_TEXT, SERVE, AT(kernels),
     "auto, plain, openblas or an instruction set"},
    {"--log-format", "text|json|none", FLAG_CHOICE, SERVE, AT(log_format),
     "Form of the line logged for each request"},
    {"--compress", "auto|always|never", FLAG_CHOICE, SERVE, AT(compress),
     "gzip; auto means for public addresses only"},

    {"--api-key", "KEY", FLAG_TEXT, SERVE, AT(api_key), "Require `Authorization: Bearer KEY`",
     .heading = "Access"},
    {"--api-key-file", "FILE", FLAG_TEXT, SERVE, AT(api_key_file), "Read that key from a file"},
    {"--cors-origin", "ORIGIN", FLAG_LIST, SERVE, AT(cors_origins),
     "A site whose pages may call, or none; repeat for more (default: *)"},

    {"--max-body", "SIZE", FLAG_BYTES, SERVE, AT(limits.max_body), "Size of the body", 1,
     .heading = "Limits on one request"},
    {"--max-depth", "N", FLAG_COUNT, SERVE, AT(limits.max_depth), "Nesting of its JSON", 1, 1024},
    {"--max-batch", "N", FLAG_COUNT, SERVE, AT(limits.max_batch), "Rows", 1},
    {"--max-tokens", "N", FLAG_COUNT, SERVE, AT(limits.max_tokens), "Tokens in a row", 1},
    {"--max-values", "N", FLAG_COUNT, SERVE, AT(limits.max_values), "Numbers in the reply", 1},
    {"--max-memory", "SIZE", FLAG_BYTES, SERVE, AT(limits.max_memory), "Working memory", 1},
    {"--max-parameters", "N", FLAG_COUNT, SERVE, AT(limits.max_parameters),
     "Parameters of a model built from `config`", 1},
    {"--timeout", "SECONDS", FLAG_SECONDS, SERVE, AT(limits.timeout), "Time to queue and compute",
     1e-3},

    {"--memory-budget", "SIZE", FLAG_BYTES, SERVE, AT(memory_budget),
     "Memory for all requests together", 1 << 20, .heading = "Load"},
    {"--max-concurrent", "N", FLAG_COUNT, SERVE, AT(max_concurrent),
     "Requests that share the threads", 1, 1 << 16},
    {"--max-queue", "N", FLAG_COUNT, SERVE, AT(max_queue), "Requests that wait; the next gets 429",
     0, 1 << 16},
    {"--max-connections", "N", FLAG_COUNT, SERVE, AT(max_connections),
     "Open connections; the longest idle makes room", 2, 1 << 20},
    {"--client-timeout", "SECONDS", FLAG_SECONDS, SERVE, AT(client_timeout),
     "How far a client may fall behind --min-rate", 1e-3},
    {"--min-rate", "SIZE", FLAG_BYTES, SERVE, AT(min_rate),
     "Bytes a second that a client must keep up", 1},
    {"--idle-timeout", "SECONDS", FLAG_SECONDS, SERVE, AT(idle_timeout),
     "How long a connection is kept with no request", 1e-3},
    {"--drain-timeout", "SECONDS", FLAG_SECONDS, SERVE, AT(drain_timeout),
     "How long requests may go on after SIGTERM"},
    {0},
};

_Static_assert(COUNT_OF(FLAGS) <= 64, "options_parse keeps a bit for each flag");

bool flag_is_for(const Flag *flag, CommandId command) {
    return flag->commands & command;
}

static const void *default_of(const Flag *flag) {
    return (const char *)&OPTIONS_DEFAULT + flag->offset;
}

bool flag_takes_auto(const Flag *flag) {
    return (flag->type == FLAG_COUNT || flag->type == FLAG_BYTES) &&
           *(const size_t *)default_of(flag) == OPTION_AUTO;
}

FlagVariable flag_variable(const Flag *flag) {
    FlagVariable variable;
    snprintf(variable.text, sizeof variable.text, "ATTND_%s", flag->name + strlen("--"));
    for (char *c = variable.text; *c; c++)
        *c = *c == '-' ? '_' : (char)toupper((unsigned char)*c);
    return variable;
}

static void print_default(const Flag *flag, FILE *out) {
    const void *value = default_of(flag);
    if (flag_takes_auto(flag)) {
        fputs(" (default: auto)", out);
    } else if (flag->type == FLAG_CHOICE) {
        fprintf(out, " (default: %.*s)", (int)strcspn(flag->placeholder, "|"), flag->placeholder);
    } else if (flag->type == FLAG_TEXT) {
        if (*(const char *const *)value)
            fprintf(out, " (default: %s)", *(const char *const *)value);
    } else if (flag->type != FLAG_LIST) {
        double number =
            flag->type == FLAG_SECONDS ? *(const double *)value : (double)*(const size_t *)value;
        fprintf(out, " (default: %s)", quantity_text((Quantity)flag->type, number).text);
    }
}

void flags_print_help(CommandId command, FILE *out) {
    enum { USAGE_WIDTH = 27 };
    const Flag *last = NULL;
    for (const Flag *flag = FLAGS; flag->name; flag++) {
        if (!flag_is_for(flag, command))
            continue;
        if (flag->heading)
            fprintf(out, "\n%s:\n", command == COMMAND_SERVE ? flag->heading : "Flags");
        fprintf(out, "  %s %-*s %s", flag->name, USAGE_WIDTH - (int)strlen(flag->name),
                flag->placeholder, flag->help);
        print_default(flag, out);
        fputc('\n', out);
        last = flag;
    }
    if (last)
        fprintf(out, "\nEach flag has a variable: %s is %s.\n", last->name,
                flag_variable(last).text);
}
