/* Builds the report as JSON, and derives the text form from that. */
#include "control/cmd/ctl/check_report.h"

#include <err.h>
#include <stdio.h>
#include <sysexits.h>

#include "control/mgmt/json.h"

static json_t *number(uint64_t value)
{
	return json_integer((json_int_t)WH_MIN(value, INT64_MAX));
}

static json_t *queue_row(const struct wh_fsck_definition *queue)
{
	return json_pack("{s:o, s:o, s:o, s:o, s:o, s:b, s:o}", "name",
			 wh_json_text(queue->method.queue), "messages",
			 number(queue->readable.count), "message_bytes",
			 number(queue->readable.body_bytes), "redelivered",
			 number(queue->redelivered), "lost", number(queue->lost), "definition_lost",
			 queue->is_placeholder, "vhost", wh_json_text(queue->method.virtual_host));
}

static json_t *dropped_row(const struct wh_fsck_definition *definition)
{
	const struct wh_method *method = &definition->method;
	const char *why = definition->why_dropped;

	switch (method->id) {
	case WH_QUEUE_DECLARE:
		return json_pack("{s:s, s:o, s:s}", "kind", "queue", "name",
				 wh_json_text(method->queue), "why", why);
	case WH_EXCHANGE_DECLARE:
		return json_pack("{s:s, s:o, s:s}", "kind", "exchange", "name",
				 wh_json_text(method->exchange), "why", why);
	case WH_QUEUE_BIND:
	case WH_EXCHANGE_BIND:
		return json_pack("{s:s, s:o, s:o, s:o, s:s}", "kind", "binding", "source",
				 wh_json_text(method->exchange), "destination",
				 wh_json_text(method->id == WH_QUEUE_BIND ? method->queue
									  : method->destination),
				 "routing_key", wh_json_text(method->routing_key), "why", why);
	default:
		return json_pack("{s:s, s:s}", "kind", "definition", "why", why);
	}
}

static json_t *damage_row(const struct wh_fsck_damage *damage, const struct wh_idmap *queues)
{
	char file[WH_DISK_NAME_BYTES];
	json_t *losses = json_array();

	for (size_t at = 0; at < damage->losses.count; at++) {
		const struct wh_fsck_loss *loss = damage->losses.items[at];
		const struct wh_fsck_definition *queue = wh_idmap_get(queues, loss->queue_id);

		json_array_append_new(
			losses, json_pack("{s:o, s:o}", "queue", wh_json_text(queue->method.queue),
					  "messages_max", number(loss->messages_max)));
	}
	wh_store_file_name(file, damage->at.segment);
	return json_pack("{s:s, s:o, s:s, s:o}", "file", file, "offset", number(damage->at.offset),
			 "what", damage->what, "costs", losses);
}

static json_t *make_report(const struct wh_fsck *fsck, const char *salvage_path)
{
	const struct wh_vector *damages = &fsck->damages, *definitions = &fsck->definitions;
	json_t *queues = json_array(), *dropped = json_array(), *damage = json_array();
	struct wh_idmap queues_by_id = { 0 };
	uint64_t exchanges = 0, bindings = 0, messages = 0, lost = 0;

	for (size_t at = 0; at < definitions->count; at++) {
		struct wh_fsck_definition *definition = definitions->items[at];

		messages += definition->readable.count;
		lost += definition->lost;
		if (definition->why_dropped != NULL) {
			json_array_append_new(dropped, dropped_row(definition));
		} else if (definition->method.id == WH_QUEUE_DECLARE) {
			json_array_append_new(queues, queue_row(definition));
			wh_idmap_put(&queues_by_id, fsck->heap, definition->store_id, definition);
		} else if (definition->method.id == WH_EXCHANGE_DECLARE) {
			exchanges++;
		} else if (definition->method.id != WH_NO_METHOD) {
			bindings++;
		}
	}
	for (size_t at = 0; at < damages->count; at++)
		json_array_append_new(damage, damage_row(damages->items[at], &queues_by_id));
	return json_pack("{s:o, s:b, s:b, s:b, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o?}",
			 "directory", wh_json_text(wh_text(fsck->recovery.disk->path)), "sound",
			 damages->count == 0, "torn_tail", fsck->recovery.torn, "rebuilt",
			 fsck->is_rebuilt, "exchanges", number(exchanges), "bindings",
			 number(bindings), "messages", number(messages), "lost", number(lost),
			 "queues", queues, "damage", damage, "dropped", dropped, "salvaged_to",
			 salvage_path != NULL ? wh_json_text(wh_text(salvage_path)) : NULL);
}

