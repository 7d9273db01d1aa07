#include "control/connection/connection.h"
#include "control/store/store.h"

/* In sixteenths of the budget. Publishers are let back in, and connections given their full buffers
 * again, only once there is room for more than a moment. */
#define AMPLE_BELOW 11
#define SHORT_FROM 13
#define TIGHT_FROM 14
#define RESERVED_MAX 8

#define PATIENCE_US WH_SECOND_US

static size_t sixteenths(const struct wh_control *control, size_t count)
{
	return control->settings.memory_bytes / 16 * count;
}

size_t wh_budget_used(const struct wh_control *control)
{
	size_t used = control->heap->used_bytes + control->budget.reserved_bytes +
		      (control->store != NULL ? wh_store_memory_used(control->store) : 0);

	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		used += control->budget.core_bytes[core];
	return used;
}

bool wh_budget_has_room(const struct wh_control *control, size_t bytes)
{
	return wh_budget_used(control) + bytes <= control->settings.memory_bytes;
}

bool wh_budget_reserve(struct wh_control *control, size_t bytes)
{
	if (!wh_budget_has_room(control, bytes))
		return false;
	control->budget.reserved_bytes += bytes;
	return true;
}

void wh_budget_release(struct wh_control *control, size_t bytes)
{
	control->budget.reserved_bytes -= bytes;
	control->budget.has_news = true;
}

void wh_budget_on_used(struct wh_control *control, const struct wh_mail_memory_used *mail,
		       unsigned core)
{
	control->budget.core_bytes[core] = mail->bytes;
	control->budget.reserved_bytes -= mail->released_bytes;
	control->budget.has_news = true;
}

static void answer(struct wh_control *control, struct wh_mail_reserve mail)
{
	WH_SEND(control->post, wh_id_core(mail.session), WH_MAIL_RESERVED, mail);
}

/* Grants or refuses it, or returns false if it has to wait. */
static bool decide(struct wh_control *control, struct wh_connection *connection, size_t *used)
{
	struct wh_mail_reserve request = connection->reservation.request;
	size_t reserved = control->budget.reserved_bytes;
	bool fits = *used + request.bytes <=
		    sixteenths(control, request.in_transaction ? 16 : TIGHT_FROM);

	if (!fits && request.in_transaction) {
		struct wh_error error = wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
						    "no memory is left for this transaction");

		wh_connection_fail(control, connection, &error);
		return true;
	}
	if (!fits || (reserved > 0 && reserved + request.bytes > sixteenths(control, RESERVED_MAX)))
		return false;
	control->budget.reserved_bytes += request.bytes;
	*used += request.bytes;
	answer(control, request);
	return true;
}

void wh_budget_on_reserve(struct wh_control *control, const struct wh_mail_reserve *mail)
{
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, mail->session);
	size_t used = wh_budget_used(control);

	connection->reservation.request = *mail;
	if (decide(control, connection, &used))
		return;
	wh_list_append(&control->budget.waiting, &connection->reservation.link);
	answer(control, (struct wh_mail_reserve){ mail->session });
}

/* One that fits does not wait behind a larger one, which may be waiting for a consumer. */
static void decide_waiting(struct wh_control *control, size_t used)
{
	WH_LIST_FOR_EACH(link, &control->budget.waiting) {
		if (decide(control, WH_CONTAINER_OF(link, struct wh_connection, reservation.link),
			   &used))
			wh_list_remove(link);
	}
}

static void on_patience(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	WH_CONTAINER_OF(timer, struct wh_budget, patience)->is_draining = false;
}

void wh_budget_init(struct wh_budget *budget)
{
	*budget = (struct wh_budget){ 0 };
	wh_list_init(&budget->waiting);
	wh_timer_init(&budget->patience, on_patience);
}

/* Small publishers would take the room that a large body waits for, as fast as it is made. So they
 * stay blocked for as long as consumers are making it. */
static void watch_draining(struct wh_control *control, size_t used)
{
	struct wh_budget *budget = &control->budget;

	if (wh_list_empty(&budget->waiting) || budget->told.level == WH_MEMORY_AMPLE) {
		budget->is_draining = false;
		budget->lowest_bytes = SIZE_MAX;
	} else if (used < budget->lowest_bytes) {
		budget->is_draining = true;
		budget->lowest_bytes = used - WH_MIN(used, sixteenths(control, 1) / 16);
		wh_timer_set(&control->wheel, &budget->patience, control->now_us + PATIENCE_US);
	}
}

static enum wh_memory_level level_of(const struct wh_control *control, size_t used)
{
	enum wh_memory_level level = control->budget.told.level;

	if (used >= control->settings.memory_bytes + control->settings.slack_bytes)
		return WH_MEMORY_EXHAUSTED;
	if (used >= sixteenths(control, level >= WH_MEMORY_TIGHT ? SHORT_FROM : TIGHT_FROM))
		return WH_MEMORY_TIGHT;
	return control->budget.is_draining ||
			       used >= sixteenths(control, level >= WH_MEMORY_SHORT ? AMPLE_BELOW
										    : SHORT_FROM)
		       ? WH_MEMORY_SHORT
		       : WH_MEMORY_AMPLE;
}

static void log_level(struct wh_control *control, enum wh_memory_level level, size_t used)
{
	struct wh_budget *budget = &control->budget;

	if (level == WH_MEMORY_AMPLE || budget->told.level == WH_MEMORY_AMPLE)
		wh_control_log(control, "%zu of %zu bytes of memory are in use: publishers are %s",
			       used, control->settings.memory_bytes,
			       level == WH_MEMORY_AMPLE ? "unblocked" : "blocked");
	if (level == WH_MEMORY_EXHAUSTED && !budget->warned_of_exhaustion)
		wh_control_log(
			control,
			"memory is beyond its budget: nothing more can be declared or bound, "
			"and dead letters wait for room");
	budget->warned_of_exhaustion = level != WH_MEMORY_AMPLE && (budget->warned_of_exhaustion ||
								    level == WH_MEMORY_EXHAUSTED);
}

void wh_budget_watch(struct wh_control *control)
{
	struct wh_budget *budget = &control->budget;
	size_t used = wh_budget_used(control);

	if (!wh_list_empty(&budget->waiting) && (budget->has_news || used < budget->seen_bytes)) {
		decide_waiting(control, used);
		used = wh_budget_used(control);
	}
	budget->has_news = false;
	budget->seen_bytes = used;
	watch_draining(control, used);

	struct wh_mail_memory_level mail = { level_of(control, used),
					     .is_wanted = !wh_list_empty(&budget->waiting) };

	if (control->store != NULL) {
		wh_paging_share_memory(control, used);
		mail.disk_level = wh_store_disk_level(control->store);
	}
	if (mail.level != budget->told.level)
		log_level(control, mail.level, used);
	else if (mail.disk_level == budget->told.disk_level &&
		 mail.is_wanted == budget->told.is_wanted)
		return;
	budget->told = mail;
	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		WH_SEND(control->post, core, WH_MAIL_MEMORY_LEVEL, mail);
}
