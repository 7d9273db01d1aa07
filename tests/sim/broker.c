/* Starts and polls the broker's roles, and inspects their state. */
#include "tests/sim/broker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/meta/deletion.h"
#include "control/meta/user.h"
#include "control/store/private.h"
#include "dataplane/lcore/lcore.h"
#include "dataplane/queue/classic/dead_letter.h"
#include "tests/sim/bounds.h"
#include "tests/sim/coverage.h"
#include "tests/sim/disk.h"
#include "tests/sim/link.h"
#include "tests/sim/operator.h"

#define HEAP_BYTES (512 * WH_MIB)
#define BODY_BYTES_MAX WH_MIB
#define WIDE_MARGIN_BYTES (128 * WH_MIB)
#define CONNS_PER_CORE_MAX 1024
#define IPC_PASSES_MAX 4
#define IDLE_FILES_MAX 3                    /* besides the preallocated segments */
#define FILE_RECORDS_BYTES_MAX (3 * WH_KIB) /* with the places where reads failed */
#define FLUSH_RETRY_US WH_MILLISECOND_US

/* From a failed request to its retry: a second, plus the time that two roles may be held up. */
#define RETRY_US (2 * WH_SECOND_US)
#define SERVICE_DELAY_BITS 12

uint64_t broker_no_room_us;

static struct role {
	struct wh_heap heap;
	struct wh_ipc ipc;
	struct wh_lcore *core;
	struct wh_net *net;
	size_t baseline_bytes;
	uint64_t wakes_us;
	uint64_t delayed_senders, delayed_until_us;
} roles[DATA_CORES_MAX + 2];

static struct wh_control control;
static struct wh_heap store_heap;
static uint64_t service_due_us = WH_NEVER;

/* Splits the input at any byte. TCP segments of whole writes would seldom do that. */
static void receive_in_pieces(void *owner, struct wh_bytes bytes)
{
	const struct wh_transport_handler *handler = &roles[0].core->conns.handler;

	while (chance(run.plan.splitting) && bytes.size > 1) {
		size_t size = 1 + draw_magnitude(10) % (bytes.size - 1);

		handler->received(owner, wh_bytes_of(bytes.data, size));
		bytes = wh_bytes_from(bytes, size);
	}
	handler->received(owner, bytes);
}

static void start_core(struct role *role)
{
	struct wh_lcore_settings settings = {
		.limits = { CONNS_PER_CORE_MAX, BODY_BYTES_MAX, run.plan.memory_bytes },
		.memory_report_bytes = run.plan.memory_bytes / 256 / run.plan.data_cores,
		.secret = draw(UINT64_MAX),
	};

	role->core = allocate(sizeof(*role->core));
	wh_lcore_init(role->core, &role->ipc, &settings, run.now_us);
	role->core->shard.epoch_us = run.epoch_us;

	struct wh_transport_handler handler = role->core->conns.handler;

	handler.received = receive_in_pieces;
	role->net = link_attach(role->ipc.self, &role->heap, &role->core->wheel, handler);
}

static void wake_service(void *context)
{
	(void)context;
	if (service_due_us == WH_NEVER)
		service_due_us = run.now_us + draw_magnitude(SERVICE_DELAY_BITS);
}

static void start_control(struct role *role)
{
	struct wh_control_settings settings = {
		.memory_bytes = run.plan.memory_bytes,
		.slack_bytes = run.plan.exhaustible ? BODY_BYTES_MAX : WIDE_MARGIN_BYTES,
		.access.allow_remote_guest = true,
		.secret = draw(UINT64_MAX),
	};

	settings.seed = draw(UINT64_MAX);
	/* The budget is for what comes on top of the idle broker. */
	for (unsigned core = 0; core < run.plan.data_cores; core++)
		settings.memory_bytes += roles[core].baseline_bytes;
	wh_control_init(&control, &role->ipc, &settings);
	control.base.service.wake = wake_service;
}

