#include "control/cmd/ctl/answer.h"

#include "control/cmd/ctl/print.h"

bool wh_ctl_answer_open(struct wh_ctl_answer *answer)
{
	struct wh_json_scanner *scanner = &answer->scanner;

	*scanner = (struct wh_json_scanner){ wh_buffer_bytes(&answer->text), .is_trusted = true };

	json_t *members = wh_json_scan_object(scanner, scanner->text), *place;
	const char *key;

	answer->fields = json_object();
	json_object_foreach(members, key, place) {
		struct wh_bytes part = wh_json_member_text(scanner, members, key);

		if (strcmp(key, "rows") == 0 && wh_json_text_is_array(part))
			answer->rows = part;
		else if (strcmp(key, "document") == 0)
			answer->document = part;
		else
			json_object_set_new(answer->fields, key, wh_json_scan_parse(scanner, part));
	}
	json_decref(members);
	return scanner->fault == WH_JSON_OK;
}

void wh_ctl_answer_free(struct wh_ctl_answer *answer)
{
	json_decref(answer->fields);
	wh_buffer_free(&answer->text);
	*answer = (struct wh_ctl_answer){ 0 };
}

/* Takes the reference to `value`, which is NULL after a parse error. */
static void write_value(FILE *out, json_t *value, const char *line_break)
{
	if (value != NULL)
		wh_ctl_write_indented(out, value, line_break);
	json_decref(value);
}

static void write_section(struct wh_json_scanner *scanner, struct wh_bytes left, FILE *out)
{
	struct wh_bytes item = { 0 };
	size_t count = 0;

	putc('[', out);
	while (wh_json_scan_next(scanner, &left, &item)) {
		fputs(count++ > 0 ? ",\n    " : "\n    ", out);
		write_value(out, wh_json_scan_parse(scanner, item), "\n    ");
	}
	fputs(count > 0 ? "\n  ]" : "]", out);
}

bool wh_ctl_answer_write_document(struct wh_ctl_answer *answer, FILE *out)
{
	struct wh_json_scanner *scanner = &answer->scanner;
	json_t *members = wh_json_scan_object(scanner, answer->document), *place;
	size_t count = 0;
	const char *key;

	putc('{', out);
	json_object_foreach(members, key, place) {
		struct wh_bytes part = wh_json_member_text(scanner, members, key);

		fputs(count++ > 0 ? ",\n  " : "\n  ", out);
		write_value(out, json_string(key), "");
		fputs(": ", out);
		if (wh_json_text_is_array(part))
			write_section(scanner, part, out);
		else
			write_value(out, wh_json_scan_parse(scanner, part), "\n  ");
	}
	fputs("\n}\n", out);
	json_decref(members);
	return scanner->fault == WH_JSON_OK;
}
