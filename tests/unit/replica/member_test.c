/* The file `member`, and the directories that a node or a lone broker refuses because of it. */
#include "dataplane/wal/crc32c.h"
#include "tests/unit/lib/fixture.h"
#include "tests/unit/replica/node.h"

static const struct wh_member sample = { .cluster = CLUSTER_ID,
					 .id = 'a',
					 .epoch = EPOCH,
					 .epoch_owner = 'b',
					 .is_joining = true,
					 .name = "a",
					 .record = "{}" };

static struct wh_member found;

static int read_member(void)
{
	return wh_member_read(&node.disk.disk, &node.heap, &found);
}

static int write_member(const struct wh_member *member)
{
	return wh_member_write(&node.disk.disk, &node.heap, member);
}

static struct memory_file *write_sample(void)
{
	node_prepare("b");
	CHECK(write_member(&sample) == 0);
	return memory_disk_find(&node.disk, WH_MEMBER_NAME);
}

static bool has_found(const struct wh_member *member)
{
	return memcmp(&found.cluster, &member->cluster,
		      sizeof(found) - offsetof(struct wh_member, cluster)) == 0;
}

static void assert_start_is_refused(const char *name, const char *why)
{
	uint64_t digest = disk_digest();

	cr_assert_not(node_start(name));
	cr_assert_not_null(strstr(node.error, why), "%s", node.error);
	cr_assert_eq(disk_digest(), digest);
}

/* The node finds out only when etcd answers. */
static void assert_node_exits(const char *why)
{
	uint64_t digest = disk_digest();

	cr_assert(node_start("a"), "%s", node.error);
	node.takes_link = true;
	node_wait(WH_SECOND_US);
	cr_assert_eq(wh_replica_orders(node.replica).request, WH_REPLICA_EXIT);
	cr_assert(node_has_logged(why) && node_has_logged("Nothing was changed"));
	cr_assert_not(remote_is_linked(node.remotes));
	cr_assert_eq(node.record.change, 0, "the node has changed the record");
	cr_assert_eq(disk_digest(), digest);
}

Test(member, a_directory_without_the_file_is_in_no_cluster)
{
	node_prepare("b");
	found = sample;
	cr_assert_eq(read_member(), 0);
	cr_assert(has_found(&(struct wh_member){ 0 }));
}

Test(member, every_field_is_synced_and_read_back)
{
	write_sample();
	cr_assert(memory_disk_is_synced(&node.disk));
	cr_assert_eq(memory_disk_file_count(&node.disk), 2, "the file and its spare");
	cr_assert(read_member() == 0 && has_found(&sample));
	cr_assert_eq(node.heap.used_bytes, 0);
}

Test(member, damage_to_any_byte_is_noticed)
{
	struct memory_file *file = write_sample();

	for (size_t at = 0; at < sizeof(sample); at++) {
		file->data[at] ^= 1 << at % 8;
		CHECK(read_member() == -EBADMSG);
		file->data[at] ^= 1 << at % 8;
	}
	file->data[0] = 0;
	assert_start_is_refused("a", "memory/member is damaged");
}

Test(member, a_file_that_is_cut_short_is_damaged)
{
	struct memory_file *file = write_sample();

	file->bytes = sizeof(sample) - 1;
	cr_assert_eq(read_member(), -EBADMSG);
	file->bytes = 0;
	cr_assert_eq(read_member(), -EBADMSG);
}

Test(member, an_impossible_value_is_damage_despite_its_checksum)
{
	static struct wh_member members[4];

	for (size_t at = 0; at < WH_COUNT_OF(members); at++)
		members[at] = sample;
	members[0].cluster = 0;
	members[1].id = 0;
	memset(members[2].name, 'a', sizeof(sample.name));
	memset(members[3].record, ' ', sizeof(sample.record));
	node_prepare("b");
	for (size_t at = 0; at < WH_COUNT_OF(members); at++)
		cr_assert(write_member(&members[at]) == 0 && read_member() == -EBADMSG, "%zu", at);
}

