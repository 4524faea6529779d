#include "core/tasks/circuits/snapshot.h"

#include "core/base/size.h"

typedef struct {
    Hook hook;
    TokenRows tokens;
    View room, x;
} Snapshot;

static void copy_token(void *context, size_t i) {
    const Snapshot *snapshot = context;
    memcpy(view_row(snapshot->room, i), view_row(snapshot->x, snapshot->tokens.items[i]),
           snapshot->room.n_cols * sizeof(float));
}

void snapshot_take(Run *run, TokenRows tokens, View x, View room) {
    enum { COST_PER_VALUE = 20 }; /* the room's pages are touched for the first time */
    op_each_row(run, tokens.count, room.n_cols * COST_PER_VALUE, copy_token,
                &(Snapshot){.tokens = tokens, .room = room, .x = x});
}

static void take(const Hook *hook, Run *run, View x, const Layout *layout) {
    (void)layout;
    const Snapshot *snapshot = (const Snapshot *)hook;
    snapshot_take(run, snapshot->tokens, x, snapshot->room);
}

View snapshot_room(const Camera *camera, Site site) {
    Shape shape = forward_site_shape(camera->forward, site);
    size_t n_heads = size_max(site_form(&camera->forward->model->arch, site).n_heads, 1);
    size_t n_rows = camera->tokens.count, n_cols = size_mul(n_heads, shape.dims[shape.rank - 1]);
    float *data = arena_alloc(&camera->run->kept, size_mul(n_rows, n_cols), sizeof *data);
    return view_of(data, n_rows, n_cols);
}

void snapshot_into(const Camera *camera, Site site, Moment moment, View room) {
    Hook hook = moment == AFTER_EDITS ? (Hook){.read = take} : (Hook){.read_unedited = take};
    Snapshot snapshot = {hook, camera->tokens, room};
    hooks_add(camera->run, camera->hooks, &camera->forward->model->arch, site,
              arena_copy(&camera->run->kept, &snapshot, sizeof snapshot));
}

View snapshot_at(const Camera *camera, Site site, Moment moment) {
    View room = snapshot_room(camera, site);
    snapshot_into(camera, site, moment, room);
    return room;
}
