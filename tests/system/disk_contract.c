/* Checks that drivers/disk keeps the promises of dataplane/io/disk.h, for a given directory and
 * back end. cases/persistence_disk.py runs it on several file systems. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dataplane/lib/assert.h"
#include "drivers/disk/disk.h"
#include "drivers/disk/files.h"
#include "drivers/host/host.h"

#define PAGE WH_DISK_ALIGNMENT
#define FILE_COUNT 200

static struct wh_disk *disk;
static _Alignas(PAGE) uint8_t pages[FILE_COUNT][PAGE], seen[FILE_COUNT][PAGE];
static struct wh_doorbell doorbell;
static unsigned done_count;

static struct wh_disk_request request_for(enum wh_disk_op op, const char *name)
{
	struct wh_disk_request request = { .op = op };

	snprintf(request.name, sizeof(request.name), "%s", name);
	return request;
}

static int64_t run(struct wh_disk_request request)
{
	disk->ops->run(disk, &request);
	return request.result;
}

static int64_t create(const char *name, uint64_t bytes)
{
	struct wh_disk_request request = request_for(WH_DISK_CREATE, name);

	request.bytes = bytes;
	return run(request);
}

/* Writes `count` pages from pages[first], each as its own piece. */
static int64_t write_pages(const char *name, unsigned first, unsigned count)
{
	struct wh_disk_request request = request_for(WH_DISK_WRITE, name);
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];

	for (unsigned at = 0; at < count; at++)
		pieces[at] = (struct wh_disk_piece){ pages[first + at], PAGE };
	request.pieces = pieces;
	request.piece_count = count;
	request.then_sync = true;
	return run(request);
}

static int64_t read_all(const char *name)
{
	struct wh_disk_request request = request_for(WH_DISK_READ, name);

	memset(seen, 0xff, sizeof(seen));
	request.pieces = &(struct wh_disk_piece){ (uint8_t *)seen, sizeof(seen) };
	request.piece_count = 1;
	return run(request);
}

static void files_start_as_zeroes_and_grow(void)
{
	WH_ASSERT(create("a", 40 * PAGE) == 0 && read_all("a") == 40 * PAGE);
	WH_ASSERT(memchr(seen, 0xff, 40 * PAGE) == NULL && seen[39][PAGE - 1] == 0);
	WH_ASSERT(write_pages("a", 0, WH_DISK_PIECES_MAX) == 0);
	WH_ASSERT(read_all("a") == WH_DISK_PIECES_MAX * PAGE);
	WH_ASSERT(memcmp(seen, pages, WH_DISK_PIECES_MAX * PAGE) == 0);
	WH_ASSERT(run(request_for(WH_DISK_SYNC, "a")) == 0);
	WH_ASSERT(run(request_for(WH_DISK_SYNC_DIRECTORY, "")) == 0);
}

static void read_stops_at_an_unaligned_end(void)
{
	WH_ASSERT(truncate("a", PAGE + 7) == 0 && read_all("a") == PAGE + 7);
}

static void open_files_follow_their_names(void)
{
	struct wh_disk_request rename = request_for(WH_DISK_RENAME, "b");
	size_t before = wh_host_files_open();

	rename.new_name[0] = 'a';
	WH_ASSERT(create("a", 0) == 0 && read_all("a") == 0);
	WH_ASSERT(create("b", 0) == 0 && write_pages("b", 5, 1) == 0 && run(rename) == 0);
	WH_ASSERT(read_all("b") == -ENOENT && write_pages("b", 0, 1) == -ENOENT);
	WH_ASSERT(read_all("a") == PAGE && memcmp(seen, pages[5], PAGE) == 0);
	WH_ASSERT(run(request_for(WH_DISK_REMOVE, "a")) == 0 && wh_host_files_open() == before - 1);
	WH_ASSERT(read_all("a") == -ENOENT && run(request_for(WH_DISK_REMOVE, "a")) == -ENOENT);
}

static void files_exchange_names_where_supported(void)
{
	struct wh_disk_request exchange = request_for(WH_DISK_EXCHANGE, "b");

	exchange.new_name[0] = 'a';
	WH_ASSERT(create("a", 0) == 0 && write_pages("a", 1, 1) == 0);
	WH_ASSERT(create("b", 0) == 0 && write_pages("b", 2, 1) == 0);

	int64_t result = run(exchange);

	WH_ASSERT(result == 0 || result == -EINVAL);
	WH_ASSERT(read_all("a") == PAGE && memcmp(seen, pages[result == 0 ? 2 : 1], PAGE) == 0);
	WH_ASSERT(read_all("b") == PAGE && memcmp(seen, pages[result == 0 ? 1 : 2], PAGE) == 0);
	WH_ASSERT(run(request_for(WH_DISK_REMOVE, "a")) == 0);
	WH_ASSERT(run(request_for(WH_DISK_REMOVE, "b")) == 0);
}

