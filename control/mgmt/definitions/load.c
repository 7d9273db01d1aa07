/* The import at the start. A directory's files count as one, so they may refer to each other. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "control/mgmt/account.h"
#include "control/mgmt/definitions/private.h"
#include "control/mgmt/lookup.h"

/* Owner: wh_definitions_load. */
struct files {
	struct wh_document *documents;
	size_t count;
};

static bool refuse(struct wh_desk *desk, const char *path, const char *why)
{
	wh_desk_log(desk, "cannot load definitions: %s: %s", path, why);
	return false;
}

static bool add_file(struct wh_desk *desk, struct files *files, const char *path)
{
	struct wh_document *more = reallocarray(files->documents, files->count + 1, sizeof(*more));

	if (more == NULL)
		return refuse(desk, path, strerror(errno));
	files->documents = more;

	struct wh_document *document = &more[files->count++];

	*document = (struct wh_document){ .path = strdup(path) };

	FILE *file = document->path != NULL ? fopen(path, "re") : NULL;

	if (file == NULL)
		return refuse(desk, path, strerror(errno));

	bool is_read = wh_document_read(document, file);

	fclose(file);
	return is_read || refuse(desk, path, document->outline.why);
}

static int is_json(const struct dirent *entry)
{
	const char *extension = strrchr(entry->d_name, '.');

	return entry->d_name[0] != '.' && extension != NULL && strcmp(extension, ".json") == 0;
}

static bool add_files(struct wh_desk *desk, struct files *files, const char *path)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_json, alphasort);
	bool is_well = true;

	if (count < 0 && errno == ENOTDIR)
		return add_file(desk, files, path);
	if (count < 0)
		return refuse(desk, path, strerror(errno));
	if (count == 0)
		wh_desk_log(desk, "definitions: %s has no .json files", path);
	for (int at = 0; at < count; at++) {
		char name[PATH_MAX + NAME_MAX + 1];

		snprintf(name, sizeof(name), "%s/%s", path, entries[at]->d_name);
		is_well = is_well && add_file(desk, files, name);
		free(entries[at]);
	}
	free(entries);
	return is_well;
}

static int digest_more(const char *text, size_t size, void *context)
{
	return EVP_DigestUpdate(context, text, size) == 1 ? 0 : -1;
}

static bool digest_text(EVP_MD_CTX *context, const char *text)
{
	return digest_more(text, strlen(text), context) == 0;
}

/* Takes the value. */
static bool digest_value(EVP_MD_CTX *context, json_t *value)
{
	bool is_well = value != NULL &&
		       json_dump_callback(value, digest_more, context,
					  JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY) == 0;

	json_decref(value);
	return is_well;
}

static bool digest_part(EVP_MD_CTX *context, struct wh_outline *outline, struct wh_bytes part)
{
	struct wh_bytes item = { 0 };

	if (!wh_outline_is_array(part))
		return digest_value(context, wh_outline_parse(outline, part));

	bool is_well = digest_text(context, "[");

	for (const char *comma = ""; is_well && wh_outline_next(outline, &part, &item); comma = ",")
		is_well = digest_text(context, comma) &&
			  digest_value(context, wh_outline_parse(outline, item));
	return is_well && outline->fault == WH_JSON_SOUND && digest_text(context, "]");
}

/* The first key in order that follows this one, or NULL. */
static const char *key_after(json_t *members, const char *previous)
{
	const char *key, *next = NULL;
	json_t *place;

	json_object_foreach(members, key, place) {
		if ((previous == NULL || strcmp(key, previous) > 0) &&
		    (next == NULL || strcmp(key, next) < 0))
			next = key;
	}
	return next;
}

/* As compact JSON with sorted keys. */
static bool digest_document(EVP_MD_CTX *context, struct wh_document *document)
{
	bool is_well = digest_text(context, "{");
	const char *key = NULL;

	for (const char *comma = ""; is_well && (key = key_after(document->members, key)) != NULL;
	     comma = ",")
		is_well = digest_text(context, comma) && digest_value(context, json_string(key)) &&
			  digest_text(context, ":") &&
			  digest_part(context, &document->outline, wh_document_part(document, key));
	return is_well && digest_text(context, "}");
}

/* Of what the files say, so that neither their layout nor their place counts. NULL on failure,
 * which the import then reports. */
static json_t *digest_of(const struct files *files)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool is_well = context != NULL && EVP_DigestInit(context, EVP_sha256()) == 1;
	uint8_t digest[EVP_MAX_MD_SIZE], text[2 * EVP_MAX_MD_SIZE];
	unsigned size;

	for (size_t at = 0; at < files->count; at++)
		is_well = is_well && digest_document(context, &files->documents[at]);
	is_well = is_well && EVP_DigestFinal(context, digest, &size) == 1;
	EVP_MD_CTX_free(context);
	return is_well ? json_stringn((const char *)text,
				      (size_t)EVP_EncodeBlock(text, digest, (int)size))
		       : NULL;
}

static bool is_last_loaded(struct wh_desk *desk, const json_t *digest)
{
	struct wh_result result;
	json_t *rows = wh_lookup_rows(desk, json_pack("{ss}", "command", "show_digest"), &result);
	bool is_same = json_equal(digest, json_object_get(json_array_get(rows, 0), "digest"));

	json_decref(rows);
	return is_same;
}

/* The digest comes last, so an import that is cut short is repeated. It is kept whatever the
 * settings, so it is right from the first start that goes by it. */
static bool import(struct wh_desk *desk, const struct files *files, json_t *digest,
		   struct wh_import_options options)
{
	struct wh_result result;
	json_t *warnings =
		wh_import_documents(desk, options, files->documents, files->count, &result);

	for (size_t at = 0; at < json_array_size(warnings); at++)
		wh_desk_log(desk, "definitions: %s",
			    json_string_value(json_array_get(warnings, at)));
	if (warnings != NULL)
		result = wh_desk_call(
			desk, json_pack("{ss sO*}", "command", "put_digest", "digest", digest));
	if (!wh_result_is_good(&result))
		wh_desk_log(desk, "cannot load definitions: %s", result.text);
	json_decref(warnings);
	return wh_result_is_good(&result);
}

bool wh_definitions_load(struct wh_desk *desk, const char *path, struct wh_import_options options,
			 bool skips_unchanged)
{
	struct files files = { 0 };

	wh_desk_open_account(desk);

	bool is_well = add_files(desk, &files, path);
	json_t *digest = is_well ? digest_of(&files) : NULL;

	if (is_well && skips_unchanged && is_last_loaded(desk, digest)) {
		wh_desk_log(desk, "the definitions in %s are unchanged, and are not loaded again",
			    path);
	} else if (is_well) {
		is_well = import(desk, &files, digest, options);
		if (is_well)
			wh_desk_log(desk, "loaded the definitions in %s", path);
	}
	json_decref(digest);
	while (files.count > 0)
		wh_document_free(&files.documents[--files.count]);
	free(files.documents);
	wh_account_settle();
	return is_well;
}