unsigned broker_roles(void)
{
	return run.plan.data_cores + 2;
}

struct wh_ipc *broker_mgmt_ipc(void)
{
	return &roles[broker_roles() - 1].ipc;
}

void broker_start(void)
{
	unsigned cores = run.plan.data_cores;
	struct wh_ring *rings = reserve(wh_ipc_ring_count(cores) * sizeof(*rings));

	for (unsigned at = 0; at < broker_roles(); at++) {
		struct role *role = &roles[at];

		wh_heap_init(&role->heap, reserve(HEAP_BYTES), HEAP_BYTES);
		wh_ipc_init(&role->ipc, &role->heap, rings, cores, at);
		if (at < cores)
			start_core(role);
		else if (at == role->ipc.control)
			start_control(role);
		role->baseline_bytes = at < cores ? role->heap.used_bytes : 0;
	}
}

static bool mentions(struct wh_bytes text, const char *words)
{
	return memmem(text.data, text.size, words, strlen(words)) != NULL;
}

void broker_check_report(struct wh_bytes text)
{
	EXPECT(!mentions(text, "damaged") ||
		       (disk.faults.errors > 0 && mentions(text, "cannot be read")),
	       "the broker says: %.*s", WH_BYTES_ARGS(text));
}

void broker_check_refusal(struct wh_bytes text)
{
	uint64_t full_us = disk_full_until_us();

	if (!run.plan.ends_at_refusal || !mentions(text, "the disk has no room for more durable"))
		return;
	EXPECT(full_us != 0 && run.now_us < full_us + RETRY_US,
	       "the disk has room, but the broker says: %.*s", WH_BYTES_ARGS(text));
	TRACE("the run ends early, since a full disk has refused a definition");
	_exit(EXIT_SUCCESS);
}

bool broker_open_store(void)
{
	struct wh_store_settings settings = {
		.disk = disk_start(),
		.heap = &store_heap,
		.random = draw(UINT64_MAX),
		.free_bytes_min = run.plan.free_bytes_min,
		.segment_bytes = run.plan.segment_bytes,
		.subqueue_bytes_max = run.plan.subqueue_bytes_max,
	};
	char error[WH_STORE_ERROR_BYTES];

	wh_heap_init(&store_heap, reserve(HEAP_BYTES), HEAP_BYTES);
	if (wh_control_open_store(&control, &settings, run.now_us, error))
		return true;
	EXPECT(disk.faults.errors > 0, "the start was refused: %s", error);
	broker_check_report(wh_text(error));
	TRACE("the start is refused: %s", error);
	cover(EVENT_REFUSED_START);
	return false;
}

struct wh_store *broker_store(void)
{
	roles[control.base.ipc->self].wakes_us = 0;
	return control.store;
}

uint64_t broker_due_us(unsigned role)
{
	const struct role *it = &roles[role];
	uint64_t due_us = it->wakes_us;

	if (it->delayed_senders != 0)
		due_us = WH_MIN(due_us, it->delayed_until_us);

	uint64_t outside_us = it->core != NULL       ? link_due_us(role)
			      : role == it->ipc.mgmt ? operator_due_us()
						     : memory_disk_due_us(&disk);

	return WH_MIN(due_us, outside_us);
}

/* The service thread does one item at a time, each after a delay. */
static void poll_service(void)
{
	if (run.now_us < service_due_us)
		return;
	service_due_us = WH_NEVER;
	if (wh_service_run(&control.base.service))
		wake_service(NULL);
}

