/* The text of wirehare-ctl's requests and replies. A long one is never a tree of JSON. */
#include <stdlib.h>

#include "control/mgmt/account.h"
#include "control/mgmt/emit.h"
#include "control/mgmt/outline.h"
#include "control/mgmt/sorted.h"
#include "control/mgmt/verbs.h"

/* Owner: whoever holds its generator. */
struct table {
	struct wh_generator generator;
	struct wh_sorted rows;
	size_t next;
};

static json_t *parse_request(struct wh_bytes line, struct wh_bytes *document,
			     struct wh_result *result)
{
	struct wh_outline outline = { line };
	json_t *members = wh_outline_members(&outline, line), *request = json_object(), *place;
	size_t other_bytes = 0;
	const char *key;

	*document = wh_outline_member(&outline, members, "document");
	json_object_del(members, "document");
	json_object_foreach(members, key, place) {
		struct wh_bytes part = wh_outline_member(&outline, members, key);

		/* All of these are kept, so each is borrowed for. */
		outline.part_cost = 0;
		other_bytes += part.size;
		if (other_bytes <= WH_PART_BYTES_MAX)
			json_object_set_new(request, key, wh_outline_parse(&outline, part));
	}
	json_decref(members);
	if (outline.fault == WH_JSON_SOUND && other_bytes <= WH_PART_BYTES_MAX)
		return request;
	json_decref(request);
	if (outline.fault == WH_JSON_LACKS_ROOM)
		wh_result_lack_room(result);
	else
		wh_result_fail(result, WH_INVALID, "the request cannot be read: %s",
			       outline.fault != WH_JSON_SOUND ? outline.why : "it is too large");
	return NULL;
}

json_t *wh_verbs_read(const struct wh_buffer *line, struct wh_bytes *document,
		      struct wh_result *result)
{
	if (line->failed)
		wh_result_lack_room(result);
	else if (line->size > WH_VERBS_REQUEST_BYTES_MAX)
		wh_result_fail(result, WH_INVALID, "the request is larger than %zu MiB",
			       WH_VERBS_REQUEST_BYTES_MAX / WH_MIB);
	else
		return parse_request(wh_buffer_bytes(line), document, result);
	return NULL;
}

struct wh_verbs_reply wh_verbs_reply_of(json_t *answer)
{
	struct wh_verbs_reply reply = { 0 };

	wh_emit_json(&reply.text, answer);
	json_decref(answer);
	if (reply.text.failed) {
		wh_buffer_free(&reply.text);
		wh_emit_raw(&reply.text, "{\"error\":\"" WH_NO_ROOM "\"}");
	}
	wh_emit_finish(&reply.text);
	return reply;
}

static bool write_row(struct wh_generator *generator, struct wh_buffer *out)
{
	struct table *table = WH_CONTAINER_OF(generator, struct table, generator);

	if (table->next == table->rows.result.row_count) {
		wh_emit_close(out, ']');
		return false;
	}

	json_t *row = wh_sorted_json(&table->rows, table->next++);

	wh_emit_json(out, row);
	json_decref(row);
	return true;
}

static void destroy_table(struct wh_generator *generator)
{
	struct table *table = WH_CONTAINER_OF(generator, struct table, generator);

	wh_sorted_free(&table->rows);
	free(table);
}

/* Shards answer in no fixed order, and a listing that is watched should hold still. */
bool wh_verbs_reply_table(struct wh_verbs_reply *reply, const json_t *columns,
			  struct wh_result *result)
{
	struct table *table = calloc(1, sizeof(*table));

	if (table == NULL)
		return wh_result_lack_room(result);
	table->generator = (struct wh_generator){ write_row, destroy_table };
	if (!wh_sorted_init(&table->rows, result, WH_BY_FIRST_COLUMN)) {
		destroy_table(&table->generator);
		return false;
	}
	reply->rest = &table->generator;
	wh_emit_open(&reply->text, '{');
	wh_emit_json(wh_emit_key(&reply->text, "columns"), columns);
	wh_emit_open(wh_emit_key(&reply->text, "rows"), '[');
	return true;
}

struct wh_bytes wh_verbs_reply_next(struct wh_verbs_reply *reply)
{
	struct wh_buffer *text = &reply->text;
	bool had_rest = reply->rest != NULL;

	wh_generator_fill(&reply->rest, text);
	if (had_rest && reply->rest == NULL) {
		wh_emit_close(text, '}');
		wh_emit_finish(text);
	}
	return text->failed ? wh_text("")
			    : wh_bytes_of(text->data, text->size - (reply->rest != NULL));
}

void wh_verbs_reply_free(struct wh_verbs_reply *reply)
{
	wh_generator_end(&reply->rest);
	wh_buffer_free(&reply->text);
}
