/* When the sizes of the checkpoint files make the store refuse definitions. */
#include "control/store/private.h"
#include "tests/unit/lib/fixture.h"

/* The files are too short for more definitions, but not yet so short that they are replaced. */
#define CHECKPOINT_BYTES (150 * WH_KIB)
#define TIGHT_FILE_BYTES (200 * WH_KIB)

static struct wh_control_base base;
static struct wh_store store = { .base = &base };
static struct wh_checkpoint_files *const files = &store.checkpointer.files;

static void fill_files(void)
{
	store.settings.segment_bytes = 64 * WH_KIB;
	store.index.checkpoint_bytes = CHECKPOINT_BYTES;
	files->current.bytes = files->next.bytes = TIGHT_FILE_BYTES;
}

TestSuite(checkpoint_files, .init = fill_files);

Test(checkpoint_files, definitions_need_space_only_for_the_files_that_must_grow)
{
	store.free_bytes = wh_checkpoint_file_bytes(&store) + 1;
	cr_assert_not(wh_store_accepts_definitions(&store));
	files->next.bytes = wh_checkpoint_file_bytes(&store);
	cr_assert(wh_store_accepts_definitions(&store));
	store.free_bytes /= 2;
	cr_assert_not(wh_store_accepts_definitions(&store));
}

Test(checkpoint_files, a_full_disk_is_forgotten_although_no_file_is_replaced)
{
	store.free_bytes = 100 * WH_MIB;
	files->error = -ENOSPC;
	files->retry_us = WH_STORE_RETRY_US;
	wh_checkpoint_files_advance(&store);
	cr_assert_not(wh_store_accepts_definitions(&store));
	base.now_us = files->retry_us;
	wh_checkpoint_files_advance(&store);
	cr_assert(wh_store_accepts_definitions(&store));
}
