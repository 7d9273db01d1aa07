#include "control/mgmt/command.h"

#include <openssl/rand.h>

#include "control/command/columns.h"
#include "control/meta/limits.h"
#include "control/meta/password.h"
#include "control/meta/policy.h"
#include "control/meta/topic_permission.h"
#include "control/mgmt/json.h"

static const struct form {
	const char *name, *needed, *allowed;
} forms[] = {
#define COMMAND(constant, name, needed, allowed) { name, needed, allowed },
#include "control/command/commands.def"
#undef COMMAND
};

#define invalid(result, ...) (wh_result_fail(result, WH_INVALID, __VA_ARGS__), false)

/* Takes the next of some words that spaces separate. Empty at the end. */
static struct wh_bytes next_word(const char **words)
{
	struct wh_bytes word = wh_bytes_of(*words, strcspn(*words, " "));

	*words += word.size + ((*words)[word.size] == ' ');
	return word;
}

static bool is_among(const char *key, const char *words)
{
	while (*words != '\0') {
		if (wh_bytes_equal(next_word(&words), wh_text(key)))
			return true;
	}
	return false;
}

static bool is_array_of_strings(const json_t *value)
{
	for (size_t at = 0; at < json_array_size(value); at++) {
		if (!json_is_string(json_array_get(value, at)))
			return false;
	}
	return json_is_array(value);
}

/* Returns NULL, or what the value should have been. */
static const char *vet_type(const char *key, const json_t *value)
{
	if (is_among(key, "columns tags passes_over"))
		return is_array_of_strings(value) ? NULL : "an array of strings";
	if (is_among(key, "definition limits"))
		return json_is_object(value) ? NULL : "an object";
	if (is_among(key, "priority count bytes held"))
		return json_is_integer(value) ? NULL : "an integer";
	if (is_among(key, "if_empty if_unused if_absent if_present from_loopback "
			  "protected_from_deletion"))
		return json_is_boolean(value) ? NULL : "true or false";
	if (is_among(key, "name vhost user queue source destination exchange"))
		return json_is_string(value) && json_string_length(value) <= WH_SHORTSTR_MAX
			       ? NULL
			       : "a string: no name is longer than 255 bytes";
	return json_is_string(value) ? NULL : "a string";
}

static bool vet_form(const struct form *form, const json_t *request, struct wh_result *result)
{
	const char *key;
	json_t *value;

	for (const char *words = form->needed; *words != '\0';) {
		struct wh_bytes word = next_word(&words);

		if (json_object_getn(request, (const char *)word.data, word.size) == NULL)
			return invalid(result, "'%.*s' is missing", WH_BYTES_ARGS(word));
	}
	json_object_foreach((json_t *)request, key, value) {
		if (!is_among(key, "command") && !is_among(key, form->needed) &&
		    !is_among(key, form->allowed))
			return invalid(result, "%s takes no '%s'", form->name, key);
		if (vet_type(key, value) != NULL)
			return invalid(result, "'%s' must be %s", key, vet_type(key, value));
	}
	return true;
}

static bool choose_columns(const json_t *names, struct wh_msg_command *msg,
			   struct wh_result *result)
{
	const struct wh_column *all = wh_columns_of(msg->command);

	if (json_array_size(names) > WH_COLUMNS_MAX)
		return invalid(result, "a listing has at most %d columns", WH_COLUMNS_MAX);
	for (uint8_t at = 0; names == NULL && all[at].name != NULL; at++)
		msg->columns[msg->column_count++] = at;
	for (size_t index = 0; index < json_array_size(names); index++) {
		struct wh_bytes name = wh_json_bytes(json_array_get(names, index));
		uint8_t at = 0;

		while (all[at].name != NULL && !wh_bytes_equal(name, wh_text(all[at].name)))
			at++;
		if (all[at].name == NULL)
			return invalid(result, "%s has no column '%.*s'", forms[msg->command].name,
				       WH_BYTES_ARGS(name));
		/* A row has room for one table from a client. */
		if (memchr(msg->columns, at, msg->column_count) == NULL)
			msg->columns[msg->column_count++] = at;
	}
	return true;
}

/* Takes the pattern, which is NULL if it did not compile. */
static bool vet_compiled(struct wh_pattern *pattern, const char *key, const char *complaint,
			 struct wh_result *result)
{
	if (pattern == NULL)
		return invalid(result, "'%s' is not a valid regular expression: %s", key,
			       complaint);
	wh_pattern_free(pattern);
	return true;
}

