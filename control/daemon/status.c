#include "control/daemon/status.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/admin/json.h"

static void add_number(json_t *fields, const char *name, uint64_t value)
{
	json_object_set_new(fields, name, json_integer((json_int_t)WH_MIN(value, INT64_MAX)));
}

static void add_nic_counter(void *fields, const char *name, uint64_t value)
{
	char key[128];

	snprintf(key, sizeof(key), "nic_%s", name);
	add_number(fields, key, value);
}

static void add_resident(json_t *fields)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128], *second;

	if (file == NULL)
		return;
	if (fgets(line, sizeof(line), file) != NULL && (second = strchr(line, ' ')) != NULL)
		add_number(fields, "memory_resident",
			   strtoull(second, NULL, 10) * (uint64_t)getpagesize());
	fclose(file);
}

/* Since Linux 6.2 the directory's size is the count, which spares reading a long one. */
static void add_open_files(json_t *fields)
{
	static const char path[] = "/proc/self/fd";
	struct stat status;

	if (stat(path, &status) == 0 && status.st_size > 0) {
		add_number(fields, "fd_used", (uint64_t)status.st_size);
		return;
	}

	DIR *directory = opendir(path);
	uint64_t count = 0;

	if (directory == NULL)
		return;
	for (const struct dirent *entry; (entry = readdir(directory)) != NULL;)
		count += entry->d_name[0] != '.';
	closedir(directory);
	add_number(fields, "fd_used", count - 1);
}

static void add_process(json_t *fields, const struct wh_settings *settings, uint64_t started_us)
{
	char node[HOST_NAME_MAX + sizeof("wirehare@")] = "wirehare@";
	struct rlimit files;

	gethostname(node + strlen(node), HOST_NAME_MAX);
	json_object_set_new(fields, "node", wh_json_text(wh_text(node)));
	json_object_set_new(
		fields, "cluster_name",
		wh_json_text(
			wh_text(settings->cluster_name != NULL ? settings->cluster_name : node)));
	add_number(fields, "os_pid", (uint64_t)getpid());
	add_number(fields, "uptime_ms", (wh_host_now_us() - started_us) / WH_MILLISECOND_US);
	add_number(fields, "processors", (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
	add_resident(fields);
	add_open_files(fields);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		add_number(fields, "fd_total", files.rlim_cur);
}

static json_t *threads_of(const struct wh_broker *broker)
{
	json_t *threads = json_array();

	for (unsigned at = 0; at < broker->workers_started; at++) {
		const struct wh_worker *worker = &broker->workers[at];
		json_t *name = json_string("control");

		if (worker->core != NULL) {
			json_decref(name);
			name = json_sprintf(worker->control != NULL ? "control+data-%u" : "data-%u",
					    at - (worker->control == NULL));
		}
		json_array_append_new(
			threads,
			json_pack("{so si sI}", "name", name, "cpu", worker->cpu, "busy_us",
				  (json_int_t)atomic_load_explicit(&worker->busy_us,
								   memory_order_relaxed)));
	}
	return threads;
}

static void add_listener(json_t *listeners, const char *protocol, bool exists, const void *address)
{
	const struct sockaddr *any = address;
	char host[NI_MAXHOST], port[NI_MAXSERV];
	socklen_t bytes = any->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
						     : sizeof(struct sockaddr_in);

	if (exists && getnameinfo(any, bytes, host, sizeof(host), port, sizeof(port),
				  NI_NUMERICHOST | NI_NUMERICSERV) == 0)
		json_array_append_new(listeners,
				      json_pack("{ss ss si}", "protocol", protocol, "ip_address",
						host, "port", (int)strtol(port, NULL, 10)));
}

static json_t *listeners_of(const struct wh_settings *settings)
{
	const struct wh_http_settings *http = &settings->http;
	struct sockaddr_in plain = { AF_INET,
				     htons(settings->nic.port),
				     { htonl(settings->nic.address) } };
	struct sockaddr_in secure = { AF_INET, htons(settings->tls_port), plain.sin_addr };
	bool has_nic = settings->nic.device != NULL;
	json_t *listeners = json_array();

	add_listener(listeners, "amqp", has_nic && !settings->tls_only, &plain);
	add_listener(listeners, "amqp/ssl", has_nic && settings->tls_port != 0, &secure);
	add_listener(listeners, "amqp", settings->listen != NULL, &settings->listen_address);
	add_listener(listeners, "amqp/ssl", settings->tls_listen != NULL,
		     &settings->tls_listen_address);
	add_listener(listeners, "http", http->plain.text != NULL, &http->plain.address);
	add_listener(listeners, "https", http->secure.text != NULL, &http->secure.address);
	add_listener(listeners, "http/prometheus", http->metrics.text != NULL,
		     &http->metrics.address);
	return listeners;
}

void wh_status_add(const struct wh_broker *broker, uint64_t started_us, json_t *fields)
{
	add_process(fields, broker->settings, started_us);
	json_object_set_new(fields, "threads", threads_of(broker));
	json_object_set_new(fields, "listeners", listeners_of(broker->settings));
	if (broker->dpdk != NULL)
		wh_dpdk_count(broker->dpdk, add_nic_counter, fields);
}
