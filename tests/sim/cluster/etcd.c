/* A model of etcd: one record and one lease. A request takes effect and is answered at two separate
 * times. One that times out may have taken effect, or may do so much later. */
#include <stdio.h>

#include "tests/sim/cluster/cluster.h"

#define LATE_SWAPS_MAX 8
#define HISTORY_MAX 64
#define LEASE_US (WH_ETCD_LEASE_S * WH_SECOND_US)

struct wh_cluster_record etcd_record;

static struct call {
	struct wh_etcd_request *request;
	enum {
		CALL_SENT,
		CALL_APPLIED,
		CALL_LOST,
		CALL_ENDED
	} stage;
	uint64_t due_us;
} calls[NODES];

static struct late_swap {
	char expected[WH_ETCD_TEXT_BYTES], desired[WH_ETCD_TEXT_BYTES];
	uint64_t due_us;
} late_swaps[LATE_SWAPS_MAX];

static char text[WH_ETCD_TEXT_BYTES], history[HISTORY_MAX][WH_ETCD_TEXT_BYTES];
static unsigned late_count, history_count;
static uint64_t alive_until_us, outage_until_us, next_us;

static void copy_text(char *to, const char *from)
{
	memcpy(to, from, strlen(from) + 1);
}

static struct call *call_of(struct wh_etcd *etcd)
{
	return &calls[WH_CONTAINER_OF(etcd, struct node, etcd)->index];
}

static void schedule(uint64_t *due_us, uint64_t delay_us)
{
	*due_us = run.now_us + delay_us;
	next_us = WH_MIN(next_us, *due_us);
}

static void submit(struct wh_etcd *etcd, struct wh_etcd_request *request)
{
	struct call *call = call_of(etcd);

	EXPECT(call->request == NULL, "a node has two requests in etcd");
	*call = (struct call){ request };
	schedule(&call->due_us, draw_magnitude(plan.etcd_latency_bits));
}

static bool poll_etcd(struct wh_etcd *etcd)
{
	struct call *call = call_of(etcd);

	if (call->request == NULL || call->stage != CALL_ENDED)
		return false;
	call->request = NULL;
	return true;
}

void etcd_reset(void)
{
	static const struct wh_etcd_ops ops = { submit, poll_etcd };

	FOR_EACH_NODE(node) {
		node->etcd = (struct wh_etcd){ &ops, "record" };
		calls[node->index] = (struct call){ .due_us = WH_NEVER };
	}
	etcd_record = (struct wh_cluster_record){ 0 };
	text[0] = '\0';
	alive_until_us = outage_until_us = late_count = history_count = 0;
	next_us = WH_NEVER;
}

static void set_record(const char *desired)
{
	copy_text(text, desired);
	EXPECT(wh_record_decode(text, &etcd_record), "a node has written a bad record: %s", text);
	TRACE("etcd: %s", text);
	FOR_EACH_NODE(node)
		audit_disk(node);
}

static bool swap(const char *expected, const char *desired)
{
	if (strcmp(text, expected) != 0)
		return false;
	if (history_count < HISTORY_MAX)
		copy_text(history[history_count++], desired);
	set_record(desired);
	return true;
}

static void delay_swap(const struct wh_etcd_request *request, uint64_t delay_us)
{
	if (request->op != WH_ETCD_SWAP || late_count == LATE_SWAPS_MAX || chance(30))
		return;

	struct late_swap *late = &late_swaps[late_count++];

	copy_text(late->expected, request->expected);
	copy_text(late->desired, request->desired);
	schedule(&late->due_us, delay_us);
}

static void apply(const struct wh_etcd_request *request)
{
	if (request->op == WH_ETCD_SWAP)
		swap(request->expected, request->desired);
	else if (request->op == WH_ETCD_HOLD && strcmp(text, request->expected) == 0)
		alive_until_us = run.now_us + LEASE_US + draw(LEASE_US / 4);
}

