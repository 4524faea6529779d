/* Hooks that keep some tokens of a value from the request's own pass, for the work after it. */
#pragma once

#include "core/tasks/circuits/excerpt.h"

typedef enum { AFTER_EDITS, BEFORE_EDITS } Moment;

/* Takes snapshots of the same tokens at any sites. */
typedef struct {
    Run *run;
    const Forward *forward;
    Hooks *hooks;
    TokenRows tokens;
} Camera;

/* Room in run->kept for the tokens' values at a site, all heads side by side. */
View snapshot_room(const Camera *camera, Site site);

/* Has the pass fill `room`. Not for scores and weights. */
void snapshot_into(const Camera *camera, Site site, Moment moment, View room);

/* Both steps. Returns the room. */
View snapshot_at(const Camera *camera, Site site, Moment moment);

/* What those hooks do: copies these rows of x. */
void snapshot_take(Run *run, TokenRows tokens, View x, View room);
