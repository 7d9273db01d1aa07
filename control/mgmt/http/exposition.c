#include "control/mgmt/http/exposition.h"

#include <inttypes.h>

#include "control/mgmt/http/escape.h"

static void describe(struct wh_buffer *out, const char *name, const char *type, const char *help)
{
	wh_buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void wh_expose_family(struct wh_buffer *out, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');

	describe(out, name, strcmp(suffix, "_total") == 0 ? "counter" : "gauge", help);
}

void wh_expose_histogram(struct wh_buffer *out, const char *name, const char *help)
{
	describe(out, name, "histogram", help);
}

void wh_expose_label(struct wh_buffer *out, const char *label, struct wh_bytes value)
{
	struct wh_escape_buffer buffer;
	struct wh_bytes text = wh_escape_name(&buffer, value);

	wh_buffer_text(out, label);
	wh_buffer_text(out, "=\"");
	for (size_t at = 0; at < text.size; at++) {
		if (text.data[at] == '"' || text.data[at] == '\\')
			wh_buffer_byte(out, '\\');
		wh_buffer_byte(out, text.data[at]);
	}
	wh_buffer_text(out, "\",");
}

/* Removes the comma after the last label or, if there was no label, the opening brace. */
static void end_labels(struct wh_buffer *out)
{
	if (!out->failed)
		wh_buffer_text(out, out->data[--out->size] == ',' ? "} " : " ");
}

void wh_expose_integer(struct wh_buffer *out, int64_t value)
{
	end_labels(out);
	wh_buffer_integer(out, value);
	wh_buffer_byte(out, '\n');
}

void wh_expose_ratio(struct wh_buffer *out, double value)
{
	end_labels(out);
	wh_buffer_format(out, "%.3g\n", value);
}

void wh_expose_seconds(struct wh_buffer *out, int64_t microseconds)
{
	end_labels(out);
	wh_buffer_format(out, "%" PRId64 ".%06" PRId64 "\n", microseconds / (int64_t)WH_SECOND_US,
			 microseconds % (int64_t)WH_SECOND_US);
}
