/* Finds out what a node without an open store has on its disk, and whether that is the cluster's.
 */
#include <inttypes.h>

#include "control/replica/private.h"

/* Damage may have been a read that failed once. */
#define DAMAGE_RETRY_US (5 * WH_SECOND_US)

static void release(struct wh_survey *survey)
{
	if (survey->recovery.index != NULL)
		wh_recovery_free(&survey->recovery);
	wh_index_free(&survey->index);
}

void wh_survey_invalidate(struct wh_replica *replica)
{
	struct wh_survey *survey = &replica->survey;

	release(survey);
	survey->found = replica->member.is_joining ? WH_FOUND_PARTIAL : WH_UNSURVEYED;
}

void wh_survey_distrust(struct wh_replica *replica)
{
	WH_IDMAP_FOR_EACH(slot, &replica->survey.ends.map)
		wh_ends_put(&replica->survey.ends, replica->heap,
			    (struct wh_wal_position){ slot->key, 0 });
}

/* A file that is not part of a sound store is listed as empty, so it is replaced or removed. */
static void list_ends(struct wh_replica *replica)
{
	struct wh_survey *survey = &replica->survey;

	wh_idmap_clear(&survey->ends.map, replica->heap);
	for (size_t at = 0; at < survey->recovery.segment_count; at++) {
		struct wh_wal_position end = { survey->recovery.segments[at] };
		const struct wh_store_segment *segment =
			wh_idmap_get(&survey->index.segments_by_number, end.segment);

		if (segment != NULL && survey->found == WH_FOUND_STORE)
			end.offset = segment->used_bytes;
		wh_ends_put(&survey->ends, replica->heap, end);
	}
}

static void log_damage(const struct wh_replica *replica)
{
	const struct wh_recovery *recovery = &replica->survey.recovery;
	char name[WH_DISK_NAME_BYTES];

	wh_store_file_name(name, recovery->first_damage_at.segment);
	wh_control_log_at(replica->base, WH_LOG_ERROR,
			  "%s/%s is damaged at offset %" PRIu64 ": %s. This node cannot take over. "
			  "Nothing is changed until a primary replaces its copy",
			  replica->disk->path, name, recovery->first_damage_at.offset,
			  recovery->first_damage);
}

/* Returns 0 or -errno. */
static int recover(struct wh_replica *replica)
{
	struct wh_survey *survey = &replica->survey;
	enum wh_recovery_outcome outcome = wh_recover(&survey->recovery);

	/* A primary can replace a damaged copy only if it is told of every file. */
	if (survey->recovery.list_error != 0)
		return survey->recovery.list_error;
	if (outcome == WH_NEWER_FORMAT)
		wh_replica_halt(replica, WH_REPLICA_EXIT,
				"%s has format version %u, and this wirehare reads only up to "
				"version %d. Nothing was changed. Run a newer wirehare",
				replica->disk->path, survey->recovery.version, WH_FORMAT_VERSION);
	if (outcome == WH_DAMAGED && survey->found != WH_FOUND_DAMAGE)
		log_damage(replica);
	if (outcome != WH_RECOVERED) {
		survey->found = outcome == WH_NO_STORE ? WH_FOUND_NOTHING : WH_FOUND_DAMAGE;
		return 0;
	}
	survey->found = WH_FOUND_STORE;
	return wh_rule_holds(WH_RULE_SYNC_FIRST) ? wh_recovery_sync(&survey->recovery) : 0;
}

void wh_survey_update(struct wh_replica *replica)
{
	struct wh_survey *survey = &replica->survey;
	int error;

	if (survey->found != WH_UNSURVEYED &&
	    (survey->found != WH_FOUND_DAMAGE ||
	     wh_replica_since_us(replica, survey->at_us) < DAMAGE_RETRY_US))
		return;
	/* Recovery blocks, and the links need not wait for it. */
	replica->links->ops->flush(replica->links);
	release(survey);
	wh_index_init(&survey->index, replica->heap);
	survey->recovery = (struct wh_recovery){ replica->disk, &survey->index };
	survey->at_us = replica->now_us;
	if (replica->member.is_joining) {
		survey->found = WH_FOUND_PARTIAL;
		error = wh_recovery_list(&survey->recovery);
	} else {
		error = recover(replica);
	}
	list_ends(replica);
	if (error != 0)
		wh_replica_fail_disk(replica, "", error);
	wh_survey_check_owner(replica);
}

bool wh_survey_has_data(const struct wh_survey *survey)
{
	return survey->found == WH_FOUND_DAMAGE ||
	       (survey->found == WH_FOUND_STORE && survey->index.end.segment != 0);
}

bool wh_survey_is_whole(const struct wh_replica *replica)
{
	return replica->survey.found == WH_FOUND_STORE &&
	       replica->survey.index.store == replica->election.record.store;
}

void wh_survey_check_owner(struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;
	const struct wh_member *member = &replica->member;
	const struct wh_survey *survey = &replica->survey;
	bool is_member = member->cluster != 0 && (member->cluster == record->cluster ||
						  member->cluster == record->predecessor);
	const char *what = NULL;

	if (record->cluster == 0)
		return;
	/* A node that has lost the race to found the cluster has the file, but no epoch. */
	if (!is_member && member->epoch > 0)
		what = "belongs to another cluster than";
	else if (!is_member && wh_survey_has_data(survey))
		what = "holds data, but is no part of";
	else if (survey->found == WH_FOUND_STORE && wh_survey_has_data(survey) &&
		 !wh_survey_is_whole(replica))
		what = "holds another store than that of";
	if (what != NULL)
		wh_replica_halt(
			replica, WH_REPLICA_EXIT,
			"the data directory %s %s the cluster in etcd's key %s. Nothing was "
			"changed. Check --cluster-name and --etcd, or give this node an "
			"empty directory",
			replica->disk->path, what, replica->settings.etcd->record_key);
}
