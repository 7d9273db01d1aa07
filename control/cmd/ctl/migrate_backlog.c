/* Moves the messages, one queue at a time, with a shovel in this broker. Whatever becomes of
 * wirehare-ctl, a message thus leaves the old broker only once this one has confirmed it. */
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "control/cmd/ctl/migration.h"
#include "control/mgmt/format.h"

#define SHOVEL "wirehare.migrate"
#define OFFSET_HEADER "x-migrated-offset"
#define POLL_MS 50
#define STREAM_QUIET_MS 2000
#define QUEUE_QUIET_MS 5000 /* the old broker's own consumers may have taken the rest */
#define DRAIN_PATIENCE_MS 4000
#define PEEK_COUNT 100
#define BAR_WIDTH 20
#define ERASE_LINE "\r\033[K"

/* One queue's move. Owner: wirehare-ctl's one thread. */
struct move {
	const struct wh_migration *migration;
	const json_t *queue;
	const char *vhost, *name;
	bool is_stream;
	json_int_t expected, forwarded;
	unsigned running_ms, quiet_ms;
};

static bool is_interrupted(void)
{
	sigset_t pending;

	return sigpending(&pending) == 0 &&
	       (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1);
}

static bool shows_progress(const struct wh_migration *migration)
{
	return isatty(STDERR_FILENO) && !migration->options->format.quiet;
}

static void erase_progress(const struct wh_migration *migration)
{
	if (shows_progress(migration))
		fputs(ERASE_LINE, stderr);
}

static void warn_of(const struct move *move, const char *reason)
{
	json_t *error = json_pack(
		"{so}", "error",
		wh_json_format("queue '%s' in vhost '%s': %s", move->name, move->vhost, reason));

	erase_progress(move->migration);
	wh_ctl_print(error, &(struct wh_ctl_format){ 0 });
	json_decref(error);
}

/* Returns whether the broker has answered. `row` is a new object, or NULL if there is no shovel. */
static bool find_shovel(const struct wh_migration *migration, json_t **row)
{
	json_t *answer = wh_migration_call(
		migration, json_pack("{ss s[]}", "command", "shovel_status", "arguments"));
	json_t *each;
	size_t at;

	*row = NULL;
	json_array_foreach(json_object_get(answer, "rows"), at, each) {
		if (*row == NULL && wh_json_is(json_object_get(each, "name"), SHOVEL))
			*row = json_incref(each);
	}
	json_decref(answer);
	return answer != NULL;
}

static void warn_of_drain(const struct wh_migration *migration, const json_t *status)
{
	warn_of(&(struct move){ migration, .vhost = wh_json_get_str(status, "vhost"),
				.name = wh_json_get_str(status, "destination_queue") },
		"waiting for room for the messages that are on their way. The broker finishes "
		"moving those by itself");
}

/* Deletes the shovel, also one that an earlier run has left, and waits until it has drained. After
 * an interruption, one that takes long is left to drain alone. */
static bool remove_shovel(const struct wh_migration *migration)
{
	unsigned waited_ms = 0;
	json_t *row;

	/* One deletion may fail because the shovel has just deleted itself. */
	for (unsigned failures = 0; failures < 2 && find_shovel(migration, &row);) {
		if (row == NULL)
			return true;
		if (waited_ms == DRAIN_PATIENCE_MS)
			warn_of_drain(migration, row);
		if (!wh_json_is(json_object_get(row, "state"), "terminating")) {
			json_t *answer = wh_migration_call(
				migration,
				json_pack("{ss sO s[s]}", "command", "delete_shovel", "vhost",
					  json_object_get(row, "vhost"), "arguments", SHOVEL));

			failures += answer == NULL;
			json_decref(answer);
		}
		json_decref(row);
		if (waited_ms >= DRAIN_PATIENCE_MS && is_interrupted())
			break;
		poll(NULL, 0, POLL_MS);
		waited_ms += POLL_MS;
	}
	return false;
}

