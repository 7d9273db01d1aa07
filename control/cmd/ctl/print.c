#include "control/cmd/ctl/print.h"

#include <err.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "dataplane/lib/macros.h"

#define LINE_COLUMNS 80
#define DELETE 0x7f
#define C1_LEAD 0xc2 /* in UTF-8, U+0080 to U+009F are this byte and then their number */
#define C1_LAST 0x9f

static const char *const short_escapes[] = {
	['\t'] = "\\t",
	['\n'] = "\\n",
	['\r'] = "\\r",
	['\\'] = "\\\\",
};

enum escaping {
	AS_TEXT,
	AS_PATTERN, /* a regular expression, whose backslashes must read as they were typed */
	AS_JSON,    /* a line of encoded JSON */
};

/* `text` must be valid UTF-8. The escapes are JSON's, so this can also be applied to the output of
 * the JSON encoder, which leaves DEL and the C1 controls unescaped. */
static void put_escaped(FILE *out, const char *text, size_t size, enum escaping how)
{
	const uint8_t *bytes = (const uint8_t *)text;

	for (size_t at = 0; at < size; at++) {
		uint8_t byte = bytes[at];

		if ((how == AS_TEXT || byte != '\\') && byte < WH_COUNT_OF(short_escapes) &&
		    short_escapes[byte] != NULL)
			fputs(short_escapes[byte], out);
		else if (byte < ' ' || byte == DELETE)
			fprintf(out, "\\u%04x", byte);
		else if (byte == C1_LEAD && at + 1 < size && bytes[at + 1] <= C1_LAST)
			fprintf(out, "\\u%04x", bytes[++at]);
		else
			putc(byte, out);
	}
}

static void write_laid_out(FILE *out, const json_t *value, size_t layout, const char *line_break)
{
	char *text = json_dumps(value, layout | JSON_ENCODE_ANY);

	if (text == NULL)
		errx(EX_OSERR, "out of memory");
	for (const char *line = text;; line++) {
		size_t size = strcspn(line, "\n");

		put_escaped(out, line, size, AS_JSON);
		line += size;
		if (*line == '\0')
			break;
		fputs(line_break, out);
	}
	free(text);
}

static void write_json(FILE *out, const json_t *value)
{
	write_laid_out(out, value, JSON_COMPACT, "");
}

void wh_ctl_write_indented(FILE *out, const json_t *value, const char *line_break)
{
	write_laid_out(out, value, JSON_INDENT(2), line_break);
}

/* A missing or null value is an empty cell. */
static void put_cell(FILE *out, const json_t *value)
{
	if (json_is_string(value))
		put_escaped(out, json_string_value(value), json_string_length(value), AS_TEXT);
	else if (value != NULL && !json_is_null(value))
		write_json(out, value);
}

/* Tags and patterns look as they do in rabbitmqctl's tables. */
static void put_table_cell(FILE *out, const char *column, const json_t *value)
{
	static const char *const patterns[] = { "configure", "write", "read", "pattern" };

	for (size_t at = 0; at < WH_COUNT_OF(patterns); at++) {
		if (strcmp(column, patterns[at]) == 0 && json_is_string(value)) {
			put_escaped(out, json_string_value(value), json_string_length(value),
				    AS_PATTERN);
			return;
		}
	}
	if (strcmp(column, "tags") != 0 || !json_is_array(value)) {
		put_cell(out, value);
		return;
	}
	putc('[', out);
	for (size_t at = 0; at < json_array_size(value); at++) {
		fputs(at > 0 ? ", " : "", out);
		put_cell(out, json_array_get(value, at));
	}
	putc(']', out);
}

/* RFC 4180. Like rabbitmqctl, this quotes every cell. A CSV reader would not undo "\\". */
static void print_csv_cell(const char *column, const json_t *value)
{
	char *text;
	size_t size;
	FILE *cell = open_memstream(&text, &size);

	if (cell == NULL)
		errx(EX_OSERR, "out of memory");
	if (json_is_string(value))
		put_escaped(cell, json_string_value(value), json_string_length(value), AS_PATTERN);
	else
		put_table_cell(cell, column, value);
	if (fclose(cell) != 0)
		errx(EX_OSERR, "out of memory");
	putchar('"');
	for (size_t at = 0; at < size; at++) {
		if (text[at] == '"')
			putchar('"');
		putchar(text[at]);
	}
	putchar('"');
	free(text);
}

static void print_cell(size_t index, const char *column, const json_t *value,
		       const struct wh_ctl_format *format)
{
	if (index > 0)
		putchar(format->csv ? ',' : '\t');
	if (format->csv)
		print_csv_cell(column, value);
	else
		put_table_cell(stdout, column, value);
}

/* Without a row, prints the header. */
static void print_row(const json_t *columns, const json_t *row, const struct wh_ctl_format *format)
{
	for (size_t at = 0; at < json_array_size(columns); at++) {
		const json_t *column = json_array_get(columns, at);
		const char *name = json_string_value(column);

		if (row != NULL && name != NULL)
			print_cell(at, name, json_object_get(row, name), format);
		else
			print_cell(at, "", column, format);
	}
	putchar('\n');
}

static void print_table(const json_t *columns, const json_t *rows,
			const struct wh_ctl_format *format)
{
	if (!format->no_headers)
		print_row(columns, NULL, format);
	for (size_t at = 0; at < json_array_size(rows); at++)
		print_row(columns, json_array_get(rows, at), format);
}

