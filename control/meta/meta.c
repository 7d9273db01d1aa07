#include "control/meta/meta.h"

void wh_meta_init(struct wh_meta *meta, struct wh_admission *admission,
		  const struct wh_meta_consumer_hooks *consumer_hooks)
{
	struct wh_control_base *base = admission->base;
	struct wh_namemap empty = { .secret = base->settings.secret };

	*meta = (struct wh_meta){ base, base->heap, base->ipc, admission, consumer_hooks };
	meta->vhosts_by_name = meta->users_by_name = meta->bindings_by_identity = empty;
	meta->positions_by_name = empty;
	wh_registry_init(&meta->vhosts);
	wh_registry_init(&meta->users);
	wh_registry_init(&meta->permissions);
	wh_registry_init(&meta->topic_permissions);
	wh_registry_init(&meta->policies);
	wh_registry_init(&meta->queues);
	wh_registry_init(&meta->exchanges);
	wh_registry_init(&meta->bindings);
	wh_registry_init(&meta->positions);
	wh_list_init(&meta->shovels);
	wh_list_init(&meta->orphaned_counts);
}

void wh_meta_unroute(struct wh_meta *meta, wh_id id)
{
	WH_FOR_EACH_BIT(core, wh_control_all_cores(meta->base))
		WH_SEND(meta->ipc, core, WH_MSG_UNROUTE, (struct wh_msg_route){ id });
}
