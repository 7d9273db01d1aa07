#include "dataplane/core/core.h"

#include "dataplane/base/assert.h"
#include "dataplane/mail/blob.h"

void wh_core_init(struct wh_core *core, struct wh_post *post,
		  const struct wh_core_settings *settings, uint64_t now_us)
{
	core->post = post;
	wh_usage_init(core, settings->memory_report_bytes);
	wh_wheel_init(&core->wheel, now_us);
	wh_routes_init(&core->routes, post->heap, settings->secret);
	wh_shard_init(&core->shard, post, &core->wheel, &core->routes, &core->credit);
	wh_sessions_init(&core->sessions, post, &core->wheel, &core->routes, &core->credit,
			 settings->limits);
	wh_links_init(&core->links, post, &core->sessions.handler);
	core->sessions.now_us = core->shard.now_us = now_us;
}

static bool handle_for_shard(struct wh_shard *shard, enum wh_mail_type type, const void *body)
{
	switch (type) {
	case WH_MAIL_PUBLISH:
		wh_shard_publish(shard, body);
		return true;
	case WH_MAIL_PUBLISH_ONE:
		wh_shard_publish_one(shard, body);
		return true;
	case WH_MAIL_MARK:
		wh_journal_mark(&shard->journal, body);
		return true;
	case WH_MAIL_CREDIT:
		wh_shard_credit(shard, body);
		return true;
	case WH_MAIL_CONSUME:
		wh_shard_consume(shard, body);
		return true;
	case WH_MAIL_GET:
		wh_shard_get(shard, body);
		return true;
	case WH_MAIL_CANCEL:
		wh_shard_cancel(shard, body);
		return true;
	case WH_MAIL_SETTLE:
		wh_shard_settle(shard, body);
		return true;
	case WH_MAIL_RELEASE:
		wh_shard_release(shard, body);
		return true;
	case WH_MAIL_PREFETCH:
		wh_shard_prefetch(shard, body);
		return true;
	case WH_MAIL_LIMIT:
		wh_shard_limit(shard, body);
		return true;
	case WH_MAIL_RULES:
		wh_shard_rules(shard, body);
		return true;
	case WH_MAIL_INSPECT:
		wh_shard_inspect(shard, body);
		return true;
	case WH_MAIL_QUERY:
		wh_shard_query(shard, body);
		return true;
	case WH_MAIL_LEND:
		wh_shard_lend(shard, body);
		return true;
	default:
		return false;
	}
}

static bool handle_for_log(struct wh_shard *shard, enum wh_mail_type type, const void *body,
			   unsigned sender)
{
	switch (type) {
	case WH_MAIL_SYNCED:
		wh_journal_on_synced(&shard->journal);
		return true;
	case WH_MAIL_FLUSH:
		wh_journal_send(&shard->journal, sender, WH_MAIL_FLUSHED, wh_text(""), false);
		return true;
	case WH_MAIL_FLUSHED:
		wh_journal_on_flushed(&shard->journal);
		return true;
	case WH_MAIL_LOADED:
		wh_shard_loaded(shard, body);
		return true;
	case WH_MAIL_PAGING:
		wh_shard_paging(shard, body);
		return true;
	case WH_MAIL_ATTEMPTS:
		wh_shard_attempts(shard, body);
		return true;
	case WH_MAIL_RESTORE:
		wh_shard_restore(shard, body);
		return true;
	default:
		return false;
	}
}

static bool handle_for_sessions(struct wh_sessions *sessions, enum wh_mail_type type,
				const void *body, unsigned sender)
{
	switch (type) {
	case WH_MAIL_THROTTLE:
		wh_sessions_throttle(sessions, body, sender);
		return true;
	case WH_MAIL_CONSUMING:
		wh_sessions_consuming(sessions, body);
		return true;
	case WH_MAIL_DELIVER:
		wh_sessions_deliver(sessions, body);
		return true;
	case WH_MAIL_GOT:
		wh_sessions_got(sessions, body);
		return true;
	case WH_MAIL_CANCELLED:
		wh_sessions_cancelled(sessions, body);
		return true;
	case WH_MAIL_WRITE:
		wh_sessions_write(sessions, body);
		return true;
	case WH_MAIL_RESERVED:
		wh_sessions_reserved(sessions, body);
		return true;
	case WH_MAIL_TENANT:
		wh_sessions_tenant(sessions, body);
		return true;
	case WH_MAIL_QUOTA:
		wh_sessions_quota(sessions, body);
		return true;
	case WH_MAIL_RESUME:
		wh_sessions_resume(sessions, body);
		return true;
	case WH_MAIL_RIGHTS:
		wh_sessions_rights(sessions, body);
		return true;
	case WH_MAIL_PHASE:
		wh_sessions_phase(sessions, body);
		return true;
	case WH_MAIL_CHANNEL:
		wh_sessions_channel(sessions, body);
		return true;
	default:
		return false;
	}
}

