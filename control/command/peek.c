/* The commands that show a queue's messages. The shard sends a mail's worth at a time. */
#include <inttypes.h>

#include "control/command/job.h"
#include "control/conn/consumer.h"

#define PEEKED_MAX 1000 /* since the shard starts from the front each time */
#define LISTED_MAX 1000000
#define SHOWN_BYTES_MAX 65536
#define ENTRIES_PER_MSG 128

static const struct wh_ctrl_consumer *consumer_of(const struct wh_ctrl_channel *channel, wh_id id)
{
	WH_LIST_FOR_EACH(link, &channel->consumers) {
		const struct wh_ctrl_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_ctrl_consumer, channel_link);

		if (consumer->id == id)
			return consumer;
	}
	return NULL;
}

/* A channel that has closed meanwhile holds nothing any more. */
static void list(struct wh_job *job, const struct wh_peek_entry *entry, struct wh_row_ctx *row)
{
	if (entry->channel != 0 &&
	    (row->entry == NULL || row->entry->consumer != entry->consumer)) {
		row->channel = wh_ctrl_channel_find(job->conns, entry->channel);
		row->consumer =
			row->channel != NULL ? consumer_of(row->channel, entry->consumer) : NULL;
	}
	row->entry = entry;
	if (entry->channel == 0 || row->channel != NULL)
		wh_job_send_row(job, *row);
}

static void on_entries(struct wh_completion *completion)
{
	struct wh_job *job = wh_job_of(completion);
	struct wh_msg_peek *wanted = &job->peek;
	struct wh_row_ctx row = { 0 };

	job->queries--;
	job->done.messages =
		wanted->unacknowledged ? completion->reply.unacknowledged : completion->reply.ready;
	for (struct wh_bytes left = completion->tail; left.size > 0;) {
		const struct wh_peek_entry *entry = (const void *)left.data;

		list(job, entry, &row);
		wanted->count--;
		wanted->skipped += !wanted->unacknowledged;
		wanted->consumer = entry->consumer;
		wanted->number = entry->number + 1;
		left = wh_bytes_from(left, entry->bytes);
	}
	if (completion->tail.size == 0)
		wanted->count = 0;
}

static bool ask_for_more(struct wh_job *job)
{
	struct wh_msg_peek some = job->peek;

	if (some.count == 0)
		return true;
	some.count = WH_MIN(some.count, ENTRIES_PER_MSG);
	job->queries++;
	some.completion = wh_completion_expect(job->base, &job->completion, 1, on_entries);
	WH_SEND(job->base->ipc, wh_id_core(some.queue), WH_MSG_PEEK, some);
	return false;
}

static bool read_number(struct wh_job *job, const char *name, uint32_t *number, int64_t most)
{
	struct wh_value value = wh_table_find(job->parameters, name);

	if (value.kind == WH_VALUE_INVALID)
		return true;
	if (wh_value_integer(value) < 0 || wh_value_integer(value) > most) {
		wh_job_fail(job, WH_INVALID, "'%s' must be from 0 to %" PRId64, name, most);
		return false;
	}
	*number = (uint32_t)wh_value_integer(value);
	return true;
}

const struct wh_stage *wh_peek_begin(struct wh_job *job)
{
	static const struct wh_stage stages[2] = { { .finish = ask_for_more } };
	struct wh_msg_peek *wanted = &job->peek;
	struct wh_bytes name = wh_field(job->parameters, "name");
	const struct wh_meta_queue *queue = wh_meta_queue_find(job->vhost, name);
	bool peeks = job->command.command == WH_COMMAND_PEEK;

	if (queue == NULL)
		return wh_job_fail(job, WH_MISSING, "there is no queue '%.*s'",
				   WH_BYTES_ARGS(name));
	*wanted = (struct wh_msg_peek){ .queue = queue->resource.id,
					.unacknowledged = !peeks,
					.count = peeks ? 10 : 100,
					.shown_bytes_max = peeks ? 1024 : 64 };
	return read_number(job, "count", &wanted->count, peeks ? PEEKED_MAX : LISTED_MAX) &&
			       read_number(job, "bytes", &wanted->shown_bytes_max, SHOWN_BYTES_MAX)
		       ? stages
		       : NULL;
}