/* Gives guest patterns that allow everything, but have to be matched. */
static void restrict_guest(void)
{
	if (!run.plan.matches_patterns || control.meta.permissions.count == 0)
		return;

	struct wh_permission *permission =
		WH_LIST_FIRST(&control.meta.permissions.items, struct wh_permission, registry_link);
	uint8_t buffer[WH_SHORTSTR_MAX];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));

	if (!permission->covers_all[WH_READ])
		return;
	wh_write_string(wh_entry(&table, "user"), permission->user->named.name);
	wh_write_string(wh_entry(&table, "vhost"), permission->vhost->named.name);
	for (unsigned access = 0; access < WH_ACCESS_KINDS; access++)
		wh_write_string(wh_entry(&table, wh_access_names[access]), wh_text("^"));
	wh_permission_put(&control.meta, permission->user, permission->vhost, wh_written(&table),
			  0);
}

static uint64_t memory_full_us; /* when a shard last found it so */

/* These two return the time at which the role wakes up without being notified. */
static uint64_t poll_core(struct role *role)
{
	bool worked = wh_lcore_tick(role->core, run.now_us);

	worked |= link_receive(role->ipc.self);
	for (uint64_t passes = 1 + draw(IPC_PASSES_MAX); passes > 0 && wh_lcore_poll(role->core);
	     passes--)
		worked = true;
	if (role->core->shard.memory_level >= WH_MEMORY_FULL)
		memory_full_us = run.now_us;
	WH_IDMAP_FOR_EACH(slot, &role->core->shard.queues) {
		const struct wh_classic_queue *queue = slot->value;

		if (queue->base.args->is_stream)
			continue;
		if (queue->deferred != NULL)
			cover(EVENT_DEFERRED);
		if (queue->due_index != NULL)
			cover(EVENT_DUE_ON_DISK);
	}
	if (wh_dead_letter_is_blocked(&role->core->shard))
		broker_no_room_us = run.now_us;
	worked |= wh_net_transmit(role->net, run.now_us) > 0;
	return worked ? 0 : wh_wheel_next_us(&role->core->wheel);
}

static uint64_t poll_control(const struct role *role)
{
	poll_service();
	restrict_guest();
	bounds_limit_vhost(&control);
	if (wh_control_poll(&control, run.now_us))
		return 0;
	return role->ipc.unflushed != 0
		       ? run.now_us + FLUSH_RETRY_US
		       : WH_MIN(wh_wheel_next_us(&control.base.wheel), service_due_us);
}

static size_t heap_bytes(void)
{
	size_t bytes = store_heap.used_bytes;

	for (unsigned at = 0; at < broker_roles(); at++)
		bytes += roles[at].heap.used_bytes;
	return bytes;
}

void broker_poll(unsigned role)
{
	struct role *it = &roles[role];
	uint64_t senders = it->ipc.senders;

	if (run.now_us >= it->delayed_until_us)
		it->delayed_senders = 0;
	it->ipc.senders &= ~it->delayed_senders;
	if (it->core != NULL) {
		it->wakes_us = poll_core(it);
	} else if (role == it->ipc.control) {
		it->wakes_us = poll_control(it);
	} else {
		operator_poll();
		it->wakes_us = WH_NEVER;
	}
	it->ipc.senders = senders;
	bounds_check(&control, heap_bytes());
	WH_FOR_EACH_BIT(other, it->ipc.notified)
		roles[other].wakes_us = 0;
	it->ipc.notified = 0;
}

void broker_delay_msg(unsigned role, uint64_t until_us)
{
	if (roles[role].delayed_senders != 0)
		return;
	roles[role].delayed_senders = wh_bit(draw(broker_roles()));
	roles[role].delayed_until_us = until_us;
}

bool broker_has_no_connection(void)
{
	return control.conns.connections.count == 0;
}

bool broker_is_empty(void)
{
	return broker_has_no_connection() &&
	       wh_vhost_find(&control.meta, wh_text("/"))->queues_by_name.by_hash.count == 0;
}

