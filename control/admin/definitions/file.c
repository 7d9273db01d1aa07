#include "control/admin/definitions/file.h"

#include <errno.h>
#include <stdlib.h>

#include "control/admin/definitions.h"

static json_t *parse(struct wh_bytes text, char why[WH_DEFINITIONS_WHY_BYTES])
{
	struct wh_bytes mark = wh_text("\xef\xbb\xbf");
	json_error_t error;

	if (wh_bytes_start_with(text, wh_text("\xff\xfe")) ||
	    wh_bytes_start_with(text, wh_text("\xfe\xff"))) {
		snprintf(why, WH_DEFINITIONS_WHY_BYTES, "it is UTF-16; save it as UTF-8");
		return NULL;
	}
	if (wh_bytes_start_with(text, mark))
		text = wh_bytes_from(text, mark.size);

	json_t *document = json_loadb((const char *)text.data, text.size,
				      JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);

	if (document != NULL)
		return document;

	char *quotation = strstr(error.text, " near '");

	if (quotation != NULL)
		*quotation = '\0';
	snprintf(why, WH_DEFINITIONS_WHY_BYTES, "line %d, column %d: %s", error.line, error.column,
		 json_error_code(&error) == json_error_invalid_utf8
			 ? "this is not UTF-8; save the file as UTF-8"
			 : error.text);
	return NULL;
}

json_t *wh_definitions_read(FILE *file, char why[WH_DEFINITIONS_WHY_BYTES])
{
	/* A pipe has no size to ask for, and pages that stay untouched cost nothing. */
	uint8_t *text = malloc(WH_DEFINITIONS_BYTES_MAX + 1);
	size_t size = text != NULL ? fread(text, 1, WH_DEFINITIONS_BYTES_MAX + 1, file) : 0;
	json_t *document = NULL;

	if (text == NULL || ferror(file))
		snprintf(why, WH_DEFINITIONS_WHY_BYTES, "%s", strerror(errno));
	else if (size > WH_DEFINITIONS_BYTES_MAX)
		snprintf(why, WH_DEFINITIONS_WHY_BYTES, "it is larger than %zu MiB",
			 WH_DEFINITIONS_BYTES_MAX / WH_MIB);
	else
		document = parse(wh_bytes_of(text, size), why);
	free(text);
	return document;
}

json_t *wh_definitions_tags(const char *text)
{
	json_t *tags = json_array();

	for (text += strspn(text, ", "); *text != '\0'; text += strspn(text, ", ")) {
		size_t size = strcspn(text, ", ");

		if (json_array_append_new(tags, json_stringn(text, size)) != 0) {
			json_decref(tags);
			return NULL;
		}
		text += size;
	}
	return tags;
}
