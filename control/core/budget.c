#include "control/connection/connection.h"
#include "control/store/store.h"

/* In sixteenths of the budget. Publishers are let back in, and connections given their full buffers
 * again, only once there is room for more than a moment. */
#define AMPLE_BELOW 11
#define SHORT_FROM 13
#define TIGHT_FROM 14
#define RESERVED_MAX 8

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

void wh_budget_on_used(struct wh_control *control, const struct wh_mail_memory_used *mail,
		       unsigned core)
{
	control->budget.core_bytes[core] = mail->bytes;
	control->budget.reserved_bytes -= mail->released_bytes;
}

static void answer(struct wh_control *control, struct wh_mail_reserve mail)
{
	WH_SEND(control->post, wh_id_core(mail.session), WH_MAIL_RESERVED, mail);
}

static bool fits(const struct wh_control *control, size_t bytes)
{
	size_t reserved = control->budget.reserved_bytes;

	return wh_budget_used(control) + bytes <= sixteenths(control, TIGHT_FROM) &&
	       (reserved == 0 || reserved + bytes <= sixteenths(control, RESERVED_MAX));
}

static void grant(struct wh_control *control, struct wh_mail_reserve request)
{
	control->budget.reserved_bytes += request.bytes;
	answer(control, request);
}

void wh_budget_on_reserve(struct wh_control *control, const struct wh_mail_reserve *mail)
{
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, mail->session);

	/* One that fits does not wait behind a larger one, which may wait for a consumer. */
	if (fits(control, mail->bytes)) {
		grant(control, *mail);
		return;
	}
	connection->reservation.request = *mail;
	wh_list_append(&control->budget.waiting, &connection->reservation.link);
	answer(control, (struct wh_mail_reserve){ mail->session });
}

static void grant_waiting(struct wh_control *control)
{
	struct wh_list *waiting = &control->budget.waiting;

	while (!wh_list_empty(waiting)) {
		struct wh_reservation *first = WH_LIST_FIRST(waiting, struct wh_reservation, link);

		if (!fits(control, first->request.bytes))
			return;
		wh_list_pop(waiting);
		grant(control, first->request);
	}
}

static enum wh_memory_level level_of(const struct wh_control *control, size_t used)
{
	enum wh_memory_level level = control->budget.told.level;

	if (used >= control->settings.memory_bytes + control->settings.slack_bytes)
		return WH_MEMORY_EXHAUSTED;
	if (used >= sixteenths(control, level >= WH_MEMORY_TIGHT ? SHORT_FROM : TIGHT_FROM))
		return WH_MEMORY_TIGHT;
	return used >= sixteenths(control, level >= WH_MEMORY_SHORT ? AMPLE_BELOW : SHORT_FROM)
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
			"and dead letters that overflow another queue are dropped");
	budget->warned_of_exhaustion = level != WH_MEMORY_AMPLE && (budget->warned_of_exhaustion ||
								    level == WH_MEMORY_EXHAUSTED);
}

void wh_budget_watch(struct wh_control *control)
{
	struct wh_budget *budget = &control->budget;

	grant_waiting(control);

	size_t used = wh_budget_used(control);
	struct wh_mail_memory_level mail = { level_of(control, used),
					     .is_wanted = !wh_list_empty(&budget->waiting) };

	if (control->store != NULL) {
		wh_store_share_memory(control->store, used);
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
