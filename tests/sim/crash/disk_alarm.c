/* A backlog fills a small disk. Its publisher must be blocked, and go on once it is consumed. */
#include "tests/sim/crash/disk_alarm.h"

#include "tests/sim/coverage.h"
#include "tests/sim/disk.h"
#include "tests/sim/peer.h"

#define QUEUE "disk-alarm"
#define ROOM_FILES 6
#define NOTICE_US (2 * WH_SECOND_US)

static bool has_less_free(size_t bytes)
{
	return disk_used_bytes() + bytes > memory_disk_capacity_bytes(&disk);
}

static void publish(struct peer *peer, struct ids *ids)
{
	struct outgoing message = { message_new_id(run.plan.segment_bytes / 4 +
						   draw(run.plan.segment_bytes / 4)),
				    .key = QUEUE, .persistent = true };

	ids_add(ids, peer_publish(peer, message));
}

void disk_alarm_play(void)
{
	struct peer *publisher = peer_connect(), *consumer = peer_connect();
	struct ids ids = { 0 };

	memory_disk_fix_capacity(&disk, disk_used_bytes() + run.plan.free_bytes_min +
						ROOM_FILES * run.plan.segment_bytes);
	peer_call(publisher, METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(QUEUE), .durable = true));
	peer_call(publisher, METHOD_OF(WH_CONFIRM_SELECT));
	while (publisher->confirmed == publisher->published) {
		bool was_low = has_less_free(run.plan.free_bytes_min);

		publish(publisher, &ids);
		sim_sleep(NOTICE_US);
		EXPECT(!was_low || publisher->confirmed < publisher->published,
		       "a full disk blocked no publisher");
	}
	/* The current segment needs a replacement, and a message may begin the next. */
	EXPECT(has_less_free(run.plan.free_bytes_min + 2 * run.plan.segment_bytes),
	       "a publisher is blocked though the disk has room");
	cover(EVENT_DISK_ALARM);
	peer_consume(consumer, QUEUE, true, NULL);
	for (size_t at = 0; at < ids.count; at++)
		peer_expect(consumer, ids.at[at]);
	peer_await_confirms(publisher);
	peer_close(consumer);
	peer_call(publisher, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(QUEUE)));
	peer_close(publisher);
}
