#include "control/cmd/common/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "dataplane/lib/utf8.h"

#define LINE_BYTES_MAX 1024
#define ESCAPE_BYTES 4
#define TIME_BYTES 32

void wh_log_line(struct wh_bytes line)
{
	char text[TIME_BYTES + ESCAPE_BYTES * LINE_BYTES_MAX + 2];
	time_t now = time(NULL);
	struct tm utc;
	size_t at = strftime(text, TIME_BYTES, "%Y-%m-%dT%H:%M:%SZ ", gmtime_r(&now, &utc));

	line.size = WH_MIN(line.size, LINE_BYTES_MAX);
	while (line.size > 0) {
		size_t length = wh_utf8_character(line);

		if (length == 0 || wh_utf8_is_control(line.data)) {
			at += (size_t)snprintf(text + at, ESCAPE_BYTES + 1, "\\x%02x",
					       line.data[0]);
			length = 1;
		} else {
			memcpy(text + at, line.data, length);
			at += length;
		}
		line = wh_bytes_from(line, length);
	}
	text[at++] = '\n';
	fwrite(text, 1, at, stderr);
}

void wh_log(const char *format, ...)
{
	char line[LINE_BYTES_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	wh_log_line(wh_text(line));
}
