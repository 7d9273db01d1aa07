#include "control/mgmt/definitions/file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "control/mgmt/account.h"
#include "control/mgmt/definitions.h"

static bool refuse(struct wh_document *document, const char *why)
{
	document->outline.fault = WH_JSON_MALFORMED;
	snprintf(document->outline.why, sizeof(document->outline.why), "%s", why);
	return false;
}

static bool refuse_size(struct wh_document *document)
{
	char why[WH_OUTLINE_WHY_BYTES];

	snprintf(why, sizeof(why), "it is larger than %zu MiB", WH_DEFINITIONS_BYTES_MAX / WH_MIB);
	return refuse(document, why);
}

bool wh_document_open(struct wh_document *document, struct wh_bytes text)
{
	struct wh_bytes mark = wh_text("\xef\xbb\xbf");

	document->outline.text = text;
	if (text.size > WH_DEFINITIONS_BYTES_MAX)
		return refuse_size(document);
	if (wh_bytes_start_with(text, wh_text("\xff\xfe")) ||
	    wh_bytes_start_with(text, wh_text("\xfe\xff")))
		return refuse(document, "it is UTF-16; save it as UTF-8");
	if (wh_bytes_start_with(text, mark))
		document->outline.text = wh_bytes_from(text, mark.size);
	document->members = wh_outline_members(&document->outline, document->outline.text);
	return document->members != NULL;
}

bool wh_document_read(struct wh_document *document, FILE *file)
{
	struct wh_buffer *text = &document->storage;
	struct stat status;
	/* A pipe has no size to ask for. */
	size_t expected = fstat(fileno(file), &status) == 0 ? (size_t)status.st_size : 0;

	if (expected > WH_DEFINITIONS_BYTES_MAX)
		return refuse_size(document);
	wh_buffer_reserve(text, expected + 1);
	while (!feof(file) && !ferror(file) && text->size <= WH_DEFINITIONS_BYTES_MAX) {
		if (!wh_buffer_reserve(text, 1))
			return refuse(document, WH_NO_ROOM);
		text->size += fread(text->data + text->size, 1, text->capacity - text->size, file);
	}
	return ferror(file) ? refuse(document, strerror(errno))
			    : wh_document_open(document, wh_buffer_bytes(text));
}

bool wh_document_check(struct wh_document *document)
{
	const char *key;
	json_t *place;

	json_object_foreach(document->members, key, place)
		wh_outline_check(&document->outline, wh_document_part(document, key));
	return document->outline.fault == WH_JSON_SOUND;
}

void wh_document_free(struct wh_document *document)
{
	json_decref(document->members);
	wh_buffer_free(&document->storage);
	free(document->path);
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