static void write_that_is_cut_short_fails(void)
{
	struct rlimit usual;

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &usual);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 3 * PAGE, usual.rlim_max });
	WH_ASSERT(create("short", 0) == 0 && write_pages("short", 0, 5) == -EFBIG);
	WH_ASSERT(read_all("short") == 3 * PAGE && memcmp(seen, pages, 3 * PAGE) == 0);
	WH_ASSERT(create("short", 5 * PAGE) == -EFBIG && read_all("short") == -ENOENT);
	setrlimit(RLIMIT_FSIZE, &usual);
}

static void count_done(struct wh_disk_request *request)
{
	WH_ASSERT(request->result == (request->op == WH_DISK_READ ? (int64_t)PAGE : 0));
	done_count++;
}

static void attach(void)
{
	cpu_set_t cpus;

	WH_ASSERT(wh_doorbell_open(&doorbell) == 0 &&
		  sched_getaffinity(0, sizeof(cpus), &cpus) == 0);
	wh_disk_attach(disk, &cpus, &doorbell);
}

/* Sleeps as the control core does. The timeout is so long that a lost wake-up fails the test. */
static void sleep_until_due(void)
{
	wh_doorbell_arm(&doorbell);
	wh_doorbell_wait(&doorbell, &(struct pollfd){ wh_disk_fd(disk), POLLIN }, 1,
			 wh_disk_needs_poll(disk) ? 0 : 3600 * WH_SECOND_US);
}

/* Submits a request for each of many files, and polls until at least `awaited` are done. */
static void submit_for_each_file(enum wh_disk_op op, uint8_t memory[FILE_COUNT][PAGE],
				 unsigned awaited)
{
	static struct wh_disk_request requests[FILE_COUNT];
	static struct wh_disk_piece pieces[FILE_COUNT];

	done_count = 0;
	for (unsigned at = 0; at < FILE_COUNT; at++) {
		pieces[at] = (struct wh_disk_piece){ memory[at], PAGE };
		requests[at] = (struct wh_disk_request){
			.op = op, .pieces = &pieces[at], .piece_count = 1, .done = count_done
		};
		snprintf(requests[at].name, sizeof(requests[at].name), "%u", at);
		disk->ops->submit(disk, &requests[at]);
	}
	WH_ASSERT(done_count == 0);
	while (done_count < awaited) {
		if (!disk->ops->poll(disk))
			sleep_until_due();
	}
}

static pid_t computing_thread;

static void note_thread(struct wh_disk_request *request)
{
	computing_thread = gettid();
	request->bytes++;
}

static void computations_run_once_each_on_another_thread(void)
{
	static struct wh_disk_request requests[FILE_COUNT];

	done_count = 0;
	for (unsigned at = 0; at < FILE_COUNT; at++) {
		requests[at] = (struct wh_disk_request){ WH_DISK_COMPUTE, .compute = note_thread,
							 .done = count_done };
		disk->ops->submit(disk, &requests[at]);
	}
	while (done_count < FILE_COUNT) {
		if (!disk->ops->poll(disk))
			sleep_until_due();
	}
	for (unsigned at = 0; at < FILE_COUNT; at++)
		WH_ASSERT(requests[at].bytes == 1);
	WH_ASSERT(computing_thread != 0 && computing_thread != gettid());
}

static void count_name(void *context, const char *name)
{
	WH_ASSERT(*name != '.');
	++*(unsigned *)context;
}

static void more_requests_than_there_are_jobs_are_all_done(void)
{
	size_t before = wh_host_files_open();
	unsigned names = 0;

	submit_for_each_file(WH_DISK_CREATE, pages, FILE_COUNT);
	submit_for_each_file(WH_DISK_WRITE, pages, FILE_COUNT);
	submit_for_each_file(WH_DISK_READ, seen, FILE_COUNT);
	WH_ASSERT(memcmp(seen, pages, sizeof(pages)) == 0);
	WH_ASSERT(wh_host_files_open() <= before + WH_FILES_CACHED_MAX && !disk->ops->poll(disk));
	WH_ASSERT(disk->ops->list(disk, count_name, &names) == 0 && names == FILE_COUNT);
}

int main(int argc, char **argv)
{
	size_t before = wh_host_files_open();
	char error[512];

	WH_ASSERT(argc == 3 && chdir(argv[1]) == 0);
	disk = wh_disk_open(
		&(struct wh_disk_settings){ ".", .uses_threads = strcmp(argv[2], "threads") == 0 },
		error, sizeof(error));
	if (disk == NULL) {
		fprintf(stderr, "%s\n", error);
		return EXIT_FAILURE;
	}
	for (unsigned at = 0; at < FILE_COUNT; at++)
		memset(pages[at], (int)at + 1, PAGE);
	files_start_as_zeroes_and_grow();
	read_stops_at_an_unaligned_end();
	open_files_follow_their_names();
	files_exchange_names_where_supported();
	write_that_is_cut_short_fails();
	attach();
	computations_run_once_each_on_another_thread();
	more_requests_than_there_are_jobs_are_all_done();

	submit_for_each_file(WH_DISK_READ, seen, 1);
	wh_disk_destroy(disk);
	wh_doorbell_close(&doorbell);
	WH_ASSERT(wh_host_files_open() == before);
	return EXIT_SUCCESS;
}