/* Sets `last` to the old offset of the last copy in a range, if that has one. A peek may return
 * fewer messages than it is asked for. Returns false if it could not read them all. */
static bool find_copy(const struct move *move, json_int_t first, json_int_t end, json_int_t *last)
{
	for (size_t count = 1; first < end && count > 0; first += (json_int_t)count) {
		json_t *answer = wh_migration_call(
			move->migration,
			json_pack("{ss ss s[s] so sI si}", "command", "peek", "vhost", move->vhost,
				  "arguments", move->name, "offset", json_sprintf("%lld", first),
				  "count", end - first, "bytes", 0));
		json_t *rows = json_object_get(answer, "rows"), *row;
		size_t at;

		json_array_foreach(rows, at, row) {
			json_t *offset =
				json_object_get(json_object_get(row, "headers"), OFFSET_HEADER);

			*last = json_is_integer(offset) ? json_integer_value(offset) : *last;
		}
		count = json_array_size(rows);
		json_decref(answer);
	}
	return first >= end;
}

/* Reading a stream removes nothing. So each copy carries its old offset, and the last copy says
 * where to go on. Publishers that have moved may have written after it. Returns NULL if
 * that is not known, since a guess would copy messages twice. */
static json_t *stream_start(struct move *move)
{
	json_t *answer = wh_migration_call(move->migration,
					   json_pack("{ss ss s[sss]}", "command", "list_queues",
						     "vhost", move->vhost, "arguments", "name",
						     "first_offset", "next_offset"));
	json_int_t first = 0, end = 0, last = -1;
	json_t *row;
	size_t at;

	json_array_foreach(json_object_get(answer, "rows"), at, row) {
		if (wh_json_is(json_object_get(row, "name"), move->name)) {
			first = wh_json_get_int(row, "first_offset");
			end = wh_json_get_int(row, "next_offset");
		}
	}

	bool ok = answer != NULL;

	json_decref(answer);
	move->expected = WH_MAX(move->expected - (end - first), 0);
	for (; ok && last < 0 && end > first; end -= PEEK_COUNT)
		ok = !is_interrupted() &&
		     find_copy(move, WH_MAX(first, end - PEEK_COUNT), end, &last);
	if (!ok)
		return NULL;
	return last >= 0 && last < INT64_MAX ? json_integer(last + 1) : json_string("first");
}

/* The shovel is transient, because after a restart it would copy a stream from `start` again. From
 * a queue it drains fully, because a requeue drops a message that is at its delivery limit. */
static bool start_shovel(struct move *move)
{
	const struct wh_migration *migration = move->migration;
	json_t *start = move->is_stream ? stream_start(move) : NULL;

	if (move->is_stream && start == NULL) {
		warn_of(move, "could not find out how much of it is copied");
		return false;
	}

	json_t *value =
		json_pack("{so ss sb so ss sb sb si sb}", "src-uri",
			  wh_remote_amqp_uri(&migration->remote, migration->amqp_port, move->vhost),
			  "src-queue", move->name, "src-predeclared", true, "dest-uri",
			  wh_remote_amqp_uri(NULL, 0, move->vhost), "dest-queue", move->name,
			  "dest-predeclared", true, "dest-keep-routing-key", true,
			  "reconnect-delay", 0, "transient", true);

	json_object_update_new(value, move->is_stream
					      ? json_pack("{s{so} ss}", "src-consumer-args",
							  "x-stream-offset", start,
							  "dest-offset-header", OFFSET_HEADER)
					      : json_pack("{ss sb}", "src-delete-after",
							  "queue-length", "drain-fully", true));

	char *text = json_dumps(value, JSON_COMPACT);
	json_t *answer = wh_migration_call(
		migration, json_pack("{ss ss s[sss]}", "command", "set_parameter", "vhost",
				     move->vhost, "arguments", "shovel", SHOVEL, text));

	free(text);
	json_decref(value);
	json_decref(answer);
	return answer != NULL;
}