static void add_membership(json_t *report, const struct wh_ctl_membership *membership)
{
	const struct wh_member *member = &membership->member;

	if (member->cluster != 0)
		json_object_set_new(report, "member",
				    json_pack("{s:s, s:o, s:b}", "node", member->name, "epoch",
					      number(member->epoch), "joining",
					      member->is_joining != 0));
	if (!membership->is_damaged)
		return;
	json_object_set_new(report, "sound", json_false());
	json_array_insert_new(json_object_get(report, "damage"), 0,
			      json_pack("{s:s, s:i, s:s, s:[]}", "file", WH_MEMBER_NAME, "offset",
					0, "what", "it is malformed or unreadable", "costs"));
}

/* Prints the text, with each {key} replaced by the object's value. */
static void print_template(const json_t *object, const char *text)
{
	for (const char *open; (open = strchr(text, '{')) != NULL; text = strchr(open, '}') + 1) {
		printf("%.*s", (int)(open - text), text);
		wh_ctl_print_value(json_object_getn(object, open + 1, strcspn(open + 1, "}")));
	}
	fputs(text, stdout);
}

static void print_losses(const json_t *report)
{
	size_t at, loss_at;
	json_t *row, *loss;

	json_array_foreach(json_object_get(report, "damage"), at, row) {
		print_template(row, "damage: {file} at offset {offset}: {what}\n");
		json_array_foreach(json_object_get(row, "costs"), loss_at, loss) {
			print_template(loss, "  it costs queue '{queue}' up to {messages_max} of "
					     "its messages\n");
		}
	}
	json_array_foreach(json_object_get(report, "dropped"), at, row) {
		if (json_object_get(row, "source") != NULL)
			print_template(
				row,
				"dropped: the binding from '{source}' to '{destination}' with key "
				"'{routing_key}': {why}\n");
		else if (json_object_get(row, "name") != NULL)
			print_template(row, "dropped: {kind} '{name}': {why}\n");
		else
			print_template(row, "dropped: a {kind}: {why}\n");
	}
	json_array_foreach(json_object_get(report, "queues"), at, row) {
		if (wh_json_get_bool(row, "definition_lost"))
			print_template(
				row,
				"lost: the definition of a queue. '{name}' stands in for it\n");
	}
}

static void print_membership(const json_t *report)
{
	const json_t *member = json_object_get(report, "member");

	if (member == NULL)
		return;
	print_template(member,
		       "This is the copy of the cluster's node '{node}', as of epoch {epoch}.\n");
	if (wh_json_get_bool(member, "joining"))
		puts("The node was still joining, so the copy is partial: what is missing from it "
		     "is\nno loss, and it must not stand in for the cluster's store.");
}

static void print_summary(const struct wh_fsck *fsck, const json_t *report, bool is_salvaged)
{
	bool is_sound = wh_json_get_bool(report, "sound");

	if (fsck->recovery.torn)
		puts("The last write was torn, as by a crash, and is dropped. That is no damage.");
	print_template(report,
		       "In all: exchanges {exchanges}, bindings {bindings}, messages {messages}, "
		       "lost {lost}.\n");
	if (fsck->is_rebuilt)
		puts("Those counts are estimates: what is damaged may have held more "
		     "messages, and\ndefinitions. Acked messages and deleted definitions may "
		     "have come back, and all\nmessages count as redelivered.");
	print_template(report, is_sound ? "The store in {directory} is sound.\n"
					: "The store in {directory} is damaged.\n");
	if (!is_sound && fsck->recovery.has_member)
		puts("If the cluster has a primary, move the directory aside, and the node will "
		     "join\nanew. A salvaged store is no part of the cluster.");
	if (is_salvaged)
		print_template(
			report,
			"What can be read is now in {salvaged_to}. Give that as --data-dir.\n");
	else if (!is_sound)
		puts("To copy what can be read to a new store, add --salvage NEW_DIR.");
}

static void print_answer(json_t *answer, const struct wh_ctl_format *format)
{
	if (answer == NULL)
		errx(EX_OSERR, "out of memory");
	wh_ctl_print(answer, format);
	json_decref(answer);
}

static bool has_other_vhosts(const json_t *queues)
{
	for (size_t at = 0; at < json_array_size(queues); at++) {
		if (!wh_json_is(json_object_get(json_array_get(queues, at), "vhost"), "/"))
			return true;
	}
	return false;
}

void wh_ctl_report(const struct wh_fsck *fsck, const struct wh_ctl_membership *membership,
		   const char *salvage_path, const struct wh_ctl_format *format)
{
	json_t *report = make_report(fsck, salvage_path);
	json_t *queues = json_object_get(report, "queues");

	add_membership(report, membership);
	if (format->json) {
		print_answer(json_pack("{s:O}", "fields", report), format);
	} else {
		print_answer(json_pack("{s:[ssssss*], s:O}", "columns", "name", "messages",
				       "message_bytes", "redelivered", "lost",
				       has_other_vhosts(queues) ? "vhost" : NULL, "rows", queues),
			     format);
		print_losses(report);
		print_membership(report);
		if (!format->quiet)
			print_summary(fsck, report, salvage_path != NULL);
	}
	json_decref(report);
}