static void print_fields(json_t *fields, const struct wh_ctl_format *format)
{
	const json_t *version = json_object_get(fields, "rabbitmq_version");
	const char *name;
	json_t *value;

	json_object_foreach(fields, name, value) {
		json_t *key = json_string(name);

		print_cell(0, "", key, format);
		print_cell(1, "", value, format);
		putchar('\n');
		json_decref(key);
	}
	/* Ansible's modules and many scripts look for this line in a status. */
	if (version != NULL && !format->csv) {
		fputs("RabbitMQ version: ", stdout);
		put_cell(stdout, version);
		putchar('\n');
	}
}

static void print_line(const json_t *value, bool as_json)
{
	if (as_json)
		write_json(stdout, value);
	else
		put_cell(stdout, value);
	putchar('\n');
}

void wh_ctl_print_value(const json_t *value)
{
	put_cell(stdout, value);
}

static void print_to_stderr(const char *prefix, const json_t *text)
{
	fprintf(stderr, "%s: %s", program_invocation_short_name, prefix);
	put_cell(stderr, text);
	putc('\n', stderr);
}

static int print_error(const json_t *answer)
{
	json_int_t status = json_integer_value(json_object_get(answer, "status"));

	print_to_stderr("", json_object_get(answer, "error"));
	if (status >= EX__BASE && status <= EX__MAX)
		return (int)status;
	return json_is_true(json_object_get(answer, "usage")) ? EX_USAGE : EX_UNAVAILABLE;
}

static void print_warnings(const json_t *answer)
{
	const json_t *warnings = json_object_get(answer, "warnings");

	for (size_t at = 0; at < json_array_size(warnings); at++)
		print_to_stderr("warning: ", json_array_get(warnings, at));
}

void wh_ctl_print_paragraph(const char *prefix, const json_t *paragraph)
{
	const char *text = json_string_value(paragraph) ?: "";
	size_t indent = strlen(prefix), column = indent;

	fputs(prefix, stdout);
	while (*text != '\0') {
		size_t word = strcspn(text, " ");

		if (column > indent && column + 1 + word > LINE_COLUMNS) {
			printf("\n%*s", (int)indent, "");
			column = indent;
		} else if (column > indent) {
			putchar(' ');
			column++;
		}
		put_escaped(stdout, text, word, AS_TEXT);
		column += word;
		text += word + (text[word] == ' ');
	}
	putchar('\n');
}

static void print_explanation(const json_t *explanation)
{
	const json_t *finding;
	size_t at;

	wh_ctl_print_paragraph("", json_object_get(explanation, "summary"));
	json_array_foreach(json_object_get(explanation, "findings"), at, finding) {
		putchar('\n');
		wh_ctl_print_paragraph("* ", json_object_get(finding, "text"));
		wh_ctl_print_paragraph("  ", json_object_get(finding, "advice"));
	}
}

int wh_ctl_print(json_t *answer, const struct wh_ctl_format *format)
{
	json_t *error = json_object_get(answer, "error");
	json_t *columns = json_object_get(answer, "columns");
	json_t *rows = json_object_get(answer, "rows");
	json_t *fields = json_object_get(answer, "fields");
	json_t *message = json_object_get(answer, "message");
	json_t *explanation = json_object_get(answer, "explanation");

	if (error != NULL)
		return print_error(answer);

	if (json_is_array(columns) && json_is_array(rows)) {
		if (format->json)
			print_line(rows, true);
		else
			print_table(columns, rows, format);
		fflush(stdout);
		print_warnings(answer);
	} else if (explanation != NULL) {
		if (format->json)
			print_line(explanation, true);
		else
			print_explanation(explanation);
	} else if (json_is_object(fields)) {
		if (format->json)
			print_line(fields, true);
		else
			print_fields(fields, format);
	} else if (json_object_get(answer, "value") != NULL) {
		print_line(json_object_get(answer, "value"), true);
	} else if (message != NULL) {
		if (!format->json)
			print_warnings(answer);
		if (format->json || !format->quiet)
			print_line(format->json ? answer : message, format->json);
	} else {
		warnx("cannot make sense of the answer. Use the wirehare-ctl that came with the "
		      "broker");
		return EX_UNAVAILABLE;
	}
	return EX_OK;
}

int wh_ctl_print_message(json_t *text, const struct wh_ctl_format *format)
{
	json_t *answer = json_pack("{so}", "message", text);
	int status = wh_ctl_print(answer, format);

	json_decref(answer);
	return status;
}

int wh_ctl_print_answer(struct wh_ctl_answer *answer, const struct wh_ctl_format *format)
{
	const json_t *columns = json_object_get(answer->fields, "columns");
	struct wh_bytes left = answer->rows, item = { 0 };

	if (left.size == 0 || !json_is_array(columns))
		return wh_ctl_print(answer->fields, format);
	if (format->json)
		putchar('[');
	else if (!format->no_headers)
		print_row(columns, NULL, format);
	for (const char *comma = ""; wh_json_scan_next(&answer->scanner, &left, &item);
	     comma = ",") {
		json_t *row = wh_json_scan_parse(&answer->scanner, item);

		if (row != NULL && format->json) {
			fputs(comma, stdout);
			write_json(stdout, row);
		} else if (row != NULL) {
			print_row(columns, row, format);
		}
		json_decref(row);
	}
	if (answer->scanner.fault != WH_JSON_OK) {
		warnx("the answer is not JSON: %s", answer->scanner.why);
		return EX_UNAVAILABLE;
	}
	if (format->json)
		puts("]");
	fflush(stdout);
	print_warnings(answer->fields);
	return EX_OK;
}