static void draw_progress(const struct move *move, size_t index, bool is_waiting)
{
	json_int_t total = WH_MAX(move->expected, move->forwarded);
	int filled = total > 0 ? (int)(BAR_WIDTH * move->forwarded / total) : 0;

	fprintf(stderr, ERASE_LINE "queue %zu of %zu [", index + 1,
		json_array_size(move->migration->queues));
	for (int at = 0; at < BAR_WIDTH; at++)
		fputc(at < filled ? '#' : '.', stderr);
	fprintf(stderr, "] %lld of %lld%s", move->forwarded, total, is_waiting ? ", blocked" : "");
}

static bool is_blocked(const json_t *status)
{
	return wh_json_is(json_object_get(status, "blocked_status"), "blocked");
}

/* A stream has no end while its publishers run, and the old broker's count of it lags. */
static bool has_caught_up(struct move *move, const json_t *status)
{
	const json_t *remaining = json_object_get(status, "remaining");
	json_int_t forwarded = wh_json_get_int(status, "forwarded");
	bool is_idle = wh_json_get_int(status, "pending") == 0 && !is_blocked(status);

	if (!wh_json_is(json_object_get(status, "state"), "running"))
		return false;
	move->running_ms += POLL_MS;
	move->quiet_ms = is_idle && forwarded == move->forwarded ? move->quiet_ms + POLL_MS : 0;
	move->forwarded = forwarded;
	if (json_is_integer(remaining))
		move->expected = forwarded + json_integer_value(remaining);
	if (!move->is_stream && move->quiet_ms >= QUEUE_QUIET_MS)
		warn_of(move, "going on without the rest, which has expired or is for the old "
			      "broker's own consumers");
	if (!move->is_stream)
		return move->quiet_ms >= QUEUE_QUIET_MS;
	return move->quiet_ms >= STREAM_QUIET_MS ||
	       (move->running_ms >= STREAM_QUIET_MS && !is_blocked(status) &&
		forwarded >= (is_idle ? move->expected : wh_json_get_int(move->queue, "messages")));
}

/* Returns false if the move has failed. */
static bool watch(struct move *move, size_t index)
{
	bool is_over = false, ok = true, was_blocked = false;

	while (ok && !is_over && !is_interrupted()) {
		json_t *status;

		poll(NULL, 0, POLL_MS);
		ok = find_shovel(move->migration, &status);
		is_over = status == NULL || has_caught_up(move, status);

		const char *reason = wh_json_get_str(status, "termination_reason");

		if (is_blocked(status) && !was_blocked)
			warn_of(move, *reason != '\0' ? reason
						      : "waiting, as the queue is full or "
							"publishers are blocked");
		was_blocked |= is_blocked(status);
		if (wh_json_is(json_object_get(status, "state"), "terminated")) {
			warn_of(move, reason);
			ok = false;
		}
		if (shows_progress(move->migration))
			draw_progress(move, index, is_blocked(status));
		json_decref(status);
	}
	return ok;
}

int wh_migration_move(const struct wh_migration *migration)
{
	bool is_reachable = remove_shovel(migration), ok = true;
	sigset_t signals;

	/* They stay pending, so that the shovel can be stopped in good order. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	for (size_t at = 0;
	     at < json_array_size(migration->queues) && is_reachable && !is_interrupted(); at++) {
		const json_t *queue = json_array_get(migration->queues, at);
		struct move move = { migration,
				     queue,
				     wh_json_get_str(queue, "vhost"),
				     wh_json_get_str(queue, "name"),
				     wh_json_is(json_object_get(queue, "type"), "stream"),
				     wh_json_get_int(queue, "messages") };

		if (wh_migration_why_left(queue) != NULL)
			continue;
		ok &= start_shovel(&move) && watch(&move, at);
		is_reachable = remove_shovel(migration);
	}
	erase_progress(migration);
	if (is_interrupted()) {
		warnx("interrupted. No message is lost; run the same command again to go on");
		return EX_TEMPFAIL;
	}
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
	return ok && is_reachable ? EX_OK : EX_UNAVAILABLE;
}
