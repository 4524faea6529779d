/* The table of commands, and from an error to its line on standard error and the exit status. */
#include <stdlib.h>
#include <unistd.h>

#include "server/cli/flags.h"
#include "server/cli/signals.h"

enum { EXIT_USAGE = 2 };

typedef struct {
    const char *name;
    CommandId id;
    bool (*run)(const Options *options, Error *error);
    const char *operand; /* as --help shows it: in brackets if optional, empty if there is none */
    const char *help;
    const char *examples; /* or NULL */
} Command;

/* The first is what runs when none is named. */
static const Command COMMANDS[] = {
    {"serve", COMMAND_SERVE, command_serve, "", "Serve what Transformers compute, over HTTP"},
    {"call", COMMAND_CALL, command_call, "ROUTE [JSON]",
     "Answer one request, or one on each line of input, with no server",
     "  attnd call forward --model gpt2 '{\"text\": \"Hi\"}'\n"
     "  attnd call forward --model gpt2 @request.json\n"
     "  attnd call generate --model gpt2 < requests.jsonl > replies.jsonl\n"
     "  attnd call models\n"},
    {"train", COMMAND_TRAIN, command_train, "",
     "Train a translator (--pairs, or --source and --target) or a language model (--text)"},
    {"pull", COMMAND_PULL, command_pull, "ID",
     "Download a Hugging Face model, org/name[@revision], and print its folder"},
    {"health", COMMAND_HEALTH, command_health, "[URL]", "Exit 0 if a server's /health passes"},
};

static void print_help(const Command *command) {
    if (command == COMMANDS) {
        printf("Usage: attnd [COMMAND] [FLAG]...\n\nCommands (the first is the default):\n");
        for (const Command *each = COMMANDS; each < COMMANDS + COUNT_OF(COMMANDS); each++)
            printf("  %s %-*s %s\n", each->name, 16 - (int)strlen(each->name), each->operand,
                   each->help);
        printf("  %-17s %s\n", "--version", "Print the version");
    } else {
        printf("Usage: attnd %s %s\n\n%s.\n", command->name,
               command->operand[0] ? command->operand : "[FLAG]...", command->help);
        if (command->examples)
            printf("\n%s", command->examples);
    }
    flags_print_help(command->id, stdout);
}

static const Command *find_command(const char *name, Error *error) {
    Nearest nearest = {.word = name};
    WordList names = {0};
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (strcmp(COMMANDS[i].name, name) == 0)
            return &COMMANDS[i];
        nearest_offer(&nearest, COMMANDS[i].name);
        word_list_add(&names, COMMANDS[i].name);
    }
    if (nearest.is_close)
        usage_error(error, "Unknown command \"%s\". Did you mean %s?", name, nearest.best);
    else
        usage_error(error,
                    "Unknown command \"%s\"; there are %s. A model is named with --model, and "
                    "--help lists the flags.",
                    name, names.text);
    return NULL;
}

static bool check_operand(const Command *command, const char *operand, Error *error) {
    for (size_t i = 0; operand && command == COMMANDS && i < COUNT_OF(COMMANDS); i++)
        if (strcmp(COMMANDS[i].name, operand) == 0)
            return usage_error(error, "A command comes before its flags: attnd %s ...", operand);
    if (operand && !command->operand[0])
        return usage_error(error, "%s takes only flags, not \"%s\". %s", command->name, operand,
                           command == COMMANDS ? "A model is named with --model."
                                               : "--help lists them.");
    if (!operand && command->id == COMMAND_PULL)
        return usage_error(error, "%s needs an argument: attnd %s %s.", command->name,
                           command->name, command->operand);
    return true;
}

static bool apply_kernels(const Options *options, Error *error) {
    Error refusal = {0};
    return kernels_select(options->kernels, &refusal) || usage_error(error, "%s", refusal.message);
}

static int status_of(const Error *error) {
    if (error->kind == ERROR_CANCELLED && signals_noted())
        return signals_status(signals_noted());
    return error->code && strcmp(error->code, CODE_USAGE) == 0 ? EXIT_USAGE : EXIT_FAILURE;
}

static bool run(char *const *words, Arena *arena, Error *error) {
    const Command *command = COMMANDS;
    if (*words && **words != '-' && !(command = find_command(*words++, error)))
        return false;
    Options options;
    if (!options_parse(&options, command->id, words, environ, arena, error))
        return false;
    options_warn_of_misspellings(environ, stderr);
    if (options.wants_help)
        print_help(command);
    else if (options.wants_version)
        puts("attnd " ATTND_VERSION);
    else
        return check_operand(command, options.operands[0], error) &&
               apply_kernels(&options, error) && command->run(&options, error);
    return true;
}

int main(int argc, char **argv) {
    Error error = {0};
    Arena arena = {.error = &error};
    bool ok = run(argv + (argc > 0), &arena, &error);
    arena_free(&arena);
    if (ok)
        return EXIT_SUCCESS;
    fprintf(stderr, "attnd: %s\n", error.message);
    return status_of(&error);
}