Test(member, a_later_version_asks_for_a_newer_wirehare)
{
	struct wh_member *member = (void *)write_sample()->data;

	member->version++;
	member->crc = wh_crc32c(wh_bytes_from(wh_bytes_of(member, sizeof(*member)),
					      offsetof(struct wh_member, version)));
	assert_start_is_refused("a", "Run a newer wirehare");
}

Test(member, an_unreadable_file_is_not_taken_for_none)
{
	write_sample()->is_unreadable = true;
	assert_start_is_refused("a", "cannot read memory/member: Input/output error");
}

/* The disk stops after so many requests, of which the last write's sync may be lost as well. */
Test(member, a_power_cut_at_any_step_leaves_the_old_file_or_the_new)
{
	struct wh_random random = { 1 };
	struct wh_member next = sample;
	unsigned outcomes[2] = { 0 };

	next.epoch++;
	memset(next.record, 'x', sizeof(next.record) - 1);
	for (unsigned round = 0; round < 500; round++) {
		size_t requests = round % 5;

		write_sample();
		node.disk.options.random = &random;
		node.disk.options.ignores_then_sync = requests <= 2;
		node.disk.requests_left = requests;

		bool is_written = write_member(&next) == 0;

		memory_disk_cut_power(&node.disk);
		node.disk.options.ignores_then_sync = false;
		node.disk.requests_left = SIZE_MAX;
		CHECK(is_written == (requests == 4) && read_member() == 0);
		CHECK(has_found(&next) || (!is_written && has_found(&sample)));
		outcomes[has_found(&next)] += requests == 3;
		CHECK(write_member(&next) == 0 && read_member() == 0 && has_found(&next));
	}
	cr_assert(outcomes[0] > 0 && outcomes[1] > 0, "the rename is always or never lost");
}

Test(member, a_lone_broker_refuses_a_nodes_directory)
{
	for (int has_store = 0; has_store < 2; has_store++) {
		write_sample();
		if (has_store)
			write_sample_store();

		uint64_t digest = disk_digest();

		cr_assert_not(node_start_alone());
		cr_assert_not_null(strstr(node.error, "belongs to a node of a cluster"));
		cr_assert_eq(disk_digest(), digest);
	}
}

Test(member, a_directory_of_another_name_is_refused_unless_it_has_yet_to_join)
{
	write_sample();
	cr_assert(node_start("c"), "%s", node.error);
	write_sample_member(CLUSTER_ID);
	write_sample_store();
	assert_start_is_refused("c", "belongs to the node 'a', and this one is 'c'");
}

Test(member, a_directory_of_another_cluster_is_refused)
{
	for (const char *const *primary = (const char *const[]){ "a", "b", NULL }; *primary != NULL;
	     primary++) {
		node_prepare(*primary);
		write_sample_store();
		write_sample_member(CLUSTER_ID + 1);
		assert_node_exits("belongs to another cluster");
	}
}

Test(member, a_lone_brokers_directory_does_not_join)
{
	node_prepare("b");
	write_sample_store();
	assert_node_exits("holds data, but is no part of");
}

Test(member, a_lone_brokers_damaged_directory_does_not_join)
{
	node_prepare("b");
	write_sample_store();
	memory_disk_find(&node.disk, WH_CHECKPOINT_NAME)->data[0] = 0;
	assert_node_exits("holds data, but is no part of");
}

Test(member, a_directory_with_another_store_is_refused)
{
	node_prepare("b");
	node.record.store++;
	write_sample_store();
	write_sample_member(CLUSTER_ID);
	assert_node_exits("holds another store");
}

Test(member, a_full_disk_does_not_keep_it_from_being_replaced)
{
	struct wh_member next = sample;

	write_sample();
	node.disk.medium->is_hogged = true;
	for (int round = 0; round < 3; round++) {
		next.epoch++;
		cr_assert(write_member(&next) == 0 && read_member() == 0 && has_found(&next));
	}
}
