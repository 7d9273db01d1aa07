/* The figures of the broker as a whole. */
#include <stdio.h>

#include "control/command/job.h"

static void count(struct wh_writer *writer, const char *name, uint64_t value)
{
	wh_write_integer(wh_entry(writer, name), (int64_t)value);
}

static void write_store_status(struct wh_writer *writer, struct wh_store_status status, bool is_low)
{
	count(writer, "disk_used", status.used_bytes);
	count(writer, "disk_free", status.free_bytes);
	count(writer, "disk_free_limit", status.free_bytes_min);
	wh_write_boolean(wh_entry(writer, "disk_free_alarm"), is_low);
	wh_write_boolean(wh_entry(writer, "disk_failing"), status.is_failing);
	wh_write_boolean(wh_entry(writer, "disk_hung"), status.is_hung);
	count(writer, "disk_damage", status.damages);
	count(writer, "disk_syncs", status.syncs);
}

void wh_write_status(struct wh_writer *writer, const struct wh_row_ctx *row)
{
	const struct wh_job *job = row->job;
	uint8_t *fields = wh_write_table_begin(writer);

	wh_write_string(wh_entry(writer, "version"), wh_text(WH_VERSION));
	count(writer, "connections", job->conns->connections.count);
	count(writer, "channels", job->conns->channels.count);
	count(writer, "queues", job->meta->queues.count);
	count(writer, "consumers", job->conns->consumers.count);
	count(writer, "exchanges", job->meta->exchanges.count);
	count(writer, "bindings", job->meta->bindings.count);
	count(writer, "vhosts", job->meta->vhosts.count);
	count(writer, "users", job->meta->users.count);
	count(writer, "queues_limit", job->base->settings.limits.queues);
	count(writer, "connections_open", job->conns->open_connections);
	count(writer, "connections_limit", job->base->settings.limits.connections);
	wh_write_string(wh_entry(writer, "default_queue_type"),
			wh_text(job->base->settings.defaults_to_quorum ? "quorum" : "classic"));
	count(writer, "memory_used", wh_budget_used(&job->base->budget));
	count(writer, "memory_limit", job->base->settings.memory_bytes);
	wh_write_boolean(wh_entry(writer, "memory_alarm"),
			 job->admission->alarms.sent.level != WH_MEMORY_OK);
	if (job->store != NULL)
		write_store_status(writer, wh_store_status(job->store),
				   job->admission->alarms.is_low_on_disk);

	uint8_t *cores = wh_write_array_begin(wh_entry(writer, "data_cores"));

	WH_FOR_EACH_BIT(core, wh_control_all_cores(job->base)) {
		uint8_t *table = wh_write_table_begin(writer);

		count(writer, "connections", job->conns->connections_on_core[core]);
		count(writer, "queues", job->meta->queues_on_core[core]);
		wh_write_sized_end(writer, table);
	}
	wh_write_sized_end(writer, cores);
	wh_write_sized_end(writer, fields);
}

static void write_flows(struct wh_writer *writer, const struct wh_rate_reading *flows)
{
	static const char *const names[WH_RATE_EVENTS][2] = {
		[WH_PUBLISHED] = { "published", "publish_rate" },
		[WH_DELIVERED] = { "delivered", "deliver_rate" },
		[WH_ACKNOWLEDGED] = { "acknowledged", "ack_rate" },
		[WH_REDELIVERED] = { "redelivered", "redeliver_rate" },
	};

	for (unsigned flow = 0; flow < WH_RATE_EVENTS; flow++) {
		count(writer, names[flow][0], flows->counts[flow]);
		wh_write_real(wh_entry(writer, names[flow][1]), flows->rates[flow]);
	}
}

/* A table for each type of queue and each strategy, under the names of RabbitMQ's metrics. */
static void write_deaths(struct wh_writer *writer, const struct wh_lcore_stats *totals)
{
	static const char *const types[] = { "rabbit_classic_queue", "rabbit_quorum_queue" };
	static const char *const strategies[WH_STRATEGIES] = { "disabled", "at_most_once",
							       "at_least_once" };
	uint8_t *all = wh_write_array_begin(wh_entry(writer, "deaths"));

	for (size_t type = 0; type < WH_COUNT_OF(types); type++) {
		const struct wh_losses *losses = &totals->losses[type];

		for (size_t strategy = 0; strategy < WH_STRATEGIES; strategy++) {
			uint8_t *table = wh_write_table_begin(writer);

			wh_write_string(wh_entry(writer, "queue_type"), wh_text(types[type]));
			wh_write_string(wh_entry(writer, "dead_letter_strategy"),
					wh_text(strategies[strategy]));
			for (size_t reason = 0; reason < WH_DEATH_REASONS; reason++)
				count(writer, wh_death_names[reason],
				      losses->deaths[strategy][reason]);
			if (strategy == WH_STRATEGY_AT_LEAST_ONCE)
				count(writer, "confirmed", losses->confirmed);
			wh_write_sized_end(writer, table);
		}
	}
	wh_write_sized_end(writer, all);
	count(writer, "refused", totals->losses[false].refused + totals->losses[true].refused);
}

void wh_write_totals(struct wh_writer *writer, const struct wh_row_ctx *row)
{
	const struct wh_job *job = row->job;
	const struct wh_lcore_stats *totals = row->totals;
	uint8_t *fields = wh_write_table_begin(writer);

	count(writer, "messages_ready", totals->queues.ready);
	count(writer, "messages_unacknowledged", totals->queues.unacknowledged);
	write_flows(writer, &totals->queues.events);
	write_deaths(writer, totals);
#define COUNTER(name) count(writer, #name, totals->traffic.name);
	WH_TRAFFIC(COUNTER)
#undef COUNTER
	for (size_t at = 0; at < WH_COUNT_OF(wh_size_bounds); at++) {
		char name[32];

		snprintf(name, sizeof(name), "size_over_%u", wh_size_bounds[at]);
		count(writer, name, totals->traffic.sizes_over[at]);
	}
	count(writer, "connections_opened", job->conns->connections.added);
	count(writer, "connections_closed",
	      job->conns->connections.added - job->conns->connections.count);
	count(writer, "channels_opened", job->conns->channels.added);
	count(writer, "channels_closed", job->conns->channels.added - job->conns->channels.count);
	count(writer, "queues_declared", job->conns->queues_declared);
	count(writer, "queues_created", job->meta->queues.added);
	count(writer, "queues_deleted", job->meta->queues.added - job->meta->queues.count);
	wh_write_sized_end(writer, fields);
}
