/* The settings while they are being read, and where each came from.
 *
 * The command line is read first. The file's keys then fill in what it left open (keys.c), the
 * environment has its say (environment.c), the keys that make up one setting between them are
 * combined (combine.c), and settings.c adds the defaults and checks the whole. */
#pragma once

#include "control/cmd/common/command_line.h"
#include "control/cmd/config/file.h"
#include "control/cmd/wirehare/settings.h"

#define WH_OPTIONS_MAX 96
#define WH_EAL_ARGUMENTS_MAX 64
#define WH_MEMORY_BYTES_MIN (16 * WH_MIB)
#define WH_MEMORY_BYTES_MAX (WH_KIB * WH_GIB)

/* The `ip` and `port` keys of an HTTP listener. Owner: its draft. */
struct wh_draft_endpoint {
	const char *ip;
	uint64_t port;
};

/* Owner: the main thread. */
struct wh_draft {
	struct wh_settings settings; /* first, and so is its NIC: setters take any of the three */
	struct wh_config_file file;
	bool only_checks, only_lists_keys, is_in_memory;

	/* For each row of the table. */
	bool typed[WH_OPTIONS_MAX];                         /* on the command line */
	const struct wh_config_line *lines[WH_OPTIONS_MAX]; /* that set it, unless it was typed */

	const struct wh_config_line *line; /* that is being applied */

	/* What only the file can say. */
	struct wh_draft_endpoint http, https, metrics;
	uint64_t total_memory_bytes;
	double memory_ratio, disk_free_ratio;
	bool has_no_tls_listener, verifies_peer, requires_certificate;
	bool lists_1_2, lists_1_3, lists_external, confines_guest;
	const char *ciphers[WH_CONFIG_LINES_MAX + 1];
	unsigned cipher_count;
	const char *loopback_users[WH_CONFIG_LINES_MAX + 1];
	unsigned loopback_user_count;
	char *eal_arguments[WH_EAL_ARGUMENTS_MAX];
};

/* options.c: the one table of options and keys. */
extern const struct wh_command_line wh_options;

/* draft.c. A `name` is a row's option or its key, as the table spells it. */
const struct wh_option *wh_draft_row(const char *name);
bool wh_draft_typed(const struct wh_draft *draft, const char *name);
const struct wh_config_line *wh_draft_line(const struct wh_draft *draft, const char *name);
bool wh_draft_has(const struct wh_draft *draft, const char *name);

/* Exits with "CULPRIT CAUSE OTHER", where `other` may be NULL. Both are named as the operator
 * wrote them, with the file and line if there is one. */
_Noreturn void wh_draft_refuse(struct wh_draft *draft, const char *culprit, const char *cause,
			       const char *other);

/* keys.c: applies each line of the file, and reports those that it cannot. */
void wh_draft_apply_keys(struct wh_draft *draft);

/* environment.c: applies RabbitMQ's variables, and exits at one that it cannot. */
void wh_draft_apply_environment(struct wh_draft *draft);

/* combine.c */
void wh_draft_combine_keys(struct wh_draft *draft);

/* data_dir.c: settles where the store is, if there is to be one. */
void wh_draft_choose_data_dir(struct wh_draft *draft);

/* check.c */
void wh_draft_check_ports(struct wh_draft *draft);
void wh_draft_check_files(struct wh_draft *draft);
void wh_draft_check_companions(struct wh_draft *draft);

/* summary.c */
void wh_draft_summarise(const struct wh_draft *draft);
