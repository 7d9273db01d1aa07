/* Starts and polls the node, and plays its etcd and the reader of its log. */
#include "tests/unit/replica/node.h"

#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>

#define HEAP_BYTES WH_GIB
#define POLLS_MAX 100000
#define ROLES 3 /* a data core that never runs, the control core, and the reader of the log */

struct node node;

static struct wh_ring rings[ROLES * ROLES];
static struct wh_ipc control_ipc, log_ipc;
static struct wh_heap other_heap;
static struct wh_control_base base;
static struct wh_etcd_request *etcd_request;
static char log_text[256 * WH_KIB];
static size_t log_bytes;

static void submit_to_etcd(struct wh_etcd *etcd, struct wh_etcd_request *request)
{
	(void)etcd;
	etcd_request = request;
}

static bool poll_etcd(struct wh_etcd *etcd)
{
	static struct wh_cluster_record encoded;
	static char text[WH_ETCD_TEXT_BYTES];
	struct wh_etcd_request *request = etcd_request;

	(void)etcd;
	/* Encoding for every read would take most of the fuzzer's time. */
	if (encoded.cluster != node.record.cluster || encoded.change != node.record.change ||
	    strcmp(encoded.primary, node.record.primary) != 0 ||
	    encoded.min_copies != node.record.min_copies)
		wh_record_encode(&node.record, text);
	if (request->op == WH_ETCD_SWAP && strcmp(request->expected, text) == 0) {
		if (!wh_record_decode(request->desired, &node.record)) {
			warnx("the node proposes a record that is not valid: %s", request->desired);
			abort();
		}
		memcpy(text, request->desired, sizeof(text));
	}
	encoded = node.record;
	memcpy(request->record, text, sizeof(text));
	request->is_answered = request->is_alive = true;
	return true;
}

static const struct wh_etcd_ops etcd_ops = { submit_to_etcd, poll_etcd };
static struct wh_etcd etcd = { &etcd_ops, "/wirehare/test/record" };

static void on_log(void *context, const struct wh_msg *msg)
{
	struct wh_bytes line = wh_bytes_of(wh_msg_body(msg), msg->body_bytes);

	(void)context;
	if (node.on_log != NULL)
		node.on_log(line);
	if (line.size > sizeof(log_text) - log_bytes)
		log_bytes = 0;
	wh_copy((uint8_t *)log_text + log_bytes, line);
	log_bytes += line.size;
}

bool node_has_logged(const char *text)
{
	return memmem(log_text, log_bytes, text, strlen(text)) != NULL;
}

static void reset_heaps(void)
{
	static uint8_t *memory;

	if (memory == NULL)
		memory = mmap(NULL, 2 * HEAP_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		err(1, "no address space for a heap");
	wh_heap_init(&node.heap, memory, HEAP_BYTES);
	wh_heap_init(&other_heap, memory + HEAP_BYTES, HEAP_BYTES);
}

void node_prepare(const char *primary)
{
	reset_heaps();
	memory_disk_reset(&node.disk, (struct disk_options){ .capacity_bytes = 16 * WH_MIB });
	node.record = (struct wh_cluster_record){
		.cluster = CLUSTER_ID,
		.store = STORE_ID,
		.epoch = EPOCH,
		.min_copies = 2,
		.node_count = 3,
		.nodes = { { identity_of('a'), true },
			   { identity_of('b'), true },
			   { identity_of('c'), false } },
	};
	wh_copy((uint8_t *)node.record.primary, wh_text(primary));
}

/* Begins a new process on the same disk, and returns the settings of its store. */
static struct wh_store_settings boot(void)
{
	reset_heaps();
	memory_disk_abandon(&node.disk);
	remotes_reset(&other_heap);
	for (size_t at = 0; at < WH_COUNT_OF(rings); at++) {
		atomic_init(&rings[at].published, 0);
		atomic_init(&rings[at].consumed, 0);
	}
	wh_ipc_init(&control_ipc, &other_heap, rings, 1, 1);
	wh_ipc_init(&log_ipc, &other_heap, rings, 1, 2);
	wh_control_base_init(&base, &control_ipc,
			     &(struct wh_control_settings){ .memory_bytes = 64 * WH_MIB });
	base.now_us = WH_SECOND_US;
	log_bytes = 0;
	node.store = NULL;
	return (struct wh_store_settings){ &node.disk.disk, &node.heap, .random = 1,
					   .segment_bytes = SEGMENT_BYTES };
}

static struct wh_store *open_store(void *context, const struct wh_store_settings *settings,
				   char error[WH_STORE_ERROR_BYTES])
{
	(void)context;
	wh_heap_charge(&node.heap, 0);
	return node.store = wh_store_open(&base, settings, error);
}

bool node_start(const char *name)
{
	struct wh_replica_settings settings = { identity_of(name[0]), &links, &etcd, boot(),
						open_store };

	node.replica = wh_replica_create(&base, &settings, node.error);
	return node.replica != NULL;
}

bool node_start_alone(void)
{
	struct wh_store_settings settings = boot();

	return open_store(NULL, &settings, node.error) != NULL;
}

static bool poll_node(void)
{
	bool worked = wh_wheel_run(&base.wheel, base.now_us) > 0;

	worked |= node.store != NULL && wh_store_poll(node.store);
	wh_heap_charge(&node.heap, node.replica->role == WH_IS_PRIMARY ? PEERS_ACCOUNT : 0);
	worked |= wh_replica_poll(node.replica);
	wh_heap_charge(&node.heap, 0);
	wh_ipc_flush(&control_ipc);
	wh_ipc_drain(&log_ipc, on_log, NULL);
	remotes_receive();
	return worked;
}

void node_run(void)
{
	for (unsigned polls = 0; poll_node(); polls++) {
		if (polls == POLLS_MAX) {
			warnx("the node never becomes idle");
			abort();
		}
	}
}

void node_wait(uint64_t duration_us)
{
	for (uint64_t end_us = base.now_us + duration_us; base.now_us < end_us;) {
		base.now_us = WH_MIN(base.now_us + 2 * WH_HEARTBEAT_US, end_us);
		node_run();
	}
}