static void advance_call(struct node *node, struct call *call)
{
	struct wh_etcd_request *request = call->request;
	uint64_t lost_until_us =
		WH_MAX(outage_until_us, call->stage == CALL_SENT ? node->etcd_mute_until_us
								 : node->etcd_deaf_until_us);

	if (call->stage != CALL_LOST && run.now_us < lost_until_us) {
		if (call->stage == CALL_SENT)
			delay_swap(request, draw(lost_until_us - run.now_us) + draw_magnitude(23));
		call->stage = CALL_LOST;
		schedule(&call->due_us, PICK(20, 1000, 1000, 3000) * MS);
	} else if (call->stage == CALL_SENT) {
		apply(request);
		call->stage = CALL_APPLIED;
		schedule(&call->due_us, draw_magnitude(plan.etcd_latency_bits));
		copy_text(request->record, text);
		request->is_alive = run.now_us < alive_until_us;
	} else {
		request->is_answered = call->stage == CALL_APPLIED;
		copy_text(request->error, "it has timed out");
		call->stage = CALL_ENDED;
		call->due_us = WH_NEVER;
		node_wake_control(node);
	}
}

uint64_t etcd_due_us(void)
{
	return next_us;
}

void etcd_step(void)
{
	next_us = WH_NEVER;
	FOR_EACH_NODE(node) {
		if (calls[node->index].due_us <= run.now_us)
			advance_call(node, &calls[node->index]);
		next_us = WH_MIN(next_us, calls[node->index].due_us);
	}
	for (unsigned at = late_count; at-- > 0;) {
		struct late_swap *late = &late_swaps[at];

		if (late->due_us > run.now_us) {
			next_us = WH_MIN(next_us, late->due_us);
			continue;
		}
		if (swap(late->expected, late->desired))
			reach(PATH_LATE_SWAP);
		*late = late_swaps[--late_count];
	}
}

void etcd_drop(const struct node *node)
{
	struct call *call = &calls[node->index];

	if (call->request != NULL && call->stage == CALL_SENT)
		delay_swap(call->request, draw_magnitude(21));
	*call = (struct call){ .due_us = WH_NEVER };
}

bool etcd_has_record(void)
{
	return text[0] != '\0';
}

bool etcd_may_change(void)
{
	FOR_EACH_NODE(node) {
		if (replica_of(node) != NULL &&
		    replica_of(node)->election.proposes != WH_NO_PROPOSAL)
			return true;
	}
	for (unsigned at = 0; at < late_count; at++) {
		if (strcmp(late_swaps[at].expected, text) == 0)
			return true;
	}
	return false;
}

/* A new leader starts every lease afresh. */
void etcd_lose_quorum(uint64_t duration_us)
{
	TRACE("etcd has no quorum for %lu ms", duration_us / MS);
	outage_until_us = run.now_us + duration_us;
	if (run.now_us < alive_until_us && duration_us > 0)
		alive_until_us = outage_until_us + LEASE_US;
}

void etcd_upset_lease(void)
{
	TRACE("etcd loses the lease, or keeps it too long");
	if (run.now_us < alive_until_us)
		alive_until_us = chance(50) ? 0 : run.now_us + draw(4 * LEASE_US);
}

void etcd_wipe(void)
{
	TRACE("etcd is wiped");
	text[0] = '\0';
	alive_until_us = late_count = history_count = 0;
}

unsigned etcd_revision(void)
{
	return history_count;
}

void etcd_roll_back(unsigned revision)
{
	struct wh_cluster_record record;

	/* No snapshot is taken in the few moments of a restore. */
	if (revision == 0 || revision >= history_count ||
	    !wh_record_decode(history[revision - 1], &record) || record.witnesses > 0)
		return;
	TRACE("etcd is rolled back");
	reach(PATH_ETCD_ROLLBACK);
	audit.doubts_record = true;
	late_count = 0;
	history_count = revision;
	set_record(history[revision - 1]);
}
