/* Sets up the control core's shared state, generates names, and sends log lines. */
#include "control/base/base.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"
#include "dataplane/lib/assert.h"

#define RANDOM_LETTERS 22 /* in a generated name */

void wh_control_base_init(struct wh_control_base *base, struct wh_ipc *ipc,
			  const struct wh_control_settings *settings)
{
	struct wh_control_limits *limits = &base->settings.limits;

	*base = (struct wh_control_base){ ipc->heap, ipc,
					  .budget = { settings->memory_bytes, ipc->heap },
					  .settings = *settings };
	limits->connections = limits->connections ?: WH_CONNECTIONS_DEFAULT;
	limits->queues = limits->queues ?: WH_QUEUES_DEFAULT;
	limits->consumers = limits->consumers ?: WH_CONSUMERS_DEFAULT;
	limits->channels = limits->channels ?: WH_CHANNELS_DEFAULT;
	limits->table_depth = limits->table_depth ?: WH_TABLE_DEPTH_DEFAULT;
	base->settings.frame_max = settings->frame_max ?: WH_FRAME_MAX_HIGHEST;
	wh_list_init(&base->tasks);
	wh_service_init(&base->service, base->heap);
	wh_wheel_init(&base->wheel, 0);
}

struct wh_bytes wh_control_generate_name(struct wh_control_base *base, const char *prefix,
					 uint8_t name[WH_GENERATED_NAME_BYTES])
{
	static const char letters[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
	struct wh_writer writer = wh_writer_of(name, WH_GENERATED_NAME_BYTES);
	uint64_t input[] = { base->settings.secret, base->settings.seed, base->names_generated++ };
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (SHA256((const uint8_t *)input, sizeof(input), digest) == NULL)
		WH_PANIC("OpenSSL cannot compute SHA-256");
	wh_write_bytes(&writer, wh_text(prefix));
	for (int count = 0; count < RANDOM_LETTERS; count++)
		wh_write_number(&writer, letters[digest[count] % (sizeof(letters) - 1)], 1);
	return wh_written(&writer);
}

static bool is_log_behind(const struct wh_control_base *base)
{
	return (base->ipc->congested & wh_bit(base->ipc->mgmt)) != 0;
}

void wh_control_log_list(struct wh_control_base *base, const struct wh_log_context *context,
			 const char *format, va_list arguments)
{
	char text[WH_LOG_TEXT_BYTES];
	uint8_t record[WH_LOG_RECORD_BYTES];

	if (!wh_log_is_wanted(&base->settings.log_levels, context))
		return;
	/* If the management thread is this far behind, drop the line rather than fill memory. */
	if (is_log_behind(base)) {
		base->lost_log_lines++;
		return;
	}
	vsnprintf(text, sizeof(text), format, arguments);
	wh_ipc_send(base->ipc, base->ipc->mgmt, WH_MSG_LOG, wh_log_pack(record, context, text),
		    wh_text(""));
}

void wh_control_log_at(struct wh_control_base *base, enum wh_log_level level, const char *format,
		       ...)
{
	va_list arguments;

	va_start(arguments, format);
	wh_control_log_list(base, &(struct wh_log_context){ level }, format, arguments);
	va_end(arguments);
}

void wh_control_report_lost_lines(struct wh_control_base *base)
{
	if (is_log_behind(base))
		return;
	wh_control_log(base, "left out %" PRIu64 " lines, because the log was written too slowly",
		       base->lost_log_lines);
	base->lost_log_lines = 0;
}
