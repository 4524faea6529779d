/*
 * Brings one file from the hub into the cache. Other processes, Python's among them, share that
 * cache, so a blob is written under its lock and gets its name only when it is whole and checked.
 */
#pragma once

#include "server/hub/cache.h"
#include "server/hub/remote.h"

/*
 * On success the snapshot has the file, with the size and hash that the hub gave: a copy that was
 * there already has been checked, and replaced if damaged. Until then the bytes are kept in
 * blobs/HASH.incomplete, from which a later call resumes.
 */
bool download_file(const Remote *remote, const RemoteFile *file, const HubCache *cache,
                   Error *error);