static void set_memory_level(struct wh_core *core, const struct wh_mail_memory_level *mail)
{
	wh_shard_memory_level(&core->shard, mail, core->sessions.limits.memory_bytes);
	wh_sessions_memory_level(&core->sessions, mail);
}

static void on_mark_passed(struct wh_core *core, const struct wh_mail_mark *mail, unsigned sender)
{
	if ((mail->channel & WH_FORWARDER) != 0)
		wh_shard_mark_passed(&core->shard, mail);
	else
		wh_sessions_mark_passed(&core->sessions, mail, sender);
}

static void on_refused(struct wh_core *core, const struct wh_mail_refused *mail)
{
	if ((mail->from.channel & WH_FORWARDER) != 0)
		wh_shard_refused(&core->shard, mail);
	else
		wh_sessions_refused(&core->sessions, &mail->from);
}

static void handle(struct wh_core *core, unsigned sender, const struct wh_mail *mail)
{
	const void *body = wh_mail_body(mail);

	if (handle_for_shard(&core->shard, mail->type, body) ||
	    handle_for_sessions(&core->sessions, mail->type, body, sender) ||
	    handle_for_log(&core->shard, mail->type, body, sender))
		return;
	switch (mail->type) {
	case WH_MAIL_MARK_PASSED:
		on_mark_passed(core, body, sender);
		break;
	case WH_MAIL_REFUSED:
		on_refused(core, body);
		break;
	case WH_MAIL_DESCRIBE:
		wh_core_describe(core, body);
		break;
	case WH_MAIL_LINK:
		wh_links_receive(&core->links, body);
		break;
	case WH_MAIL_ADD_HOST:
		wh_routes_add_host(&core->routes, body);
		break;
	case WH_MAIL_ADD_QUEUE:
		wh_routes_add_queue(&core->routes, body);
		break;
	case WH_MAIL_ADD_EXCHANGE:
		wh_routes_add_exchange(&core->routes, body);
		break;
	case WH_MAIL_BIND:
		wh_routes_bind(&core->routes, body);
		break;
	case WH_MAIL_UNROUTE:
		wh_routes_remove(&core->routes, body);
		break;
	case WH_MAIL_MEMORY_LEVEL:
		set_memory_level(core, body);
		break;
	case WH_MAIL_LEASE:
		wh_usage_on_lease(core, body);
		break;
	case WH_MAIL_DROP_BLOB:
		wh_blob_drop(core->post, ((const struct wh_mail_drop_blob *)body)->blob);
		break;
	default:
		WH_PANIC("mail that is not for a data core");
	}
}

static enum wh_account_kind kind_of(enum wh_mail_type type)
{
	uint64_t for_records = wh_bit(WH_MAIL_ADD_HOST) | wh_bit(WH_MAIL_ADD_QUEUE) |
			       wh_bit(WH_MAIL_ADD_EXCHANGE) | wh_bit(WH_MAIL_BIND) |
			       wh_bit(WH_MAIL_UNROUTE) | wh_bit(WH_MAIL_TENANT) |
			       wh_bit(WH_MAIL_QUERY) | wh_bit(WH_MAIL_RULES) |
			       wh_bit(WH_MAIL_CONSUME) | wh_bit(WH_MAIL_CONSUMING) |
			       wh_bit(WH_MAIL_LIMIT) | wh_bit(WH_MAIL_CHANNEL);

	_Static_assert(WH_MAIL_ADMIN_FIRST <= 64, "each type has a bit");
	return (for_records >> type & 1) != 0 ? WH_FOR_RECORDS : WH_FOR_MESSAGES;
}

static void handle_mail(void *context, unsigned sender, const struct wh_mail *mail)
{
	struct wh_core *core = context;

	wh_charge_tenant(core->post->heap, mail->tenant, kind_of(mail->type));
	handle(core, sender, mail);
	wh_charge_tenant(core->post->heap, 0, WH_FOR_MESSAGES);
}

bool wh_core_tick(struct wh_core *core, uint64_t now_us)
{
	core->sessions.now_us = core->shard.now_us = now_us;
	return wh_wheel_run(&core->wheel, now_us) > 0;
}

bool wh_core_poll(struct wh_core *core)
{
	wh_sessions_start_round(&core->sessions);

	bool worked = wh_sessions_busy(&core->sessions) || !wh_list_empty(&core->shard.stirred);

	/* Publishes that were just parsed reach this core's own shard in the same poll. */
	if (worked) {
		wh_sessions_finish_turn(&core->sessions);
		wh_post_flush(core->post);
	}
	worked |= wh_post_drain(core->post, handle_mail, core) > 0;
	worked |= wh_shard_finish_turn(&core->shard);
	wh_sessions_finish_turn(&core->sessions);
	wh_links_transmit(&core->links);
	wh_usage_finish_turn(core);
	worked |= core->post->unflushed != 0 || wh_sessions_busy(&core->sessions);
	wh_post_flush(core->post);
	return worked;
}
