/* The import at the start. A directory's files count as one, so they may refer to each other. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "control/admin/definitions/file.h"
#include "control/admin/definitions/private.h"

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

bool wh_definitions_load(struct wh_desk *desk, const char *path)
{
	json_t *documents = json_object(), *warnings = NULL;
	struct wh_result result;

	if (add_files(desk, documents, path)) {
		warnings = wh_import_documents(desk, NULL, documents, &result);
		if (warnings == NULL)
			wh_desk_log(desk, "cannot load definitions: %s", result.text);
	}

	bool is_loaded = warnings != NULL;

	for (size_t at = 0; at < json_array_size(warnings); at++)
		wh_desk_log(desk, "definitions: %s",
			    json_string_value(json_array_get(warnings, at)));
	if (is_loaded)
		wh_desk_log(desk, "loaded the definitions in %s", path);
	json_decref(warnings);
	json_decref(documents);
	return is_loaded;
}
