/*
 * One model's part of Hugging Face's cache, laid out as huggingface_hub lays it out:
 *
 *   models--org--name/refs/REVISION            holds a commit
 *   models--org--name/blobs/HASH               a file's content, only ever whole
 *   models--org--name/snapshots/COMMIT/NAME    a link to a blob
 *   models--org--name/.no_exist/COMMIT/NAME    says that the commit has no such file
 *   models--org--name/trees/COMMIT.json        lists the commit's files; we only read it
 *   .locks/models--org--name/HASH.lock         held while a blob is written
 *   CACHEDIR.TAG                               tells backup tools to leave the cache out
 *
 * Every `name` here must pass path_is_inside.
 */
#pragma once

#include "core/io/file.h"
#include "server/hub/model_id.h"

typedef struct {
    const char *repository; /* the id's, for messages */
    Path root, model, locks;
    char commit[SHA1_DIGITS + 1]; /* the snapshot in use; empty if the revision is unknown */
} HubCache;

/* Finds the folders and the revision's commit. Writes nothing. `id` must outlive the cache. */
bool cache_open(HubCache *cache, const ModelId *id, Error *error);

Path cache_snapshot(const HubCache *cache);
Path cache_file(const HubCache *cache, const char *name);
Path cache_blob(const HubCache *cache, const char *hash, const char *suffix);

bool cache_has(const HubCache *cache, const char *name);

/* Whether the commit has no such file, by Python's listing of it or else by a mark. */
bool cache_rules_out(const HubCache *cache, const char *name);

/*
 * Makes the folders, and waits until no other process is writing this blob. Returns a descriptor,
 * to be closed afterwards, or -1.
 */
int cache_lock(const HubCache *cache, const char *hash, const char *name, Error *error);

/* Puts a whole blob in the snapshot. Hold its lock. Without links, a new one is moved there. */
bool cache_link(const HubCache *cache, const char *name, const char *hash, bool is_new,
                Error *error);

/*
 * Python believes a mark for good, so only what the hub says of this very commit deserves one. A
 * mark that cannot be written costs only a question at the next start.
 */
void cache_mark_absent(const HubCache *cache, const char *name);
void cache_unmark(const HubCache *cache, const char *name);

/* Makes a branch or tag stand for the snapshot in use. */
bool cache_set_revision(const HubCache *cache, const char *revision, Error *error);

/* Records that a write failed with the errno `cause`, and what to do about it. */
void cache_explain(const HubCache *cache, int cause, Error *error);
