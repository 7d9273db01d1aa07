/* Parses wirehare-ctl's requests and writes the replies. A long text is never one JSON tree. */
#include <stdlib.h>

#include "control/mgmt/cli/cli_commands.h"
#include "control/mgmt/json_scanner.h"
#include "control/mgmt/json_writer.h"
#include "control/mgmt/memory.h"
#include "control/mgmt/sorted.h"

/* A listing that is being sent. Owner: its reply. */
struct table {
	struct wh_generator generator;
	struct wh_sorted rows;
	size_t next;
};

static json_t *parse_request(struct wh_bytes line, struct wh_bytes *document,
			     struct wh_result *result)
{
	struct wh_json_scanner scanner = { line };
	json_t *members = wh_json_scan_object(&scanner, line), *request = json_object(), *range;
	size_t other_bytes = 0;
	const char *key;

	*document = wh_json_member_text(&scanner, members, "document");
	json_object_del(members, "document");
	json_object_foreach(members, key, range) {
		struct wh_bytes part = wh_json_member_text(&scanner, members, key);

		/* All of these trees are kept, so each needs a charge of its own. */
		scanner.part_cost = 0;
		other_bytes += part.size;
		if (other_bytes <= WH_JSON_PART_BYTES_MAX)
			json_object_set_new(request, key, wh_json_scan_parse(&scanner, part));
	}
	json_decref(members);
	if (scanner.fault == WH_JSON_OK && other_bytes <= WH_JSON_PART_BYTES_MAX)
		return request;
	json_decref(request);
	if (scanner.fault == WH_JSON_NO_MEMORY)
		wh_result_no_memory(result);
	else
		wh_result_fail(result, WH_INVALID, "the request cannot be read: %s",
			       scanner.fault != WH_JSON_OK ? scanner.why : "it is too large");
	return NULL;
}

json_t *wh_mgmt_cli_parse(const struct wh_buffer *line, struct wh_bytes *document,
			  struct wh_result *result)
{
	if (line->failed)
		wh_result_no_memory(result);
	else if (line->size > WH_MGMT_CLI_REQUEST_BYTES_MAX)
		wh_result_fail(result, WH_INVALID, "the request is larger than %zu MiB",
			       WH_MGMT_CLI_REQUEST_BYTES_MAX / WH_MIB);
	else
		return parse_request(wh_buffer_bytes(line), document, result);
	return NULL;
}

struct wh_mgmt_cli_reply wh_mgmt_cli_reply_of(json_t *answer)
{
	struct wh_mgmt_cli_reply reply = { 0 };

	wh_jsonw_tree(&reply.text, answer);
	json_decref(answer);
	if (reply.text.failed) {
		wh_buffer_free(&reply.text);
		wh_jsonw_raw(&reply.text, "{\"error\":\"" WH_NO_ROOM "\"}");
	}
	wh_jsonw_finish(&reply.text);
	return reply;
}

static bool write_row(struct wh_generator *generator, struct wh_buffer *out)
{
	struct table *table = WH_CONTAINER_OF(generator, struct table, generator);

	if (table->next == table->rows.result.row_count) {
		wh_jsonw_close(out, ']');
		return false;
	}

	json_t *row = wh_sorted_json(&table->rows, table->next++);

	wh_jsonw_tree(out, row);
	json_decref(row);
	return true;
}

static void destroy_table(struct wh_generator *generator)
{
	struct table *table = WH_CONTAINER_OF(generator, struct table, generator);

	wh_sorted_free(&table->rows);
	free(table);
}

/* Shards answer in no fixed order, so sort the rows to keep the listing stable between runs. */
bool wh_mgmt_cli_reply_table(struct wh_mgmt_cli_reply *reply, const json_t *columns,
			     struct wh_result *result)
{
	struct table *table = calloc(1, sizeof(*table));

	if (table == NULL)
		return wh_result_no_memory(result);
	table->generator = (struct wh_generator){ write_row, destroy_table };
	if (!wh_sorted_init(&table->rows, result, WH_BY_FIRST_COLUMN)) {
		destroy_table(&table->generator);
		return false;
	}
	reply->rest = &table->generator;
	wh_jsonw_open(&reply->text, '{');
	wh_jsonw_tree(wh_jsonw_key(&reply->text, "columns"), columns);
	wh_jsonw_open(wh_jsonw_key(&reply->text, "rows"), '[');
	return true;
}

struct wh_bytes wh_mgmt_cli_reply_next(struct wh_mgmt_cli_reply *reply)
{
	struct wh_buffer *text = &reply->text;

	if (wh_generator_fill(&reply->rest, text)) {
		wh_jsonw_close(text, '}');
		wh_jsonw_finish(text);
	}
	return text->failed ? wh_text("")
			    : wh_bytes_of(text->data, text->size - (reply->rest != NULL));
}

void wh_mgmt_cli_reply_free(struct wh_mgmt_cli_reply *reply)
{
	wh_generator_end(&reply->rest);
	wh_buffer_free(&reply->text);
}
