/* The commands that change virtual hosts, users, permissions and policies, and bring all that
 * depends on those into line. */
#include "control/command/job.h"
#include "control/conn/consumer.h"
#include "control/conn/rights.h"
#include "control/meta/deletion.h"
#include "control/meta/policy.h"
#include "control/store/store.h"

/* So many matches of a policy's pattern count as one step of a walk. */
#define MATCHES_PER_STEP 4

static void on_in_force(struct wh_control *control, struct wh_completion *completion)
{
	(void)completion;
	control->job->queries--;
}

static bool sync_cores(struct wh_control *control)
{
	control->job->queries++;
	wh_completion_sync(control, &control->job->completion, wh_control_all_cores(control),
			   on_in_force);
	return true;
}

static bool await_disk(struct wh_control *control)
{
	if (control->store == NULL || wh_store_is_synced(control->store, control->kept_serial))
		return true;
	if (!wh_job_disk_fails(control))
		return false;
	wh_job_fail(control, WH_UNAVAILABLE,
		    "the change is in force, but may not survive a crash: the disk is failing or "
		    "does not answer");
	return true;
}

/* Every change ends so, and with the empty stage that ends a list. */
#define LAST_STAGES                                         \
	{ .finish = sync_cores }, { .finish = await_disk }, \
	{                                                   \
		0                                           \
	}

static bool concerns(const struct wh_admin_job *job, const struct wh_user *user,
		     const struct wh_vhost *vhost)
{
	return (job->user == NULL || job->user == user) &&
	       (job->vhost == NULL || job->vhost == vhost);
}

static void review_connection(struct wh_control *control, struct wh_list *link)
{
	struct wh_connection *connection = WH_VISITED(wh_connection, link);

	if (concerns(control->job, connection->user, connection->vhost))
		wh_rights_review_connection(control, connection);
}

static void review_consumer(struct wh_control *control, struct wh_list *link)
{
	const struct wh_subscription *consumer = WH_VISITED(wh_subscription, link);
	const struct wh_connection *connection = consumer->channel->connection;

	if (concerns(control->job, connection->user, connection->vhost))
		wh_rights_review_consumer(control, consumer);
}

static const struct wh_stage reviewing[] = {
	{ WH_WALK(connections, review_connection) },
	{ WH_WALK(consumers, review_consumer) },
	LAST_STAGES,
};

/* For a user or a virtual host that is being deleted. */
static void evict(struct wh_control *control, struct wh_list *link)
{
	struct wh_connection *connection = WH_VISITED(wh_connection, link);
	const struct wh_admin_job *job = control->job;

	if (!concerns(job, connection->user, connection->vhost))
		return;

	struct wh_error error =
		wh_error_of(WH_CONNECTION_FORCED, WH_NO_METHOD, "%s '%.*s' is deleted",
			    job->user != NULL ? "user" : "vhost",
			    WH_BYTES_ARGS(wh_field(job->parameters, "name")));

	wh_connection_fail(control, connection, &error);
	if (job->user != NULL)
		connection->user = NULL;
	else
		connection->vhost = NULL;
}

static void delete_permission(struct wh_control *control, struct wh_list *link)
{
	struct wh_permission *permission = WH_VISITED(wh_permission, link);

	if (concerns(control->job, permission->user, permission->vhost))
		wh_permission_delete(control, permission);
}

static void delete_topic_permission(struct wh_control *control, struct wh_list *link)
{
	struct wh_topic_permission *permission = WH_VISITED(wh_topic_permission, link);

	if (concerns(control->job, permission->user, permission->vhost))
		wh_topic_permission_delete(control, permission);
}

static const struct wh_stage clearing_topic_permissions[] = {
	{ WH_WALK(topic_permissions, delete_topic_permission) },
	{ WH_WALK(connections, review_connection) },
	LAST_STAGES,
};

static bool destroy_user(struct wh_control *control)
{
	wh_user_destroy(control, control->job->user);
	return true;
}

static const struct wh_stage deleting_user[] = {
	{ WH_WALK(connections, evict) },
	{ WH_WALK(permissions, delete_permission) },
	{ WH_WALK(topic_permissions, delete_topic_permission), destroy_user },
	LAST_STAGES,
};

static void delete_queue(struct wh_control *control, struct wh_list *link)
{
	struct wh_queue *queue = WH_VISITED(wh_queue, link);

	if (queue->terminus.vhost == control->job->vhost)
		wh_queue_doom(control, queue);
}

