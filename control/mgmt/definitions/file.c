#include "control/mgmt/definitions/file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "control/mgmt/definitions/definitions.h"
#include "control/mgmt/memory.h"

static bool fail(struct wh_document *document, const char *why)
{
	document->scanner.fault = WH_JSON_MALFORMED;
	snprintf(document->scanner.why, sizeof(document->scanner.why), "%s", why);
	return false;
}

static bool fail_too_large(struct wh_document *document)
{
	char why[WH_JSON_WHY_BYTES];

	snprintf(why, sizeof(why), "it is larger than %zu MiB", WH_DEFINITIONS_BYTES_MAX / WH_MIB);
	return fail(document, why);
}

bool wh_document_open(struct wh_document *document, struct wh_bytes text)
{
	struct wh_bytes bom = wh_text("\xef\xbb\xbf");

	document->scanner.text = text;
	if (text.size > WH_DEFINITIONS_BYTES_MAX)
		return fail_too_large(document);
	if (wh_bytes_start_with(text, wh_text("\xff\xfe")) ||
	    wh_bytes_start_with(text, wh_text("\xfe\xff")))
		return fail(document, "it is UTF-16; save it as UTF-8");
	if (wh_bytes_start_with(text, bom))
		document->scanner.text = wh_bytes_from(text, bom.size);
	document->members = wh_json_scan_object(&document->scanner, document->scanner.text);
	return document->members != NULL;
}

bool wh_document_read(struct wh_document *document, FILE *file)
{
	struct wh_buffer *text = &document->storage;
	struct stat status;
	/* The size is only a hint, since a pipe has none. */
	size_t expected = fstat(fileno(file), &status) == 0 ? (size_t)status.st_size : 0;

	if (expected > WH_DEFINITIONS_BYTES_MAX)
		return fail_too_large(document);
	wh_buffer_reserve(text, expected + 1);
	while (!feof(file) && !ferror(file) && text->size <= WH_DEFINITIONS_BYTES_MAX) {
		if (!wh_buffer_reserve(text, 1))
			return fail(document, WH_NO_ROOM);
		text->size += fread(text->data + text->size, 1, text->capacity - text->size, file);
	}
	return ferror(file) ? fail(document, strerror(errno))
			    : wh_document_open(document, wh_buffer_bytes(text));
}

bool wh_document_check(struct wh_document *document)
{
	const char *key;
	json_t *range;

	json_object_foreach(document->members, key, range)
		wh_json_scan_check(&document->scanner, wh_document_part(document, key));
	return document->scanner.fault == WH_JSON_OK;
}

void wh_document_free(struct wh_document *document)
{
	json_decref(document->members);
	wh_buffer_free(&document->storage);
	free(document->path);
}
