/* wirehare-ctl: passes its command line to the broker and prints the answer; only
 * check_store needs no broker. Options and exit statuses follow rabbitmqctl. */
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "control/ctl/call.h"
#include "control/ctl/capture.h"
#include "control/ctl/check.h"
#include "control/ctl/print.h"
#include "control/ctl/socket_path.h"

#define TIMEOUT_DEFAULT_S 60
#define TIMEOUT_MAX_S 86400

static const char help[] =
	"Usage: wirehare-ctl [OPTION...] COMMAND [ARGUMENT...]\n"
	"\n"
	"Commands:\n"
	"  status\n"
	"  list_queues [COLUMN...]\n"
	"      name type durable auto_delete exclusive arguments messages_ready\n"
	"      messages_unacknowledged messages consumers\n"
	"  list_connections [COLUMN...]\n"
	"      pid name user vhost peer_host peer_port host port state channels timeout\n"
	"      frame_max channel_max client_properties rtt_us peer_window\n"
	"      congestion_window retransmissions\n"
	"  list_channels [COLUMN...]\n"
	"      pid name connection number user vhost transactional confirm consumer_count\n"
	"      messages_unacknowledged prefetch_count global_prefetch_count\n"
	"  list_consumers [COLUMN...]\n"
	"      queue_name channel_pid consumer_tag ack_required prefetch_count active\n"
	"      arguments\n"
	"  list_exchanges [COLUMN...]\n"
	"      name type durable auto_delete internal arguments\n"
	"  list_bindings [COLUMN...]\n"
	"      source_name source_kind destination_name destination_kind routing_key\n"
	"      arguments\n"
	"  purge_queue NAME\n"
	"  delete_queue NAME [--if-empty] [--if-unused]\n"
	"  close_connection NAME_OR_PID [REASON]\n"
	"  capture FILE [--seconds N] [--bytes SIZE] [--packets N] [--host A.B.C.D]\n"
	"               [--port N]\n"
	"      writes the frames on the broker's --nic as a pcap, or to standard output\n"
	"      for \"-\", until Ctrl-C or a limit: by default 10 seconds or 64M. The file\n"
	"      holds passwords and messages, so only you may read it\n"
	"  check_store DIR [--salvage NEW_DIR]\n"
	"      verifies the --data-dir of a broker that is not running, and changes\n"
	"      nothing in it. --salvage also writes all that can still be read to a new\n"
	"      store, in a directory that is new or empty\n"
	"\n"
	"Options, anywhere before a \"--\":\n"
	"      --admin-socket PATH     the broker's --admin-socket, if it was given one\n"
	"      --formatter table|json  tab-separated rows (the default), or JSON\n"
	"      --no-table-headers      leave out the header row\n"
	"  -q, --quiet                 do not confirm actions\n"
	"  -s, --silent                both of the above\n"
	"  -t, --timeout SECONDS       how long the broker may stay silent (60)\n"
	"  -h, --help\n"
	"      --version\n"
	"\n"
	"Exit status: 0 done, 64 bad usage, 69 the broker is unreachable or refused.\n"
	"For capture, also: 73 FILE cannot be created, 74 it cannot be written.\n"
	"For check_store: 0 sound, 65 damaged (and salvaged, if asked), 66 no store,\n"
	"69 a newer format, 73 NEW_DIR cannot be used, 74 an I/O error, 75 DIR is in use,\n"
	"77 no permission.\n";

enum {
	OPTION_ADMIN_SOCKET = UCHAR_MAX + 1,
	OPTION_BYTES,
	OPTION_FORMATTER,
	OPTION_HOST,
	OPTION_IF_EMPTY,
	OPTION_IF_UNUSED,
	OPTION_NO_HEADERS,
	OPTION_PACKETS,
	OPTION_PORT,
	OPTION_SALVAGE,
	OPTION_SECONDS,
	OPTION_VERSION
};

static const struct option long_options[] = {
	{ "admin-socket", required_argument, NULL, OPTION_ADMIN_SOCKET },
	{ "bytes", required_argument, NULL, OPTION_BYTES },
	{ "formatter", required_argument, NULL, OPTION_FORMATTER },
	{ "host", required_argument, NULL, OPTION_HOST },
	{ "if-empty", no_argument, NULL, OPTION_IF_EMPTY },
	{ "if-unused", no_argument, NULL, OPTION_IF_UNUSED },
	{ "no-table-headers", no_argument, NULL, OPTION_NO_HEADERS },
	{ "packets", required_argument, NULL, OPTION_PACKETS },
	{ "port", required_argument, NULL, OPTION_PORT },
	{ "quiet", no_argument, NULL, 'q' },
	{ "salvage", required_argument, NULL, OPTION_SALVAGE },
	{ "seconds", required_argument, NULL, OPTION_SECONDS },
	{ "silent", no_argument, NULL, 's' },
	{ "timeout", required_argument, NULL, 't' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, OPTION_VERSION },
	{ 0 },
};

struct options {
	const char *socket_path, *salvage_path;
	unsigned timeout_s;
	bool if_empty, if_unused, describes_capture;
	struct wh_ctl_capture_options capture;
	struct wh_ctl_format format;
};