/* A durable queue goes only once that is synced. If it cannot be, the virtual host stays. */
static bool await_queues(struct wh_control *control)
{
	struct wh_vhost *vhost = control->job->vhost;

	if (vhost->queues_by_name.by_hash.count == 0)
		return true;
	if (!wh_job_disk_fails(control))
		return false;
	wh_vhost_show(control, vhost);
	wh_job_fail(control, WH_UNAVAILABLE,
		    "the disk is failing: the virtual host loses its connections and queues, but "
		    "stays. Delete it again once the disk works");
	return true;
}

static void on_exchange_deleted(struct wh_control *control, struct wh_completion *completion)
{
	control->job->queries--;
	wh_heap_free(control->heap, completion);
}

static void delete_exchange(struct wh_control *control, struct wh_list *link)
{
	struct wh_exchange *exchange = WH_VISITED(wh_exchange, link);

	if (exchange->terminus.vhost != control->job->vhost)
		return;
	control->job->queries++;
	wh_delete_exchange(control, exchange,
			   wh_heap_alloc(control->heap, sizeof(struct wh_completion)),
			   on_exchange_deleted);
}

/* These go ahead of the queues, so that a virtual host that stays has none without its holder. */
static void delete_delaying_exchange(struct wh_control *control, struct wh_list *link)
{
	if (WH_VISITED(wh_exchange, link)->delays)
		delete_exchange(control, link);
}

static void delete_policy(struct wh_control *control, struct wh_list *link)
{
	struct wh_policy *policy = WH_VISITED(wh_policy, link);

	if (policy->vhost != control->job->vhost)
		return;
	wh_policy_withdraw(control, policy);
	wh_policy_destroy(control, policy);
}

static bool destroy_vhost(struct wh_control *control)
{
	wh_vhost_destroy(control, control->job->vhost);
	return true;
}

static const struct wh_stage deleting_vhost[] = {
	{ WH_WALK(connections, evict) },
	{ WH_WALK(exchanges, delete_delaying_exchange) },
	{ WH_WALK(queues, delete_queue), await_queues },
	{ WH_WALK(exchanges, delete_exchange) },
	/* The rights go before what restricts them, in case a crash comes in between. */
	{ WH_WALK(permissions, delete_permission) },
	{ WH_WALK(topic_permissions, delete_topic_permission) },
	{ WH_WALK(policies, delete_policy), destroy_vhost },
	LAST_STAGES,
};

static void reconsider(struct wh_control *control, struct wh_terminus *terminus)
{
	struct wh_admin_job *job = control->job;

	if (terminus->vhost == job->vhost)
		job->steps += wh_policy_reconsider(control, terminus, job->added, job->withdrawn) /
			      MATCHES_PER_STEP;
}

static void reconsider_queue(struct wh_control *control, struct wh_list *link)
{
	reconsider(control, &WH_VISITED(wh_queue, link)->terminus);
}

static void reconsider_exchange(struct wh_control *control, struct wh_list *link)
{
	reconsider(control, &WH_VISITED(wh_exchange, link)->terminus);
}

static bool destroy_withdrawn(struct wh_control *control)
{
	if (control->job->withdrawn != NULL)
		wh_policy_destroy(control, control->job->withdrawn);
	return true;
}

static const struct wh_stage deleting_policy[] = {
	{ WH_WALK(queues, reconsider_queue) },
	{ WH_WALK(exchanges, reconsider_exchange), destroy_withdrawn },
	LAST_STAGES,
};

static enum wh_policy_class class_of(const struct wh_admin_job *job)
{
	enum wh_command command = job->command.command;

	return command == WH_COMMAND_PUT_POLICY || command == WH_COMMAND_DELETE_POLICY
		       ? WH_REGULAR_POLICY
		       : WH_OPERATOR_POLICY;
}

static void try_pattern(struct wh_control *control, const struct wh_terminus *terminus)
{
	struct wh_admin_job *job = control->job;
	size_t cost = 0;

	if (terminus->vhost != job->vhost || job->done.outcome > WH_CREATED ||
	    (job->trial_targets & wh_policy_target_of(terminus)) == 0)
		return;
	if (!wh_policy_pattern_decides(job->trial, terminus->named.name, &cost))
		wh_job_fail(
			control, WH_REFUSED,
			"the pattern takes too many steps to match the name '%.*s'; simplify it",
			WH_BYTES_ARGS(terminus->named.name));
	job->steps += cost / MATCHES_PER_STEP;
}

