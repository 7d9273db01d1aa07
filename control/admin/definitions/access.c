/* Plans virtual hosts, users and permissions. */
#include "control/admin/definitions/private.h"

/* In base64, of four bytes of salt and the digest. */
#define MD5_HASH_CHARACTERS 28
#define SHA512_HASH_CHARACTERS 92

static bool plan_vhost(struct wh_import *import)
{
	json_t *metadata = wh_entry_get(import, "metadata"), *name = wh_entry_get(import, "name");

	json_object_update_missing(import->entry, metadata);

	const json_t *type = wh_entry_get(import, "default_queue_type");
	const json_t *limits = wh_entry_get(import, "limits");

	if (json_is_string(type) && !wh_json_is(type, "classic") && !wh_json_is(type, "undefined"))
		wh_entry_warn(import,
			      "the default queue type '%s' is ignored, so clients must give "
			      "x-queue-type when they declare such a queue",
			      json_string_value(type));
	if (json_object_size(limits) + json_array_size(limits) > 0)
		wh_entry_warn(import, "its limits are not enforced");
	if (json_is_true(wh_entry_get(import, "protected_from_deletion")))
		wh_entry_warn(import, "it is not protected from deletion");
	if (!wh_entry_plan_command(import, "put_vhost", WH_NAMES("name", "description", "tags")))
		return false;
	if (wh_import_find(import, WH_KIND_VHOST, NULL, wh_json_bytes(name)) == NULL) {
		wh_import_note(import, WH_KIND_VHOST, NULL, wh_json_bytes(name), json_true());
		wh_import_note_standard_exchanges(import, name);
		import->added[WH_KIND_VHOST]++;
	}
	return true;
}

const struct wh_section wh_section_vhosts = {
	"vhosts", true, plan_vhost,
	WH_FIELDS({ "name", WH_FIELD_TEXT, true }, { "description", WH_FIELD_TEXT },
		  { "tags", WH_FIELD_TAGS }, { "metadata", WH_FIELD_OBJECT },
		  { "default_queue_type" }, { "limits" })
};

/* Exports from before RabbitMQ 3.6.1 do not name it. */
static const char *algorithm_of(struct wh_bytes hash)
{
	if (hash.size == MD5_HASH_CHARACTERS)
		return "rabbit_password_hashing_md5";
	return hash.size == SHA512_HASH_CHARACTERS ? "rabbit_password_hashing_sha512"
						   : "rabbit_password_hashing_sha256";
}

static bool plan_user(struct wh_import *import)
{
	struct wh_bytes name = wh_entry_bytes(import, "name");
	struct wh_bytes hash = wh_entry_bytes(import, "password_hash");

	if (wh_entry_get(import, "password") != NULL && hash.size > 0)
		return wh_entry_refuse(import, "it has both \"password\" and \"password_hash\"");
	if (wh_entry_get(import, "password") != NULL)
		json_object_del(import->entry, "password_hash");
	if (wh_entry_get(import, "password_hash") == NULL)
		json_object_del(import->entry, "hashing_algorithm");
	else if (wh_entry_get(import, "hashing_algorithm") == NULL)
		json_object_set_new(import->entry, "hashing_algorithm",
				    json_string(algorithm_of(hash)));
	if (json_object_size(wh_entry_get(import, "limits")) > 0)
		wh_entry_warn(import, "its limits are not enforced");
	import->added[WH_KIND_USER] += wh_import_find(import, WH_KIND_USER, NULL, name) == NULL;
	wh_import_note(import, WH_KIND_USER, NULL, name, json_true());
	return wh_entry_plan_command(
		import, "put_user",
		WH_NAMES("name", "password", "password_hash", "hashing_algorithm", "tags"));
}

const struct wh_section wh_section_users = {
	"users", true, plan_user,
	WH_FIELDS({ "name", WH_FIELD_TEXT, true }, { "password", WH_FIELD_TEXT },
		  { "password_hash", WH_FIELD_TEXT }, { "hashing_algorithm", WH_FIELD_TEXT },
		  { "tags", WH_FIELD_TAGS }, { "limits", WH_FIELD_OBJECT })
};

static bool plan_permission(struct wh_import *import)
{
	if (wh_import_find(import, WH_KIND_USER, NULL, wh_entry_bytes(import, "user")) == NULL)
		return wh_entry_refuse(import,
				       "that user is neither in the definitions nor on the broker");
	return wh_entry_plan_command(import, "put_permission",
				     WH_NAMES("vhost", "user", "configure", "write", "read"));
}

const struct wh_section wh_section_permissions = {
	"permissions", true, plan_permission,
	WH_FIELDS({ "user", WH_FIELD_TEXT, true }, { "vhost", WH_FIELD_VHOST },
		  { "configure", WH_FIELD_TEXT, true }, { "write", WH_FIELD_TEXT, true },
		  { "read", WH_FIELD_TEXT, true })
};

static bool skip_topic_permission(struct wh_import *import)
{
	return wh_entry_warn(import,
			     "skipped: there are no topic permissions, so this user is not held to "
			     "any routing keys on exchange '%.*s'",
			     WH_BYTES_ARGS(wh_entry_bytes(import, "exchange")));
}

const struct wh_section wh_section_topic_permissions = {
	"topic_permissions", true, skip_topic_permission,
	WH_FIELDS({ "user" }, { "vhost" }, { "exchange" }, { "write" }, { "read" })
};
