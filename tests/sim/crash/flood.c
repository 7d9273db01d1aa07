/* A backlog fills a small disk. Its publisher must be blocked, and go on once it is consumed. */
#include "tests/sim/crash/flood.h"

#include "tests/sim/coverage.h"
#include "tests/sim/disk/faults.h"
#include "tests/sim/disk/files.h"
#include "tests/sim/peer.h"

#define QUEUE "flood"
#define ROOM_FILES 6
#define NOTICE_US (2 * WH_SECOND_US)

static bool has_less_free(size_t bytes)
{
	return files_used_bytes() + bytes > faults_capacity_bytes();
}

static void publish(struct peer *peer, struct ids *ids)
{
	struct letter letter = { letter_id(run.plan.file_bytes / 4 + draw(run.plan.file_bytes / 4)),
				 .key = QUEUE, .persistent = true };

	ids_add(ids, peer_publish(peer, letter));
}

void flood_play(void)
{
	struct peer *publisher = peer_connect(), *consumer = peer_connect();
	struct ids ids = { 0 };

	faults_fix_capacity(files_used_bytes() + run.plan.free_bytes_min +
			    ROOM_FILES * run.plan.file_bytes);
	peer_call(publisher, METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(QUEUE), .durable = true));
	peer_call(publisher, METHOD_OF(WH_CONFIRM_SELECT));
	while (publisher->confirmed == publisher->published) {
		bool was_low = has_less_free(run.plan.free_bytes_min);

		publish(publisher, &ids);
		world_pause(NOTICE_US);
		EXPECT(!was_low || publisher->confirmed < publisher->published,
		       "a full disk blocked no publisher");
	}
	/* The file that is being written has to be replaced, and a message may begin the next. */
	EXPECT(has_less_free(run.plan.free_bytes_min + 2 * run.plan.file_bytes),
	       "a publisher is blocked though the disk has room");
	cover(EVENT_FLOOD);
	peer_consume(consumer, QUEUE, true, NULL);
	for (size_t at = 0; at < ids.count; at++)
		peer_expect(consumer, ids.at[at]);
	peer_await_confirms(publisher);
	peer_close(consumer);
	peer_call(publisher, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(QUEUE)));
	peer_close(publisher);
}
