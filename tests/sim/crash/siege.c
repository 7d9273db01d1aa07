/* Another program fills the disk under a backlog, and goes on taking whatever is freed, through
 * any number of crashes. Consumers must get all, and their acks, however slow, a purge and a
 * deletion must last. Once the program has gone, a publisher must go on. */
#include "tests/sim/crash/siege.h"

#include "tests/sim/broker.h"
#include "tests/sim/client.h"
#include "tests/sim/coverage.h"
#include "tests/sim/disk/faults.h"
#include "tests/sim/peer.h"

#define WORK "siege-work"
#define JUNK "siege-junk"
#define LETTERS 60
#define JUNK_PER_LETTER 3
#define LETTERS_PER_FILE 16 /* at least */
#define JUNK_PER_FILE 4
#define OVERHEAD_BYTES 256
#define ACK_US (600 * WH_MILLISECOND_US) /* so that each has a block to itself */
#define LULL_US (3 * WH_SECOND_US)

static struct {
	struct ids ids;
	size_t acked, surely_acked;
	bool is_purged, is_drained, is_over;
} * siege;

static struct peer *peers[PEERS_MAX];
static unsigned peer_count;

static struct peer *join(void)
{
	return peers[peer_count++] = peer_connect();
}

void siege_expect_stop(void)
{
	for (unsigned at = 0; at < peer_count; at++)
		client_condemn(peers[at]->client);
}

void siege_start(void)
{
	siege = reserve_shared(sizeof(*siege));
}

bool siege_has_begun(void)
{
	return siege != NULL && siege->ids.count > 0;
}

bool siege_is_over(void)
{
	return siege->is_over;
}

static void declare(struct peer *peer, const char *queue)
{
	peer_call(peer, METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(queue), .durable = true));
}

static uint64_t publish(struct peer *peer, const char *queue)
{
	size_t bytes = 1 + draw(run.plan.file_bytes /
				(strcmp(queue, WORK) == 0 ? LETTERS_PER_FILE : JUNK_PER_FILE));

	return peer_publish(peer,
			    (struct letter){ letter_id(bytes), .key = queue, .persistent = true });
}

static void lay(struct peer *peer)
{
	declare(peer, WORK);
	declare(peer, JUNK);
	peer_call(peer, METHOD_OF(WH_CONFIRM_SELECT));
	for (unsigned at = 0; at < LETTERS; at++) {
		ids_add(&siege->ids, publish(peer, WORK));
		for (unsigned left = JUNK_PER_LETTER; left > 0; left--)
			publish(peer, JUNK);
	}
	peer_await_confirms(peer);
	world_pause(LULL_US);
	faults_besiege(true);

	/* These find the disk full, at any stage of their way. */
	struct peer *latecomer = join();

	for (uint64_t left = draw(JUNK_PER_FILE); left > 0; left--)
		publish(latecomer, JUNK);
}

/* No file dies of it, since each has some of the work too. */
static void purge(struct peer *peer)
{
	size_t bytes = 0;

	for (size_t at = siege->surely_acked; at < LETTERS; at++)
		bytes += letter_body(siege->ids.at[at]).size + OVERHEAD_BYTES;
	peer_call(peer, METHOD_OF(WH_QUEUE_PURGE, .queue = wh_text(JUNK)));
	siege->is_purged = true;
	AWAIT(broker_disk_is_within(2 * bytes));
}

static void consume(struct peer *peer, size_t acks)
{
	size_t first = LETTERS - peer_inspect(peer, WORK).message_count;

	EXPECT(first >= siege->surely_acked && first <= siege->acked,
	       "%zu messages are gone, after %zu acks of which %zu were long ago", first,
	       siege->acked, siege->surely_acked);
	peer_consume(peer, WORK, false, NULL);
	for (size_t at = first; at < LETTERS && acks-- > 0; at++) {
		uint64_t tag = peer_expect(peer, siege->ids.at[at]).tag;

		siege->acked = WH_MAX(siege->acked, at + 1);
		peer_send(peer, METHOD_OF(WH_BASIC_ACK, .delivery_tag = tag));
		world_pause(ACK_US);
	}
}

static void lift(struct peer *peer)
{
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(JUNK)));
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(WORK)));
	/* It has taken all that the backlog had, and the broker is left with its reserve. */
	AWAIT(broker_disk_is_within(0));
	faults_besiege(false);
	declare(peer, JUNK);
	peer_call(peer, METHOD_OF(WH_CONFIRM_SELECT));
	publish(peer, JUNK);
	peer_await_confirms(peer);
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(JUNK)));
	cover(EVENT_SIEGE);
	siege->is_over = true;
}

void siege_play(void)
{
	if (siege->is_drained) {
		lift(join());
		return;
	}
	if (!siege_has_begun())
		lay(join());
	if (chance(30))
		return;
	if (!siege->is_purged && chance(50))
		purge(join());

	struct peer *worker = join();

	consume(worker, draw(2 * LETTERS));
	if (chance(30))
		return;
	peer_sync(worker);
	world_pause(LULL_US);
	siege->surely_acked = LETTERS - peer_inspect(worker, WORK).message_count -
			      (worker->received - worker->taken);
	siege->is_drained = siege->surely_acked == LETTERS;
}