static _Noreturn void finish(int status)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		err(EX_IOERR, "cannot write the output");
	exit(status);
}

static unsigned parse_timeout(const char *text)
{
	char *end;
	long seconds = strtol(text, &end, 10);

	if (*end != '\0' || seconds < 1 || seconds > TIMEOUT_MAX_S)
		errx(EX_USAGE, "--timeout takes 1 to %d seconds, not '%s'", TIMEOUT_MAX_S, text);
	return (unsigned)seconds;
}

/* Any option that is not for capture either is a mistake. */
static const char **capture_option(struct wh_ctl_capture_options *capture, int option)
{
	switch (option) {
	case OPTION_SECONDS:
		return &capture->seconds;
	case OPTION_BYTES:
		return &capture->bytes;
	case OPTION_PACKETS:
		return &capture->packets;
	case OPTION_HOST:
		return &capture->host;
	case OPTION_PORT:
		return &capture->port;
	default:
		errx(EX_USAGE, "see --help for the options");
	}
}

/* Leaves the command and its arguments from argv[optind] on. */
static void parse_options(struct options *options, int argc, char **argv)
{
	for (int option; (option = getopt_long(argc, argv, "qst:h", long_options, NULL)) != -1;) {
		switch (option) {
		case OPTION_ADMIN_SOCKET:
			options->socket_path = optarg;
			break;
		case OPTION_FORMATTER:
			options->format.json = strcmp(optarg, "json") == 0;
			if (!options->format.json && strcmp(optarg, "table") != 0)
				errx(EX_USAGE, "--formatter takes table or json, not '%s'", optarg);
			break;
		case OPTION_IF_EMPTY:
			options->if_empty = true;
			break;
		case OPTION_IF_UNUSED:
			options->if_unused = true;
			break;
		case OPTION_NO_HEADERS:
			options->format.no_headers = true;
			break;
		case OPTION_SALVAGE:
			options->salvage_path = optarg;
			break;
		case 'q':
			options->format.quiet = true;
			break;
		case 's':
			options->format.quiet = options->format.no_headers = true;
			break;
		case 't':
			options->timeout_s = parse_timeout(optarg);
			break;
		case 'h':
			fputs(help, stdout);
			finish(EX_OK);
		case OPTION_VERSION:
			puts("wirehare-ctl " WH_VERSION);
			finish(EX_OK);
		default:
			*capture_option(&options->capture, option) = optarg;
			options->describes_capture = true;
		}
	}
	if (optind >= argc)
		errx(EX_USAGE, "no command given; see --help for the commands");
	if ((options->if_empty || options->if_unused) && strcmp(argv[optind], "delete_queue") != 0)
		errx(EX_USAGE, "--if-empty and --if-unused are for delete_queue");
	if (options->salvage_path != NULL && strcmp(argv[optind], "check_store") != 0)
		errx(EX_USAGE, "--salvage is for check_store");
	if (options->describes_capture && strcmp(argv[optind], "capture") != 0)
		errx(EX_USAGE, "--seconds, --bytes, --packets, --host and --port are for capture");
}

/* Returns NULL, having said why, if a word cannot be put in JSON. */
static json_t *make_request(char **words, int count)
{
	json_t *arguments = json_array();

	for (int at = 1; at < count; at++) {
		if (json_array_append_new(arguments, json_string(words[at])) < 0) {
			warnx("argument %d is not valid UTF-8; check the terminal's encoding", at);
			json_decref(arguments);
			return NULL;
		}
	}

	json_t *request = json_pack("{s:s, s:o}", "command", words[0], "arguments", arguments);

	if (request == NULL)
		warnx("the command is not valid UTF-8; see --help for the commands");
	return request;
}

int main(int argc, char **argv)
{
	char default_path[PATH_MAX];
	struct options options = { .socket_path = default_path, .timeout_s = TIMEOUT_DEFAULT_S };

	wh_admin_default_socket(default_path, sizeof(default_path));
	parse_options(&options, argc, argv);
	if (strcmp(argv[optind], "check_store") == 0) {
		if (argc - optind != 2)
			errx(EX_USAGE, "check_store takes one directory: the broker's --data-dir");
		finish(wh_ctl_check_store(argv[optind + 1], options.salvage_path, &options.format));
	}
	if (strcmp(argv[optind], "capture") == 0) {
		if (argc - optind != 2)
			errx(EX_USAGE, "capture takes one file, or - for standard output");
		return wh_ctl_capture(options.socket_path, options.timeout_s, argv[optind + 1],
				      &options.capture, &options.format);
	}

	json_t *request = make_request(argv + optind, argc - optind);

	if (request == NULL)
		return EX_USAGE;
	if (options.if_empty)
		json_object_set_new(request, "if_empty", json_true());
	if (options.if_unused)
		json_object_set_new(request, "if_unused", json_true());

	json_t *answer = wh_ctl_call(options.socket_path, request, options.timeout_s, NULL);
	int status = answer != NULL ? wh_ctl_print(answer, &options.format) : EX_UNAVAILABLE;

	json_decref(answer);
	json_decref(request);
	finish(status);
}
