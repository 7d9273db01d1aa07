#include "dataplane/core/core.h"

static bool describe_exchange(struct wh_core *core, wh_id id, struct wh_figures *figures)
{
	const struct wh_destination *exchange = wh_idmap_get(&core->routes.destinations, id);

	if (exchange != NULL)
		figures->flows = wh_meter_read(exchange->meter, core->shard.now_us);
	return exchange != NULL;
}

static bool describe_object(struct wh_core *core, const struct wh_mail_describe *mail,
			    struct wh_figures *figures)
{
	switch (mail->what) {
	case WH_DESCRIBE_QUEUE:
		return wh_shard_describe_queue(&core->shard, mail->id, figures);
	case WH_DESCRIBE_CONSUMER:
		return wh_shard_describe_consumer(&core->shard, mail->id, figures);
	case WH_DESCRIBE_EXCHANGE:
		return describe_exchange(core, mail->id, figures);
	default:
		return wh_sessions_describe(&core->sessions, mail->id, figures);
	}
}

static void answer(struct wh_core *core, wh_id ticket, bool found, struct wh_bytes figures)
{
	WH_SEND_WITH_TAIL(core->post, core->post->control, WH_MAIL_ANSWER, figures,
			  (struct wh_mail_answer){ ticket, .refused = !found });
}

void wh_core_describe(struct wh_core *core, const struct wh_mail_describe *mail)
{
	struct wh_shard *shard = &core->shard;

	if (mail->what == WH_DESCRIBE_CORE) {
		struct wh_core_figures all = {
			{ wh_meter_read(&shard->meter, shard->now_us), shard->ready,
			  shard->unacknowledged },
			core->sessions.traffic,
			{ shard->losses[false], shard->losses[true] },
		};

		all.traffic.unroutable_dropped +=
			all.losses[false].unroutable + all.losses[true].unroutable;
		answer(core, mail->ticket, true, wh_bytes_of(&all, sizeof(all)));
		return;
	}

	struct wh_figures figures = { 0 };
	bool found = describe_object(core, mail, &figures);

	answer(core, mail->ticket, found, wh_bytes_of(&figures, sizeof(figures)));
}