static bool vet_pattern(struct wh_bytes table, const char *key, struct wh_result *result)
{
	char complaint[WH_PATTERN_COMPLAINT_BYTES];

	return vet_compiled(wh_pattern_compile(NULL, wh_field(table, key), complaint), key,
			    complaint, result);
}

static bool vet_topic_pattern(struct wh_bytes table, enum wh_right right, struct wh_result *result)
{
	char complaint[WH_PATTERN_COMPLAINT_BYTES];

	return vet_compiled(wh_topic_pattern_compile(NULL, table, right, complaint),
			    wh_right_names[right], complaint, result);
}

static bool vet_name(struct wh_bytes table, struct wh_result *result)
{
	struct wh_bytes name = wh_field(table, "name");

	return (name.size > 0 && memchr(name.data, '\0', name.size) == NULL) ||
	       invalid(result, "a name cannot be empty, or have a NUL in it");
}

static bool vet_targets(struct wh_bytes table, enum wh_policy_class policy_class,
			struct wh_result *result)
{
	struct wh_reader passed = wh_reader_of(wh_field_of(table, "passes_over", WH_VALUE_ARRAY));
	unsigned targets = wh_policy_targets(wh_field(table, "apply_to"));

	if (targets == 0)
		return invalid(result,
			       "'apply-to' must be all, queues, classic_queues, quorum_queues, "
			       "streams or exchanges");
	if (policy_class == WH_OPERATOR_POLICY && targets == WH_POLICY_EXCHANGE)
		return invalid(result, "an operator policy is for queues, and not for exchanges");
	while (passed.left.size > 0) {
		targets = wh_policy_targets(wh_read_value(&passed).bytes);
		if (targets != WH_POLICY_CLASSIC && targets != WH_POLICY_QUORUM)
			return invalid(result,
				       "'passes-over' may have classic_queues and quorum_queues");
	}
	return true;
}

static bool vet_policy(struct wh_bytes table, enum wh_policy_class policy_class,
		       struct wh_result *result)
{
	struct wh_bytes definition = wh_field_of(table, "definition", WH_VALUE_TABLE);
	struct wh_policy_effect effect;
	struct wh_table_entry entry;
	struct wh_error error;

	if (!vet_name(table, result) || !vet_targets(table, policy_class, result))
		return false;
	if (definition.size == 0)
		return invalid(result, "the policy's definition is empty");
	if (!wh_policy_read(definition, &effect, &error))
		return invalid(result, "%s", error.text + strlen("PRECONDITION_FAILED - "));
	for (struct wh_reader keys = wh_reader_of(definition); wh_table_next(&keys, &entry);) {
		if (wh_policy_key_of(entry.name, policy_class) == WH_POLICY_KEY_UNKNOWN)
			return invalid(result, "an operator policy cannot have the key '%.*s'",
				       WH_BYTES_ARGS(entry.name));
	}
	return vet_pattern(table, "pattern", result);
}

/* RabbitMQ's tools say "undefined" for a virtual host that has no default of its own. */
static bool vet_queue_type(struct wh_bytes type, struct wh_result *result)
{
	static const char *const types[] = { "classic", "quorum", "undefined", "", NULL };

	return wh_word_index(type, types) >= 0 ||
	       invalid(result, "the default queue type must be classic or quorum, not '%.*s'",
		       WH_BYTES_ARGS(type));
}

static bool vet_meaning(enum wh_command command, struct wh_bytes table, struct wh_result *result)
{
	switch (command) {
	case WH_COMMAND_PUT_VHOST:
		return vet_name(table, result) &&
		       vet_queue_type(wh_field(table, "default_queue_type"), result);
	case WH_COMMAND_PUT_USER:
		return vet_name(table, result);
	case WH_COMMAND_PUT_PERMISSION:
		return vet_pattern(table, "configure", result) &&
		       vet_pattern(table, "write", result) && vet_pattern(table, "read", result);
	case WH_COMMAND_PUT_TOPIC_PERMISSION:
		return vet_topic_pattern(table, WH_WRITE, result) &&
		       vet_topic_pattern(table, WH_READ, result);
	case WH_COMMAND_PUT_POLICY:
		return vet_policy(table, WH_REGULAR_POLICY, result);
	case WH_COMMAND_PUT_OPERATOR_POLICY:
		return vet_policy(table, WH_OPERATOR_POLICY, result);
	default:
		return true;
	}
}

