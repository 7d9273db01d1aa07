/* The cluster's record as text, and the changes of its set. */
#include <jansson.h>
#include <stdio.h>

#include "tests/unit/lib/fixture.h"
#include "tests/unit/replica/node.h"

static const char sample[] =
	"{\"version\":1,\"cluster\":\"00000000000000c1\",\"store\":\"fffffffffffffffe\","
	"\"change\":\"0000000000000005\",\"epoch\":3,\"min_copies\":2,\"primary\":\"a\","
	"\"successor\":\"\",\"predecessor\":\"00000000000000c0\",\"witnesses\":1,\"nodes\":["
	"{\"name\":\"a\",\"id\":\"0000000000000061\",\"address\":\"[::1]:1\","
	"\"client_address\":\"10.0.0.9\",\"in_sync\":true},"
	"{\"name\":\"b\",\"id\":\"0000000000000062\",\"address\":\"b.example:2\","
	"\"client_address\":\"\",\"in_sync\":false}]}";

static char text[2 * WH_ETCD_TEXT_BYTES];

/* The sample, with the first `old` replaced. */
static const char *edited(const char *old, const char *new)
{
	const char *at = strstr(sample, old);

	cr_assert_not_null(at, "the sample has no %s", old);
	snprintf(text, sizeof(text), "%.*s%s%s", (int)(at - sample), sample, new, at + strlen(old));
	return text;
}

static void assert_refused(const char *bad)
{
	struct wh_cluster_record record = { .epoch = 99 };

	cr_assert_not(wh_record_decode(bad, &record), "accepted: %s", bad);
	cr_assert(record.epoch == 99 && record.cluster == 0 && record.node_count == 0);
}

static void assert_reads_as_sample(const char *good)
{
	struct wh_cluster_record record;

	cr_assert(wh_record_decode(good, &record), "refused: %s", good);
	wh_record_encode(&record, text);
	cr_assert_str_eq(text, sample);
}

static struct wh_cluster_record largest(void)
{
	struct wh_cluster_record record = {
		UINT64_MAX,   UINT64_MAX,   UINT64_MAX,
		WH_EPOCH_MAX, WH_NODES_MAX, .predecessor = UINT64_MAX,
		WH_NODES_MAX, WH_NODES_MAX,
	};

	for (unsigned at = 0; at < WH_NODES_MAX; at++) {
		struct wh_node_identity *identity = &record.nodes[at].identity;

		identity->id = UINT64_MAX - at;
		memset(identity->name, 'a' + (int)at, sizeof(identity->name) - 1);
		memset(identity->address, '%', sizeof(identity->address) - 1);
		memset(identity->client_address, ':', sizeof(identity->client_address) - 1);
	}
	memcpy(record.primary, record.nodes[0].identity.name, sizeof(record.primary));
	return record;
}

Test(record, every_field_survives_a_round_trip)
{
	struct wh_cluster_record record;

	cr_assert(wh_record_decode(sample, &record));
	cr_assert(record.cluster == 0xc1 && record.store == UINT64_MAX - 1 && record.change == 5);
	cr_assert(record.epoch == 3 && record.min_copies == 2 && record.witnesses == 1);
	cr_assert(record.predecessor == 0xc0 && record.node_count == 2);
	cr_assert(wh_record_is_in_sync(&record, 'a') && !wh_record_is_in_sync(&record, 'b'));
	cr_assert_str_eq(record.primary, "a");
	cr_assert_str_eq(record.nodes[0].identity.address, "[::1]:1");
	cr_assert_str_eq(record.nodes[0].identity.client_address, "10.0.0.9");
	assert_reads_as_sample(sample);
}

Test(record, the_largest_fits_in_etcds_text)
{
	struct wh_cluster_record record = largest(), decoded;

	wh_record_encode(&record, text);
	cr_assert_lt(strlen(text), WH_ETCD_TEXT_BYTES);
	cr_assert(wh_record_decode(text, &decoded));
	for (unsigned at = 0; at < WH_NODES_MAX; at++)
		cr_assert_arr_eq(&decoded.nodes[at].identity, &record.nodes[at].identity,
				 sizeof(struct wh_node_identity));
}

Test(record, unknown_fields_and_white_space_are_ignored)
{
	assert_reads_as_sample(edited("{", "{\"later\":{\"epoch\":[9]},"));
	assert_reads_as_sample(edited("\"in_sync\"", "\"zone\":\"x\",\"in_sync\""));
	assert_reads_as_sample(edited("]}", " ]\r\n}\r\n"));
}

Test(record, a_text_that_is_cut_short_is_refused)
{
	for (int bytes = 0; sample[bytes] != '\0'; bytes++) {
		snprintf(text, sizeof(text), "%.*s", bytes, sample);
		assert_refused(text);
	}
}