static void try_queue(struct wh_control *control, struct wh_list *link)
{
	try_pattern(control, &WH_VISITED(wh_queue, link)->terminus);
}

static void try_exchange(struct wh_control *control, struct wh_list *link)
{
	try_pattern(control, &WH_VISITED(wh_exchange, link)->terminus);
}

static bool add_policy(struct wh_control *control)
{
	struct wh_admin_job *job = control->job;

	if (job->withdrawn != NULL)
		wh_policy_withdraw(control, job->withdrawn);
	job->added = wh_policy_add(control, job->vhost, class_of(job), job->parameters, 0);
	return true;
}

static const struct wh_stage putting_policy[] = {
	{ WH_WALK(queues, try_queue) },
	{ WH_WALK(exchanges, try_exchange) },
	{ .finish = add_policy },
	{ WH_WALK(queues, reconsider_queue) },
	{ WH_WALK(exchanges, reconsider_exchange), destroy_withdrawn },
	LAST_STAGES,
};

static const struct wh_stage putting[] = { LAST_STAGES };

static const struct wh_stage *missing(struct wh_control *control, const char *kind,
				      struct wh_bytes name)
{
	return wh_job_fail(control, WH_MISSING, "there is no %s '%.*s'", kind, WH_BYTES_ARGS(name));
}

/* Whether a "put" may go ahead. Either way it sets the outcome. */
static bool may_put(struct wh_control *control, const char *kind, bool exists, size_t count,
		    size_t most)
{
	struct wh_bytes parameters = control->job->parameters, name = wh_field(parameters, "name");

	control->job->done.outcome = exists ? WH_DONE : WH_CREATED;
	if (exists && wh_flag(parameters, "if_absent"))
		wh_job_fail(control, WH_REFUSED, "%s '%.*s' already exists", kind,
			    WH_BYTES_ARGS(name));
	else if (!exists && wh_flag(parameters, "if_present"))
		missing(control, kind, name);
	else if (!exists && count >= most)
		wh_job_fail(control, WH_REFUSED, "no %s can be added beyond the limit of %zu", kind,
			    most);
	/* A policy can grow much, and is not an administrator's alone to put. */
	else if ((!exists || control->job->command.command == WH_COMMAND_PUT_POLICY) &&
		 !wh_control_has_room(control))
		wh_job_fail(control, WH_REFUSED, "no memory is left for this %s", kind);
	else if ((!exists || control->job->command.command == WH_COMMAND_PUT_POLICY) &&
		 control->store != NULL && !wh_store_takes_definitions(control->store))
		wh_job_fail(control, WH_REFUSED, "the disk has no room for this %s", kind);
	return control->job->done.outcome <= WH_CREATED;
}

static const struct wh_stage *change_vhost(struct wh_control *control, struct wh_bytes name,
					   bool puts)
{
	struct wh_admin_job *job = control->job;

	job->vhost = wh_vhost_find(control, name);
	if (puts) {
		if (!may_put(control, "virtual host", job->vhost != NULL, control->vhosts.count,
			     WH_VHOSTS_MAX))
			return NULL;
		wh_vhost_put(control, job->parameters, 0);
		return putting;
	}
	if (job->vhost == NULL)
		return missing(control, "virtual host", name);
	if (wh_flag(job->vhost->kept.table, "protected_from_deletion"))
		return wh_job_fail(control, WH_FORBIDDEN,
				   "Refusing to delete virtual host '%.*s' because it is protected "
				   "from deletion",
				   WH_BYTES_ARGS(name));
	if (wh_job_disk_fails(control))
		return wh_job_fail(control, WH_UNAVAILABLE,
				   "no virtual host can be deleted while the disk is failing");
	wh_vhost_hide(control, job->vhost);
	return deleting_vhost;
}

static const struct wh_stage *change_user(struct wh_control *control, struct wh_bytes name,
					  bool puts)
{
	struct wh_admin_job *job = control->job;

	job->user = wh_user_find(control, name);
	if (puts) {
		if (!may_put(control, "user", job->user != NULL, control->users.count,
			     WH_USERS_MAX))
			return NULL;
		job->user = wh_user_put(control, job->parameters, 0);
		return reviewing;
	}
	if (job->user == NULL)
		return missing(control, "user", name);
	wh_user_hide(control, job->user);
	return deleting_user;
}

