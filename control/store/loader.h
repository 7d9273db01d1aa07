/* The blobs that huge records are read into belong to control, and lie in the store's heap. */
#pragma once

#include "control/store/store.h"
#include "dataplane/message/blob.h"

void wh_store_drop_blob(struct wh_store *store, struct wh_blob *blob);
