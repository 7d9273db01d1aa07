/* The import at the start. A directory's files count as one, so they may refer to each other. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "control/admin/definitions/file.h"
#include "control/admin/definitions/private.h"
#include "control/admin/lookup.h"

static bool add_file(struct wh_desk *desk, json_t *documents, const char *path)
{
	char why[WH_DEFINITIONS_WHY_BYTES];
	FILE *file = fopen(path, "re");
	json_t *document = file != NULL ? wh_definitions_read(file, why) : NULL;

	if (document == NULL)
		wh_desk_log(desk, "cannot load definitions: %s: %s", path,
			    file != NULL ? why : strerror(errno));
	if (file != NULL)
		fclose(file);
	return json_object_set_new_nocheck(documents, path, document) == 0;
}

static int is_json(const struct dirent *entry)
{
	const char *extension = strrchr(entry->d_name, '.');

	return entry->d_name[0] != '.' && extension != NULL && strcmp(extension, ".json") == 0;
}

static bool add_files(struct wh_desk *desk, json_t *documents, const char *path)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_json, alphasort);
	bool is_well = true;

	if (count < 0 && errno == ENOTDIR)
		return add_file(desk, documents, path);
	if (count < 0) {
		wh_desk_log(desk, "cannot load definitions: %s: %s", path, strerror(errno));
		return false;
	}
	if (count == 0)
		wh_desk_log(desk, "definitions: %s has no .json files", path);
	for (int at = 0; at < count; at++) {
		char name[PATH_MAX + NAME_MAX + 1];

		snprintf(name, sizeof(name), "%s/%s", path, entries[at]->d_name);
		is_well = is_well && add_file(desk, documents, name);
		free(entries[at]);
	}
	free(entries);
	return is_well;
}

static int digest_more(const char *text, size_t size, void *context)
{
	return EVP_DigestUpdate(context, text, size) == 1 ? 0 : -1;
}

/* Of what the files say, so that neither their layout nor their place counts. NULL on failure. */
static json_t *digest_of(json_t *documents)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool is_well = context != NULL && EVP_DigestInit(context, EVP_sha256()) == 1;
	uint8_t digest[EVP_MAX_MD_SIZE], text[2 * EVP_MAX_MD_SIZE];
	const char *path;
	json_t *document;
	unsigned size;

	json_object_foreach(documents, path, document)
		is_well = is_well && json_dump_callback(document, digest_more, context,
							JSON_COMPACT | JSON_SORT_KEYS) == 0;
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
static bool import(struct wh_desk *desk, json_t *documents, json_t *digest,
		   struct wh_import_options options)
{
	struct wh_result result;
	json_t *warnings = wh_import_documents(desk, options, documents, &result);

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
	json_t *documents = json_object();
	bool is_well = add_files(desk, documents, path);
	json_t *digest = is_well ? digest_of(documents) : NULL;

	if (is_well && skips_unchanged && is_last_loaded(desk, digest)) {
		wh_desk_log(desk, "the definitions in %s are unchanged, and are not loaded again",
			    path);
	} else if (is_well) {
		is_well = import(desk, documents, digest, options);
		if (is_well)
			wh_desk_log(desk, "loaded the definitions in %s", path);
	}
	json_decref(digest);
	json_decref(documents);
	return is_well;
}