/* Each limit becomes a parameter of its own, so that a "put" keeps those that it leaves out. */
static bool spread_limits(json_t *rest, enum wh_command command, struct wh_result *result)
{
	bool of_user = command == WH_COMMAND_PUT_USER;
	const char *const *known = of_user ? WH_USER_LIMITS : WH_VHOST_LIMITS;
	const char *listed = of_user ? WH_MAX_CONNECTIONS " and " WH_MAX_CHANNELS
				     : WH_MAX_CONNECTIONS ", " WH_MAX_QUEUES ", " WH_MAX_BYTES
							  " and " WH_MAX_PUBLISH_RATE;
	json_t *limits = json_object_get(rest, "limits"), *value;
	const char *name;

	json_object_foreach(limits, name, value) {
		if (wh_word_index(wh_text(name), known) < 0)
			return invalid(result, "the limits are %s, and not '%s'", listed, name);
		if (!json_is_integer(value) && !json_is_null(value))
			return invalid(result, "'%s' must be an integer", name);
	}
	if (limits != NULL && json_object_update(rest, limits) != 0)
		return invalid(result, "there is no memory for the limits");
	json_object_del(rest, "limits");
	return true;
}

/* Leaves both the hash and its algorithm in `rest`, or neither. */
static bool settle_password(json_t *rest, struct wh_result *result)
{
	const json_t *password = json_object_get(rest, "password");
	const json_t *given = json_object_get(rest, "password_hash");
	const json_t *named = json_object_get(rest, "hashing_algorithm");
	const char *algorithm =
		named != NULL ? wh_password_algorithm(wh_json_bytes(named)) : WH_DEFAULT_HASHING;
	uint8_t buffer[WH_PASSWORD_HASH_BYTES];
	struct wh_bytes hash = wh_json_bytes(given);
	uint32_t salt;

	if (algorithm == NULL)
		return invalid(result,
			       "'hashing_algorithm' must be rabbit_password_hashing_sha256, "
			       "_sha512 or _md5");
	if (password != NULL && given != NULL)
		return invalid(result, "give a password or its hash, not both");
	if (!wh_password_hash_is_valid(wh_text(algorithm), hash))
		return invalid(result, "the password's hash is not one of %s", algorithm);
	if (RAND_bytes((unsigned char *)&salt, sizeof(salt)) != 1)
		return invalid(result, "there is no randomness for a salt");
	if (wh_json_bytes(password).size > 0)
		hash = wh_password_hash(wh_text(algorithm), salt, wh_json_bytes(password), buffer);
	json_object_del(rest, "hashing_algorithm");
	if (password != NULL || given != NULL) {
		json_object_set_new(rest, "password_hash", wh_json_text(hash));
		json_object_set_new(rest, "hashing_algorithm", json_string(algorithm));
	}
	json_object_del(rest, "password");
	return true;
}

static bool write_parameters(const json_t *request, enum wh_command command,
			     struct wh_writer *parameters, struct wh_result *result)
{
	json_t *rest = json_copy((json_t *)request);
	bool is_sound = spread_limits(rest, command, result) &&
			(command != WH_COMMAND_PUT_USER || settle_password(rest, result));

	json_object_del(rest, "command");
	json_object_del(rest, "columns");
	wh_json_write_table(parameters, rest);
	json_decref(rest);
	if (is_sound && (rest == NULL || parameters->failed ||
			 wh_table_depth(wh_written(parameters)) > WH_TABLE_DEPTH_MIN))
		return invalid(result,
			       "the request is larger than %zu bytes, or is nested too deep",
			       WH_PARAMETERS_BYTES_MAX);
	return is_sound;
}

bool wh_command_encode(const json_t *request, struct wh_msg_command *msg,
		       struct wh_writer *parameters, struct wh_result *result)
{
	struct wh_bytes name = wh_json_bytes(json_object_get(request, "command"));

	*msg = (struct wh_msg_command){ 0 };
	while (msg->command < WH_COMMANDS &&
	       !wh_bytes_equal(name, wh_text(forms[msg->command].name)))
		msg->command++;
	if (msg->command == WH_COMMANDS)
		return invalid(result, "there is no command '%.*s'", WH_BYTES_ARGS(name));
	return vet_form(&forms[msg->command], request, result) &&
	       choose_columns(json_object_get(request, "columns"), msg, result) &&
	       write_parameters(request, msg->command, parameters, result) &&
	       vet_meaning(msg->command, wh_written(parameters), result);
}

bool wh_command_vet(const json_t *request, struct wh_result *result)
{
	uint8_t buffer[WH_PARAMETERS_BYTES_MAX];
	struct wh_writer parameters = wh_writer_of(buffer, sizeof(buffer));
	struct wh_msg_command msg;

	return wh_command_encode(request, &msg, &parameters, result);
}