static const struct wh_stage *change_permission(struct wh_control *control, bool puts)
{
	struct wh_admin_job *job = control->job;
	struct wh_bytes name = wh_field(job->parameters, "user");

	job->user = wh_user_find(control, name);
	if (job->user == NULL)
		return missing(control, "user", name);

	struct wh_permission *permission = wh_permission_find(job->user, job->vhost);

	if (!puts && permission == NULL)
		return missing(control, "permission here for user", name);
	if (!puts)
		wh_permission_delete(control, permission);
	else if (may_put(control, "permission", permission != NULL, control->permissions.count,
			 WH_PERMISSIONS_MAX))
		wh_permission_put(control, job->user, job->vhost, job->parameters, 0);
	else
		return NULL;
	return reviewing;
}

/* As in RabbitMQ, a put counts as a creation only for the user's first in that virtual host, and a
 * deletion misses only if the user has none there. */
static const struct wh_stage *change_topic_permission(struct wh_control *control, bool puts)
{
	struct wh_admin_job *job = control->job;
	struct wh_bytes name = wh_field(job->parameters, "user");
	struct wh_value exchange = wh_table_find(job->parameters, "exchange");

	job->user = wh_user_find(control, name);
	if (job->user == NULL)
		return missing(control, "user", name);

	struct wh_topic_permission *permission =
		wh_topic_permission_find(job->user, job->vhost, exchange.bytes);
	bool has_any = wh_has_topic_permissions(job->user, job->vhost);

	if (puts) {
		if (!may_put(control, "topic permission", permission != NULL,
			     control->topic_permissions.count, WH_TOPIC_PERMISSIONS_MAX))
			return NULL;
		job->done.outcome = has_any ? WH_DONE : WH_CREATED;
		wh_topic_permission_put(control, job->user, job->vhost, job->parameters, 0);
		return reviewing;
	}
	if (!has_any)
		return missing(control, "topic permission here for user", name);
	if (exchange.kind == WH_VALUE_INVALID)
		return clearing_topic_permissions;
	if (permission != NULL)
		wh_topic_permission_delete(control, permission);
	return reviewing;
}

static const struct wh_stage *change_policy(struct wh_control *control, struct wh_bytes name,
					    bool puts)
{
	struct wh_admin_job *job = control->job;
	char complaint[WH_PATTERN_COMPLAINT_BYTES];

	job->withdrawn = wh_policy_find(job->vhost, class_of(job), name);
	if (!puts && job->withdrawn == NULL)
		return missing(control, "policy", name);
	if (!puts) {
		wh_policy_withdraw(control, job->withdrawn);
		return deleting_policy;
	}
	if (!may_put(control, "policy", job->withdrawn != NULL, job->vhost->policy_count,
		     WH_POLICIES_MAX))
		return NULL;
	job->trial_targets = wh_policy_targets_of(job->parameters, class_of(job));
	job->trial =
		wh_pattern_compile(control->heap, wh_field(job->parameters, "pattern"), complaint);
	return job->trial != NULL
		       ? putting_policy
		       : wh_job_fail(control, WH_REFUSED, "the pattern is refused: %s", complaint);
}

const struct wh_stage *wh_change_begin(struct wh_control *control)
{
	enum wh_command command = control->job->command.command;
	struct wh_bytes name = wh_field(control->job->parameters, "name");

	switch (command) {
	case WH_COMMAND_PUT_VHOST:
	case WH_COMMAND_DELETE_VHOST:
		return change_vhost(control, name, command == WH_COMMAND_PUT_VHOST);
	case WH_COMMAND_PUT_USER:
	case WH_COMMAND_DELETE_USER:
		return change_user(control, name, command == WH_COMMAND_PUT_USER);
	case WH_COMMAND_PUT_PERMISSION:
	case WH_COMMAND_DELETE_PERMISSION:
		return change_permission(control, command == WH_COMMAND_PUT_PERMISSION);
	case WH_COMMAND_PUT_TOPIC_PERMISSION:
	case WH_COMMAND_DELETE_TOPIC_PERMISSIONS:
		return change_topic_permission(control, command == WH_COMMAND_PUT_TOPIC_PERMISSION);
	case WH_COMMAND_PUT_DIGEST:
		wh_kept_update(control, &control->loaded_definitions, WH_KEPT_DIGEST,
			       control->job->parameters, 0);
		return putting;
	default:
		return change_policy(control, name,
				     command == WH_COMMAND_PUT_POLICY ||
					     command == WH_COMMAND_PUT_OPERATOR_POLICY);
	}
}
