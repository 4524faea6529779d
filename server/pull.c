#include <stdio.h>

#include "server/commands.h"
#include "server/hub/hub.h"

bool command_pull(const Options *options, Error *error) {
    Path folder;
    if (!hub_pull(options->operand, &folder, error))
        return false;
    puts(folder.text);
    return true;
}
