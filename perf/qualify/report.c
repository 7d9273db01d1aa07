/* Prints the report, as plain text that can be pasted into a bug. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>

#include "perf/qualify/checks.h"

#define COLUMNS 100
#define LABEL_COLUMNS 10

static const char *const verdict_words[] = {
	[WH_VERDICT_OK] = "ok",
	[WH_VERDICT_FAILED] = "FAILED",
	[WH_VERDICT_SKIPPED] = "skipped",
};

/* DPDK takes two secrets: memif's, and the token that a function shares with its virtual ones. Its
 * errors repeat the device's arguments, so any row may have them. */
static void hide_secrets(char *text)
{
	static const char *const keys[] = { "secret=", "--vfio-vf-token=", "--vfio-vf-token " };

	for (size_t key = 0; key < WH_COUNT_OF(keys); key++) {
		for (char *at = text; (at = strstr(at, keys[key])) != NULL;) {
			at += strlen(keys[key]);
			memset(at, '*', strcspn(at, ", \n"));
		}
	}
}

/* Prints text beside a label, and breaks its lines between words. */
static void print_row(const char *label, const char *original)
{
	char copy[WH_FINDING_BYTES] = "", *text = copy;

	wh_finding_append(copy, "%s", original);
	hide_secrets(copy);
	do {
		size_t bytes = strcspn(text, "\n");

		if (bytes > COLUMNS - LABEL_COLUMNS) {
			const char *space = memrchr(text, ' ', COLUMNS - LABEL_COLUMNS + 1);

			bytes = space != NULL ? (size_t)(space - text) : strcspn(text, " \n");
		}
		printf("%-*s%.*s\n", LABEL_COLUMNS, label, (int)bytes, text);
		text += bytes + (text[bytes] != '\0');
		label = "";
	} while (*text != '\0');
}

static void append_cpu_model(char text[WH_FINDING_BYTES])
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	char line[256], model[sizeof(line)];

	if (file == NULL)
		return;
	while (fgets(line, sizeof(line), file) != NULL) {
		if (sscanf(line, "model name : %255[^\n]", model) == 1) {
			wh_finding_append(text, ", %s", model);
			break;
		}
	}
	fclose(file);
}

static void print_machine(void)
{
	char text[WH_FINDING_BYTES] = "", date[32];
	struct utsname system = { 0 };
	time_t now = time(NULL);

	strftime(date, sizeof(date), "%F %R UTC", gmtime_r(&now, &(struct tm){ 0 }));
	print_row("date", date);
	uname(&system);
	wh_finding_append(text, "wirehare %s, Linux %s, %s", WH_VERSION, system.release,
			  system.machine);
	append_cpu_model(text);
	print_row("machine", text);
}

/* --uri, which could hold a password, is refused beside --qualify. */
static void print_settings(const struct wh_qualify_options *options, char *const *argv)
{
	char command[WH_FINDING_BYTES] = "wirehare-perf", cpus[WH_FINDING_BYTES] = "on CPUs";

	while (*++argv != NULL)
		wh_finding_append(command, " %s", *argv);
	print_row("command", command);
	for (unsigned at = 0; at < options->nic.core_count; at++)
		wh_finding_append(cpus, " %u", options->nic.cpus[at]);
	print_row("cores", cpus);
}

static void print_card(const struct wh_findings *findings)
{
	const struct wh_dpdk_facts *facts = NULL;
	char text[WH_FINDING_BYTES] = "";

	for (unsigned at = 0; at < findings->round_count; at++) {
		if (wh_round_got_past(&findings->rounds[at], WH_STEP_START))
			facts = &findings->rounds[at].facts;
	}
	if (facts == NULL)
		return;
	wh_finding_append(text, "%s%s%s, with %s", findings->options->nic.device,
			  facts->bus_ids[0] != '\0' ? ", " : "", facts->bus_ids,
			  facts->dpdk_version);
	print_row("card", text);
	print_row("firmware",
		  facts->firmware[0] != '\0' ? facts->firmware : "the driver does not tell");
}

