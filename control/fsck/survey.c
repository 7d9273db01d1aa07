#include "control/fsck/survey.h"

static void on_recovery_damage(void *damages, struct wh_wal_position at, const char *what)
{
	wh_damages_add(damages, at, what);
}

static void on_walk_damage(void *damages, struct wh_wal_position at, const char *what,
			   struct wh_bytes remains)
{
	(void)remains;
	wh_damages_add(damages, at, what);
}

/* Recovery has said all of that which matters. */
static void ignore_damage(void *context, struct wh_wal_position at, const char *what)
{
	(void)context, (void)at, (void)what;
}

void wh_survey_init(struct wh_survey *survey, struct wh_disk *disk, struct wh_heap *heap)
{
	*survey = (struct wh_survey){
		.disk = disk,
		.heap = heap,
		.damages = { heap },
		.recovery = { disk, &survey->catalog, on_recovery_damage, &survey->damages },
	};
	wh_index_init(&survey->catalog, heap);
}

/* Without a checkpoint, the newest file that starts with a sound head says which store this is. */
static void identify_store(struct wh_survey *survey)
{
	struct wh_recovery *recovery = &survey->recovery;

	for (size_t at = recovery->file_count; at-- > 0 && survey->catalog.store == 0;) {
		struct wh_scanner scanner = { survey->disk, survey->heap, 0, recovery->files[at] };
		const struct wh_block_head *head = wh_scanner_head(&scanner, 0);

		if (head != NULL) {
			survey->catalog.store = head->store;
			recovery->version = WH_MAX(recovery->version, head->version);
		}
		wh_scanner_free(&scanner);
	}
}

static void find_ends(struct wh_survey *survey, bool is_recovered)
{
	struct wh_recovery chain = survey->recovery;
	struct wh_walk walk = wh_survey_walk(survey, NULL);
	uint64_t *named = wh_heap_zalloc(survey->heap, chain.file_count * sizeof(*named));
	bool is_newest = true;

	chain.on_damage = ignore_damage;
	if (!survey->checkpoint_is_sound)
		chain.checkpoint = (struct wh_wal_position){ 0 };
	if (!is_recovered)
		wh_recovery_find_ends(&chain, named);
	survey->recovery.version = chain.version;
	survey->ends = wh_heap_alloc(survey->heap, chain.file_count * sizeof(*survey->ends));
	for (size_t at = chain.file_count; at-- > 0;) {
		const struct wh_store_segment *file =
			wh_idmap_get(&survey->catalog.segments_by_number, chain.files[at]);
		struct wh_file_end end = { named[at], named[at] };

		if (named[at] == WH_UNKNOWN_END)
			end = wh_walk_find_end(&walk, chain.files[at]);
		if (file != NULL)
			end.certain = WH_MAX(end.certain, file->used_bytes);
		/* In an older file, the one that would have said whether it was torn is gone. */
		end.possible = is_newest ? end.certain : WH_MAX(end.certain, end.possible);
		is_newest &= end.certain == 0;
		survey->ends[at] = end;
	}
}

enum wh_recovery_outcome wh_survey_run(struct wh_survey *survey)
{
	enum wh_recovery_outcome outcome = wh_recover(&survey->recovery);

	if (outcome == WH_NO_STORE || outcome == WH_NEWER_FORMAT)
		return outcome;
	survey->checkpoint_is_sound =
		wh_damages_latest(&survey->damages, (struct wh_wal_position){ 0, UINT64_MAX }) ==
		NULL;
	identify_store(survey);
	find_ends(survey, outcome == WH_RECOVERED);
	if (survey->recovery.version > WH_FORMAT_VERSION)
		return WH_NEWER_FORMAT;

	struct wh_walk walk = wh_survey_walk(survey, &survey->damages);

	walk.on_damage = on_walk_damage;
	for (size_t at = 0; at < survey->recovery.file_count; at++)
		wh_walk_file(&walk, survey->recovery.files[at], survey->ends[at].possible);
	if (outcome == WH_DAMAGED)
		wh_survey_rebuild(survey);
	return outcome;
}
