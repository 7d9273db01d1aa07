/* An import has two halves. The first walks the entries, checks each against the broker and those
 * before it, and only adds to a plan. The second carries the plan out. Only the entry at hand is
 * a tree of JSON. */
#pragma once

#include "control/mgmt/definitions.h"
#include "control/mgmt/definitions/file.h"
#include "control/mgmt/definitions/inventory.h"
#include "dataplane/amqp/method.h"
#include "dataplane/amqp/reply.h"

#define WH_ARGUMENTS_BYTES_MAX (128 * WH_KIB) /* the largest frame */

/* What entries refer to. Users and virtual hosts belong to the virtual host "". */
enum wh_kind {
	WH_KIND_VHOST,
	WH_KIND_USER,
	WH_KIND_POLICY,
	WH_KIND_OPERATOR_POLICY,
	WH_KIND_POLICY_COUNT, /* of both, under the empty name */
	WH_KIND_EXCHANGE,
	WH_KIND_QUEUE,
	WH_KIND_BINDING,
	WH_KINDS
};

/* A command or a declaration of the plan. Owner: its import. */
struct wh_step {
	wh_place vhost; /* its item, or 0 for a command */
	wh_place value; /* the request, or the entry */
	enum wh_method_id id;
};

/* Owner: the thread that imports. */
struct wh_import {
	struct wh_desk *desk;
	struct wh_result *result;
	json_t *only_vhost; /* or NULL */
	bool skips_unenforceable;
	json_t *status; /* of the broker, before the import */

	/* By virtual host and name, what there will be, or `false` for what is left out. */
	struct wh_inventory inventory;
	json_t *any_vhost; /* that exists */
	size_t added[WH_KINDS];

	json_t *warnings;
	json_t *unenforceable; /* the same, for what fails the import unless it may be skipped */
	size_t unenforceable_count;
	json_t *remark_counts; /* by their wording: how many there are, and one that is not kept */
	struct wh_buffer steps;
	size_t entry_cost; /* of the largest, as a tree */
	size_t helpers;    /* the threads that there is room for, to declare */
	bool lacks_room;

	/* The entry at hand. `entry` is a copy in today's form, with the defaults filled in. */
	const char *file, *section;
	bool is_own_export; /* its file was written by wirehare */
	size_t index;
	json_t *entry;
	json_t *found;       /* an array that keeps what has been looked up for it */
	json_t *first_vhost; /* that an entry has named */

	uint8_t tables[2][WH_ARGUMENTS_BYTES_MAX];
};

enum wh_field_type {
	WH_FIELD_ANY,
	WH_FIELD_TEXT,
	WH_FIELD_NAME, /* text that fits a short string */
	WH_FIELD_VHOST,
	WH_FIELD_ON,  /* a boolean that is true if absent */
	WH_FIELD_OFF, /* and one that is false */
	WH_FIELD_INTEGER,
	WH_FIELD_OBJECT,
	WH_FIELD_TAGS,
};

/* Constant. A list of them ends with a NULL name. */
struct wh_field {
	const char *name;
	enum wh_field_type type;
	bool is_required;
};

#define WH_FIELDS(...) ((const struct wh_field[]){ __VA_ARGS__, { NULL } })

/* Constant: one of the document's arrays. `plan` returns false once it has refused the entry. */
struct wh_section {
	const char *name;
	bool is_global; /* no part of one virtual host's definitions */
	bool (*plan)(struct wh_import *import);
	const struct wh_field *fields;
};

extern const struct wh_section wh_section_vhosts, wh_section_users, wh_section_permissions,
	wh_section_topic_permissions, wh_section_parameters, wh_section_global_parameters,
	wh_section_policies, wh_section_exchanges, wh_section_queues, wh_section_bindings;

/* import.c */
json_t *wh_import_documents(struct wh_desk *desk, struct wh_import_options options,
			    struct wh_document *documents, size_t count, struct wh_result *result);

/* export.c. A listing with these columns, which end with NULL. */
struct wh_result wh_definitions_list(struct wh_desk *desk, const char *command, const char *vhost,
				     const char *const *columns);

#define WH_NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* policies.c. The queue types that RabbitMQ passes over for a policy with these keys, as an array
 * of words for "apply-to" that the caller owns. */
json_t *wh_definitions_passed_over(const json_t *definition);

/* Returns how many policies of both kinds the virtual host has with it. */
size_t wh_import_note_policy(struct wh_import *import, enum wh_kind kind, const json_t *vhost,
			     struct wh_bytes name);

/* Plans the entry at hand as an operator policy. */
bool wh_plan_operator_policy(struct wh_import *import);

/* access.c. Both take the entry at hand. The first plans what a virtual host's own export says of
 * it, and the second takes the limits that this broker lacks out of the entry's. */
bool wh_plan_vhost_headings(struct wh_import *import, const json_t *document);
void wh_entry_sift_limits(struct wh_import *import, const char *const *known);

/* entry.c */

bool wh_entry_read(struct wh_import *import, const struct wh_section *section, json_t *original);

/* Both say which entry it is. The first returns false, and the second true. */
bool wh_entry_refuse(struct wh_import *import, const char *format, ...) WH_PRINTF(2, 3);
bool wh_entry_warn(struct wh_import *import, const char *format, ...) WH_PRINTF(2, 3);

/* For what cannot be left out without losing messages or lifting a restriction. It returns true,
 * so that the operator hears of all such things at once. */
bool wh_entry_cannot_enforce(struct wh_import *import, const char *format, ...) WH_PRINTF(2, 3);

/* Says how many warnings of each kind were not kept. */
void wh_import_sum_up_warnings(struct wh_import *import);

/* Plans a command with those of the entry's fields that are there, if it passes the vetting. */
bool wh_entry_plan_command(struct wh_import *import, const char *command,
			   const char *const *fields);

static inline json_t *wh_entry_get(const struct wh_import *import, const char *field)
{
	return json_object_get(import->entry, field);
}

static inline struct wh_bytes wh_entry_bytes(const struct wh_import *import, const char *field)
{
	return wh_json_bytes(wh_entry_get(import, field));
}

static inline bool wh_json_is(const json_t *string, const char *text)
{
	return wh_bytes_equal(wh_json_bytes(string), wh_text(text));
}

/* `vhost` may be NULL, and `what` is borrowed. What is found lasts as long as the entry at hand,
 * and lacks "vhost" and the fields that are false or empty. */
json_t *wh_import_find(struct wh_import *import, enum wh_kind kind, const json_t *vhost,
		       struct wh_bytes name);
void wh_import_note(struct wh_import *import, enum wh_kind kind, const json_t *vhost,
		    struct wh_bytes name, const json_t *what);

/* Plans the entry at hand as a declaration, and notes it unless it is a binding. */
void wh_entry_plan_declaration(struct wh_import *import, enum wh_kind kind, enum wh_method_id id);

/* declare.c. The steps are one virtual host's, with the bindings last. */
bool wh_import_declare(struct wh_import *import, const struct wh_step *steps, size_t count,
		       struct wh_error *error);

static inline bool wh_is_binding(enum wh_method_id id)
{
	return id == WH_QUEUE_BIND || id == WH_EXCHANGE_BIND;
}

/* topology.c */

/* The method borrows from the entry and from `table`. False if the arguments do not fit. */
bool wh_import_method(enum wh_method_id id, const json_t *entry,
		      uint8_t table[WH_ARGUMENTS_BYTES_MAX], struct wh_method *method);
