#include "control/cmd/ctl/cluster_report.h"

#include "control/cmd/ctl/print.h"
#include "control/mgmt/format.h"

/* Takes ownership of the text. */
static void print_line(json_t *text)
{
	wh_ctl_print_value(text);
	putchar('\n');
	json_decref(text);
}

static void print_summary(const json_t *status)
{
	const char *primary = json_string_value(json_object_get(status, "primary"));

	print_line(wh_json_format("This node  %s (%s)", wh_json_get_str(status, "node"),
				  wh_json_get_str(status, "role")));
	print_line(wh_json_format("Primary    %s", primary ?: "(none)"));
	if (wh_json_get_int(status, "min_copies") > 0) {
		printf("Epoch      %lld\n", wh_json_get_int(status, "epoch"));
		printf("Copies     %lld (min_copies is %lld)\n", wh_json_get_int(status, "copies"),
		       wh_json_get_int(status, "min_copies"));
	}
	print_line(wh_json_format("etcd       %s", wh_json_get_str(status, "etcd")));
}

static void print_nodes(const json_t *nodes)
{
	int width = (int)strlen("Node");
	const json_t *node;
	size_t at;

	json_array_foreach(nodes, at, node)
		width = WH_MAX(width, (int)wh_json_get_bytes(node, "name").size);
	printf("\n%-*s  State    In sync  Lag (bytes)  Address\n", width, "Node");
	json_array_foreach(nodes, at, node) {
		print_line(wh_json_format(
			"%-*s  %-7s  %-7s  %11lld  %s", width, wh_json_get_str(node, "name"),
			wh_json_get_str(node, "state"),
			wh_json_get_bool(node, "in_sync") ? "yes" : "no",
			wh_json_get_int(node, "lag_bytes"), wh_json_get_str(node, "address")));
	}
}

void wh_ctl_cluster_report(const json_t *status)
{
	const json_t *nodes = json_object_get(status, "nodes");
	const json_t *problems = json_object_get(status, "problems");

	if (wh_json_is(json_object_get(status, "role"), "lone")) {
		print_line(wh_json_format("This broker, %s, is not in a cluster.",
					  wh_json_get_str(status, "node")));
		return;
	}
	print_summary(status);
	if (json_array_size(nodes) > 0)
		print_nodes(nodes);
	puts(json_array_size(problems) > 0 ? "\nProblems:" : "\nNo problems.");
	for (size_t at = 0; at < json_array_size(problems); at++)
		wh_ctl_print_paragraph("* ", json_array_get(problems, at));
}
