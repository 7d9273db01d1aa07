/* The operator, who founds the cluster, restores it after etcd is wiped, and gives commands. */
#include "tests/sim/cluster/cluster.h"

#define PATIENCE_US (8 * WH_SECOND_US)

static uint64_t next_us, trusts_from_us;
static char why[WH_REPLICA_TEXT_BYTES];

void operator_reset(void)
{
	next_us = run.now_us;
	trusts_from_us = WH_NEVER;
}

void operator_trust_nodes(void)
{
	trusts_from_us = run.now_us + PATIENCE_US;
}

uint64_t operator_due_us(void)
{
	if (!etcd_has_record() || etcd_record.witnesses > 0)
		return next_us;
	/* A record that was rolled back may have only copies that no longer exist. */
	return audit.doubts_record ? WH_MAX(next_us, trusts_from_us) : WH_NEVER;
}

/* Returns the node's replica if it can take a command now. No crash can come during one. */
static struct wh_replica *call(struct node *node)
{
	if (node == NULL || replica_of(node) == NULL || node->crash != CRASH_NONE ||
	    run.now_us < node->paused_until_us || node->process.is_stopping)
		return NULL;
	node_wake_control(node);
	return replica_of(node);
}

static bool has_begun(enum wh_replica_reply reply, const char *command,
		      const struct wh_replica *replica)
{
	TRACE("operator: %s on %s: %s", command, wh_replica_name(replica),
	      reply == WH_REPLICA_BEGUN ? "begun" : why);
	return reply == WH_REPLICA_BEGUN;
}

/* A restore waits for whole copies, and a joining node has none. Once every node answers, to accept
 * loss must lose nothing. */
void operator_step(void)
{
	bool founds = etcd_record.cluster == 0, accepts_loss = run.now_us >= trusts_from_us;
	struct wh_replica *replica = call(founds ? nodes : any_node());

	next_us = run.now_us + (founds ? 20 * MS : faults_draw_us());
	if (replica == NULL)
		return;
	if (founds)
		has_begun(wh_replica_found(replica, plan.min_copies, why), "cluster_init", replica);
	else if ((!etcd_has_record() || accepts_loss) &&
		 has_begun(wh_replica_restore(replica, 0, accepts_loss, why), "cluster_restore",
			   replica)) {
		reach(PATH_RESTORE);
		next_us += accepts_loss ? PATIENCE_US : 0;
	}
}

void operator_switch_over(struct node *successor)
{
	struct wh_replica *replica = call(any_node());

	if (replica != NULL)
		has_begun(wh_replica_switch_over(replica, successor->name, why), "switchover",
			  replica);
}

void operator_reconfigure(void)
{
	struct wh_replica *replica = call(serving_node());

	if (replica == NULL)
		return;
	if (chance(30))
		has_begun(wh_replica_forget(replica, any_node()->name, why), "forget_cluster_node",
			  replica);
	else if (has_begun(wh_replica_set_min_copies(replica, 1 + draw(NODES), why),
			   "set_min_copies", replica))
		reach(PATH_MIN_COPIES);
}
