/* Another program fills the disk under a backlog, and keeps taking whatever is freed, through any
 * number of crashes. Consumers must get every message. Their acks, however slow, must be durable,
 * as must a purge and a delete. Once the program has gone, publishing must work again. */
#include "tests/sim/crash/disk_hog.h"

#include "tests/sim/broker.h"
#include "tests/sim/client.h"
#include "tests/sim/coverage.h"
#include "tests/sim/disk.h"
#include "tests/sim/peer.h"

#define WORK "hog-work"
#define JUNK "hog-junk"
#define WORK_MESSAGES 60
#define JUNK_PER_WORK 3
#define WORK_PER_FILE 16 /* at least */
#define JUNK_PER_FILE 4
#define OVERHEAD_BYTES 256
#define ACK_US (600 * WH_MILLISECOND_US) /* so that each has a block to itself */
#define IDLE_US (3 * WH_SECOND_US)

static struct {
	struct ids ids;
	size_t acked, surely_acked;
	bool is_purged, is_drained, is_over;
} * progress;

static struct peer *peers[PEERS_MAX];
static unsigned peer_count;

static struct peer *connect_peer(void)
{
	return peers[peer_count++] = peer_connect();
}

void disk_hog_expect_stop(void)
{
	for (unsigned at = 0; at < peer_count; at++)
		client_expect_close(peers[at]->conn);
}

void disk_hog_start(void)
{
	progress = reserve_shared(sizeof(*progress));
}

bool disk_hog_has_begun(void)
{
	return progress != NULL && progress->ids.count > 0;
}

bool disk_hog_is_over(void)
{
	return progress->is_over;
}

static void declare(struct peer *peer, const char *queue)
{
	peer_call(peer, METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(queue), .durable = true));
}

static uint64_t publish(struct peer *peer, const char *queue)
{
	size_t bytes = 1 + draw(run.plan.segment_bytes /
				(strcmp(queue, WORK) == 0 ? WORK_PER_FILE : JUNK_PER_FILE));

	return peer_publish(
		peer, (struct outgoing){ message_new_id(bytes), .key = queue, .persistent = true });
}

static void fill(struct peer *peer)
{
	declare(peer, WORK);
	declare(peer, JUNK);
	peer_call(peer, METHOD_OF(WH_CONFIRM_SELECT));
	for (unsigned at = 0; at < WORK_MESSAGES; at++) {
		ids_add(&progress->ids, publish(peer, WORK));
		for (unsigned left = JUNK_PER_WORK; left > 0; left--)
			publish(peer, JUNK);
	}
	peer_await_confirms(peer);
	sim_sleep(IDLE_US);
	TRACE("disk: another program takes all free space");
	disk.medium->is_hogged = true;

	/* These publishes find the disk full, at any stage of their path. */
	struct peer *latecomer = connect_peer();

	for (uint64_t left = draw(JUNK_PER_FILE); left > 0; left--)
		publish(latecomer, JUNK);
}

/* The purge empties no segment, since each also holds some work messages. */
static void purge(struct peer *peer)
{
	size_t bytes = 0;

	for (size_t at = progress->surely_acked; at < WORK_MESSAGES; at++)
		bytes += message_body(progress->ids.at[at]).size + OVERHEAD_BYTES;
	peer_call(peer, METHOD_OF(WH_QUEUE_PURGE, .queue = wh_text(JUNK)));
	progress->is_purged = true;
	AWAIT(broker_disk_is_within(2 * bytes));
}

static void consume(struct peer *peer, size_t acks)
{
	size_t first = WORK_MESSAGES - peer_inspect(peer, WORK).message_count;

	EXPECT(first >= progress->surely_acked && first <= progress->acked,
	       "%zu messages are gone, after %zu acks of which %zu were long ago", first,
	       progress->acked, progress->surely_acked);
	peer_consume(peer, WORK, false, NULL);
	for (size_t at = first; at < WORK_MESSAGES && acks-- > 0; at++) {
		uint64_t tag = peer_expect(peer, progress->ids.at[at]).tag;

		progress->acked = WH_MAX(progress->acked, at + 1);
		peer_send(peer, METHOD_OF(WH_BASIC_ACK, .delivery_tag = tag));
		sim_sleep(ACK_US);
	}
}

static void recover(struct peer *peer)
{
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(JUNK)));
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(WORK)));
	/* The other program takes all of the backlog's space. The broker keeps only its reserve. */
	AWAIT(broker_disk_is_within(0));
	TRACE("disk: the other program has gone");
	disk.medium->is_hogged = false;
	declare(peer, JUNK);
	peer_call(peer, METHOD_OF(WH_CONFIRM_SELECT));
	publish(peer, JUNK);
	peer_await_confirms(peer);
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(JUNK)));
	cover(EVENT_DISK_HOG);
	progress->is_over = true;
}

void disk_hog_play(void)
{
	if (progress->is_drained) {
		recover(connect_peer());
		return;
	}
	if (!disk_hog_has_begun())
		fill(connect_peer());
	if (chance(30))
		return;
	if (!progress->is_purged && chance(50))
		purge(connect_peer());

	struct peer *worker = connect_peer();

	consume(worker, draw(2 * WORK_MESSAGES));
	if (chance(30))
		return;
	peer_sync(worker);
	sim_sleep(IDLE_US);
	progress->surely_acked = WORK_MESSAGES - peer_inspect(worker, WORK).message_count -
				 (worker->received - worker->taken);
	progress->is_drained = progress->surely_acked == WORK_MESSAGES;
}
