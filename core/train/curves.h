/* The losses and the learning rate of a run, as a picture. */
#pragma once

#include "core/train/history.h"

/* An SVG document in run->scratch, of bounded size however long the run. It needs one step. */
Text curves_draw(Run *run, const History *history);