Test(record, every_field_is_needed_and_has_a_type)
{
	json_t *json = json_loads(sample, 0, NULL), *value;
	json_t *objects[] = { json, json_array_get(json_object_get(json, "nodes"), 1) };
	const char *key;

	for (size_t at = 0; at < WH_COUNT_OF(objects); at++) {
		json_t *fields = json_copy(objects[at]);

		json_object_foreach(fields, key, value) {
			json_object_del(objects[at], key);
			text[json_dumpb(json, text, WH_ETCD_TEXT_BYTES, 0)] = '\0';
			assert_refused(text);
			json_object_set_new(objects[at], key, json_null());
			text[json_dumpb(json, text, WH_ETCD_TEXT_BYTES, 0)] = '\0';
			assert_refused(text);
			json_object_set(objects[at], key, value);
		}
		json_decref(fields);
	}
	json_decref(json);
}

Test(record, an_impossible_value_is_refused)
{
	static const char *const edits[][2] = {
		{ "\"version\":1", "\"version\":2" },
		{ "\"version\":1", "\"version\":1,\"version\":1" },
		{ "]}", "]} x" },
		{ "00000000000000c1", "0000000000000000" },
		{ "00000000000000c1", "c1" },
		{ "00000000000000c1", "00000000000000c10" },
		{ "00000000000000c1", "0x000000000000c1" },
		{ "fffffffffffffffe", "-ffffffffffffffe" },
		{ "0000000000000005", "" },
		{ "00000000000000c0", "00000000000000cg" },
		{ "\"epoch\":3", "\"epoch\":-1" },
		{ "\"epoch\":3", "\"epoch\":2147483648" },
		{ "\"epoch\":3", "\"epoch\":3.0" },
		{ "\"min_copies\":2", "\"min_copies\":0" },
		{ "\"min_copies\":2", "\"min_copies\":8" },
		{ "\"min_copies\":2", "\"min_copies\":4294967297" },
		{ "\"witnesses\":1", "\"witnesses\":-1" },
		{ "\"witnesses\":1", "\"witnesses\":8" },
		{ "\"primary\":\"a\"", "\"primary\":\"\"" },
		{ "\"primary\":\"a\"", "\"primary\":\"z\"" },
		{ "\"successor\":\"\"", "\"successor\":\"b\"" },
		{ "\"a\",\"successor\":\"\"", "\"\",\"successor\":\"z\"" },
		{ "\"name\":\"b\"", "\"name\":\"a\"" },
		{ "\"name\":\"b\"", "\"name\":\"\"" },
		{ "\"name\":\"b\"", "\"name\":\"b\\n\"" },
		{ "\"name\":\"b\"", "\"name\":\"b\\u0000c\"" },
		{ "\"name\":\"b\"", "\"name\":\"<b>\"" },
		{ "\"name\":\"b\"", "\"name\":\"\\u00e9\"" },
		{ "0000000000000062", "0000000000000061" },
		{ "0000000000000062", "0000000000000000" },
		{ "b.example:2", "" },
		{ "b.example:2", "b example:2" },
		{ "10.0.0.9", "10.0.0.9/24" },
	};

	for (size_t at = 0; at < WH_COUNT_OF(edits); at++)
		assert_refused(edited(edits[at][0], edits[at][1]));
}

Test(record, a_text_that_is_too_long_for_its_field_is_refused)
{
	char longer[2 * WH_NODE_ADDRESS_BYTES];

	snprintf(longer, sizeof(longer), "\"name\":\"%0*d\"", WH_NODE_NAME_BYTES, 0);
	assert_refused(edited("\"name\":\"b\"", longer));
	snprintf(longer, sizeof(longer), "%0*d", WH_NODE_ADDRESS_BYTES, 0);
	assert_refused(edited("b.example:2", longer));
	snprintf(longer, sizeof(longer), "%0*d", WH_CLIENT_ADDRESS_BYTES, 0);
	assert_refused(edited("10.0.0.9", longer));
}

Test(record, an_eighth_node_is_refused)
{
	struct wh_cluster_record record = largest();
	struct wh_node_identity eighth = identity_of('z');

	cr_assert_not(wh_record_enlist(&record, &eighth));
	wh_record_encode(&record, text);
	snprintf(text + strlen(text) - strlen("]}"), WH_ETCD_TEXT_BYTES, "%s",
		 strstr(sample, ",{\"name\":\"b\""));
	assert_refused(text);
}

Test(record, a_new_copy_replaces_the_old_one_of_its_node)
{
	struct wh_cluster_record record;
	struct wh_node_identity wiped = identity_of('a');

	wiped.id = 99;
	cr_assert(wh_record_decode(sample, &record) && wh_record_enlist(&record, &wiped));
	cr_assert_eq(record.node_count, 2);
	cr_assert(wh_record_is_in_sync(&record, 99) && !wh_record_is_in_sync(&record, 'a'));
}

Test(record, the_set_does_not_shrink_below_min_copies)
{
	struct wh_node_identity third = identity_of('c');

	node_prepare("a");
	cr_assert_not(wh_record_drop(&node.record, "b"));
	cr_assert(wh_record_enlist(&node.record, &third) && wh_record_drop(&node.record, "b"));
	cr_assert_eq(wh_record_set_size(&node.record), 2);
}
