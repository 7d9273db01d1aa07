/* The commands that show a queue's messages. The shard sends a mail's worth at a time. */
#include <inttypes.h>

#include "control/command/job.h"
#include "control/conn/consumer.h"

#define PEEKED_MAX 1000 /* since the shard starts from the front each time */
#define LISTED_MAX 1000000
#define SHOWN_BYTES_MAX 65536
#define GLIMPSES_PER_MSG 128

static const struct wh_subscription *consumer_of(const struct wh_control_channel *channel, wh_id id)
{
	WH_LIST_FOR_EACH(link, &channel->consumers) {
		const struct wh_subscription *consumer =
			WH_CONTAINER_OF(link, struct wh_subscription, channel_link);

		if (consumer->id == id)
			return consumer;
	}
	return NULL;
}

/* A channel that has closed meanwhile holds nothing any more. */
static void list(struct wh_control *control, const struct wh_peek_entry *glimpse,
		 struct wh_subject *subject)
{
	if (glimpse->channel != 0 &&
	    (subject->glimpse == NULL || subject->glimpse->consumer != glimpse->consumer)) {
		subject->channel = wh_channel_find(control, glimpse->channel);
		subject->subscription = subject->channel != NULL
						? consumer_of(subject->channel, glimpse->consumer)
						: NULL;
	}
	subject->glimpse = glimpse;
	if (glimpse->channel == 0 || subject->channel != NULL)
		wh_job_list(control, *subject);
}

static void on_glimpses(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_admin_job *job = control->job;
	struct wh_msg_peek *wanted = &job->inspection;
	struct wh_subject subject = { 0 };

	job->queries--;
	job->done.messages = wanted->unacknowledged ? completion->answer.unacknowledged
						    : completion->answer.ready;
	for (struct wh_bytes left = completion->tail; left.size > 0;) {
		const struct wh_peek_entry *glimpse = (const void *)left.data;

		list(control, glimpse, &subject);
		wanted->count--;
		wanted->skipped += !wanted->unacknowledged;
		wanted->consumer = glimpse->consumer;
		wanted->number = glimpse->number + 1;
		left = wh_bytes_from(left, glimpse->bytes);
	}
	if (completion->tail.size == 0)
		wanted->count = 0;
}

static bool ask_for_more(struct wh_control *control)
{
	struct wh_admin_job *job = control->job;
	struct wh_msg_peek some = job->inspection;

	if (some.count == 0)
		return true;
	some.count = WH_MIN(some.count, GLIMPSES_PER_MSG);
	job->queries++;
	wh_completion_inspect(control, &job->completion, some, on_glimpses);
	return false;
}

static bool read_number(struct wh_control *control, const char *name, uint32_t *number,
			int64_t most)
{
	struct wh_value value = wh_table_find(control->job->parameters, name);

	if (value.kind == WH_VALUE_INVALID)
		return true;
	if (wh_value_integer(value) < 0 || wh_value_integer(value) > most) {
		wh_job_fail(control, WH_INVALID, "'%s' must be from 0 to %" PRId64, name, most);
		return false;
	}
	*number = (uint32_t)wh_value_integer(value);
	return true;
}

const struct wh_stage *wh_messages_begin(struct wh_control *control)
{
	static const struct wh_stage stages[2] = { { .finish = ask_for_more } };
	struct wh_admin_job *job = control->job;
	struct wh_msg_peek *wanted = &job->inspection;
	struct wh_bytes name = wh_field(job->parameters, "name");
	const struct wh_queue *queue = wh_queue_find(job->vhost, name);
	bool peeks = job->command.command == WH_COMMAND_PEEK;

	if (queue == NULL)
		return wh_job_fail(control, WH_MISSING, "there is no queue '%.*s'",
				   WH_BYTES_ARGS(name));
	*wanted = (struct wh_msg_peek){ .queue = queue->terminus.id,
					.unacknowledged = !peeks,
					.count = peeks ? 10 : 100,
					.shown_bytes_max = peeks ? 1024 : 64 };
	return read_number(control, "count", &wanted->count, peeks ? PEEKED_MAX : LISTED_MAX) &&
			       read_number(control, "bytes", &wanted->shown_bytes_max,
					   SHOWN_BYTES_MAX)
		       ? stages
		       : NULL;
}