static void print_counters(const struct wh_round *round)
{
	const uint64_t *values = round->steps[round->last_recorded].counters;
	char text[WH_FINDING_BYTES] = "";
	const char *label = "counters";

	for (unsigned at = 0; at < round->counter_count; at++) {
		const char *name = round->counter_names[at];
		char word[2 * WH_COUNTER_NAME_BYTES];

		if (values[at] == 0 && strcmp(name, "rx_packets") != 0)
			continue;
		snprintf(word, sizeof(word), "%s=%" PRIu64, name, values[at]);
		if (strlen(text) + 1 + strlen(word) > COLUMNS - LABEL_COLUMNS) {
			print_row(label, text);
			label = "";
			text[0] = '\0';
		}
		wh_finding_append(text, "%s%s", text[0] != '\0' ? " " : "", word);
	}
	if (text[0] != '\0')
		print_row(label, text);
}

static void append_switches(char text[WH_FINDING_BYTES], uint64_t offloads)
{
	WH_FOR_EACH_BIT(offload, offloads)
		wh_finding_append(text, " %s", wh_offload_switches[offload].option);
}

static void print_round(const struct wh_findings *findings, unsigned index)
{
	const struct wh_round *round = &findings->rounds[index];
	char switches[WH_FINDING_BYTES] = "";

	append_switches(switches, round->turned_off);
	printf("\nRound %u:%s\n", index + 1, index == 0 ? " as the broker would run" : switches);
	for (unsigned number = 0; number < WH_CHECK_COUNT; number++) {
		struct wh_check check = wh_round_check(findings, round, number);
		char text[WH_FINDING_BYTES] = "";

		wh_finding_append(text, "%s: %s", check.topic, check.text);
		print_row(verdict_words[check.verdict], text);
		if (check.verdict == WH_VERDICT_FAILED)
			print_row("  try", check.advice);
	}
	if (round->log[0] != '\0')
		print_row("log", round->log);
	print_counters(round);
}

static void print_limits(const struct wh_findings *findings)
{
	const struct wh_round *first = &findings->rounds[0];

	printf("\nNot checked\n");
	WH_FOR_EACH_BIT(offload, WH_ALL_OFFLOADS & ~first->in_use) {
		const struct wh_offload_switch *it = &wh_offload_switches[offload];
		bool is_off = *((const bool *)&findings->options->nic + it->offset);

		printf("- %s: %s\n", it->name,
		       !wh_round_got_past(first, WH_STEP_START) ? "the card did not start"
		       : is_off                                 ? "the command turns that off"
		       : first->facts.is_pci ? "not available with this card and these settings"
					     : "a virtual device gets no offloads");
	}
	if (findings->options->nic.bond != WH_DPDK_NO_BOND)
		printf("- Each device of the bond: give them to --nic one at a time.\n");
	printf("- Whether the card notices a bad checksum: the peer's kernel sends none.\n"
	       "- A pulled cable, a reset of the card, and hours of load.\n"
	       "- The broker's rate of messages: load it with wirehare-perf.\n");
}

/* Of the rounds that pass, the best is the one that kept the most offloads. */
static void print_conclusion(const struct wh_findings *findings)
{
	const struct wh_round *best = NULL;
	char switches[WH_FINDING_BYTES] = "";

	for (unsigned at = 0; at < findings->round_count; at++) {
		const struct wh_round *round = &findings->rounds[at];

		if (wh_round_passes(findings, round) &&
		    (best == NULL ||
		     __builtin_popcountll(round->in_use) > __builtin_popcountll(best->in_use)))
			best = round;
	}
	if (best != NULL)
		append_switches(switches, best->turned_off);
	if (wh_findings_pass(findings))
		printf("\nPASSED: no check failed. Those that were skipped say why.\n");
	else if (atomic_load_explicit(&findings->is_interrupted, memory_order_relaxed))
		printf("\nINTERRUPTED: the checks are not complete.\n");
	else if (best == NULL)
		printf("\nFAILED in every round, so turning offloads off does not help.\n");
	else if (best == &findings->rounds[0])
		printf("\nFAILED, but only with offloads turned off. Leave them on.\n");
	else if (best == &findings->rounds[1] && findings->round_count > 2)
		printf("\nFAILED, except with every offload off, so several are at fault. Add the "
		       "switch of a round that\nmends one check to the command, and run it "
		       "again.\n");
	else
		printf("\nFAILED, but the card passes with%s. Run the broker so.\n", switches);
}

void wh_findings_print(const struct wh_findings *findings, char *const *argv)
{
	printf("Report of wirehare-perf --qualify\n");
	print_machine();
	print_settings(findings->options, argv);
	print_card(findings);
	for (unsigned at = 0; at < findings->round_count; at++)
		print_round(findings, at);
	print_limits(findings);
	print_conclusion(findings);
}
