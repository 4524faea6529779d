#include <stdio.h>

#include "server/commands.h"
#include "server/hub/hub.h"
#include "server/signals.h"

bool command_pull(const Options *options, Error *error) {
    Path folder;
    signals_abort();
    if (!hub_pull(options->operand, &folder, error))
        return false;
    puts(folder.text);
    return true;
}