void broker_delete_standard_objects(void)
{
	struct wh_permission *permission =
		WH_LIST_FIRST(&control.meta.permissions.items, struct wh_permission, registry_link);
	struct wh_user *user = permission->user;
	struct wh_vhost *vhost = permission->vhost;

	while (control.meta.exchanges.count > 0)
		wh_delete_exchange_now(&control.meta,
				       WH_LIST_FIRST(&control.meta.exchanges.items,
						     struct wh_exchange, registry_link));
	wh_permission_delete(&control.meta, permission);
	wh_user_unlink(&control.meta, user);
	wh_user_destroy(&control.meta, user);
	wh_vhost_unlink(&control.meta, vhost);
	wh_vhost_destroy(&control.meta, vhost);
	roles[control.base.ipc->self].wakes_us = 0;
}

/* The one definition that stays is the record that the defaults have been seeded. */
static bool store_is_empty(const struct wh_store *store)
{
	return wh_list_empty(&store->index.subqueues) &&
	       store->index.definitions_by_id.count == 1 &&
	       store_heap.used_bytes <= sizeof(*store) + FILE_RECORDS_BYTES_MAX;
}

bool broker_memory_is_back(void)
{
	for (unsigned at = 0; at < broker_roles(); at++) {
		const struct wh_lcore *core = roles[at].core;

		if (roles[at].heap.used_bytes != roles[at].baseline_bytes ||
		    (core != NULL && !bounds_core_is_released(core)))
			return false;
		EXPECT(core == NULL || (core->shard.ready | core->shard.unacknowledged |
					core->conns.traffic.publishers) == 0,
		       "core %u has no queue or channel, and still counts messages or publishers",
		       at);
	}
	return bounds_are_released(&control) &&
	       (control.store == NULL || store_is_empty(control.store));
}

bool broker_disk_is_within(size_t bytes)
{
	return disk_used_bytes() <= (IDLE_FILES_MAX + wh_pool_target(control.store)) *
						    control.store->settings.segment_bytes +
					    4 * wh_checkpoint_file_bytes(control.store) + bytes;
}

bool broker_read_may_fail(uint64_t asked_us)
{
	return (disk_failed_read_us != 0 && disk_failed_read_us + RETRY_US > asked_us) ||
	       (run.plan.has_store && run.plan.short_of_memory && memory_full_us >= asked_us);
}

uint64_t broker_waiting_dead_letters(void)
{
	uint64_t count = 0;

	for (unsigned core = 0; core < run.plan.data_cores; core++) {
		WH_IDMAP_FOR_EACH(slot, &roles[core].core->shard.queues) {
			const struct wh_classic_queue *queue = slot->value;

			if (!queue->base.args->is_stream)
				count += wh_classic_deferred(queue).count +
					 wh_classic_spooled(queue).count;
		}
	}
	return count;
}

bool broker_is_exhausted(void)
{
	return control.admission.alarms.sent.level == WH_MEMORY_EXHAUSTED;
}

void broker_describe(void)
{
	print_line("control: %zu connections, %zu queues, memory level %d",
		   control.conns.connections.count, control.meta.queues.count,
		   control.admission.alarms.sent.level);
	print_line("budget: %zu in use, %" PRId64 " in flight; block reason %d",
		   wh_budget_used(&control.base.budget), control.base.budget.in_flight.memory,
		   control.admission.alarms.sent.block_reason);
	for (unsigned at = 0; at < broker_roles(); at++)
		print_line("role %u: %zu bytes in use, %zu at the start", at,
			   roles[at].heap.used_bytes, roles[at].baseline_bytes);
	for (unsigned at = 0; at < run.plan.data_cores; at++) {
		const struct wh_lcore *core = roles[at].core;

		print_line("core %u: %" PRIu64 " ready, %" PRIu64
			   " unacknowledged; %zu bytes of input, %zu staged",
			   at, core->shard.ready, core->shard.unacknowledged,
			   core->conns.input_bytes,
			   core->conns.unreserved_bytes + core->conns.reserved_bytes);
	}
	if (run.plan.has_store)
		print_line("store: %zu bytes in memory, %zu on disk", store_heap.used_bytes,
			   disk_used_bytes());
}
