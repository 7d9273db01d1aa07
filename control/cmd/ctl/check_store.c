/* Runs control/fsck on a locked directory, and turns the outcome into an exit status. */
#include "control/cmd/ctl/check_store.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sysexits.h>
#include <unistd.h>

#include "control/cmd/ctl/check_report.h"
#include "control/cmd/ctl/directory.h"

/* Address space, which costs memory only where it is touched. */
#define HEAP_BYTES_MAX (64 * WH_GIB)
#define HEAP_BYTES_MIN (64 * WH_MIB)

struct check {
	struct wh_heap heap;
	struct wh_ctl_directory source, target;
	struct wh_fsck fsck;
	struct wh_ctl_membership membership;
	bool is_forbidden;
};

static void reserve_heap(struct wh_heap *heap)
{
	for (size_t bytes = HEAP_BYTES_MAX; bytes >= HEAP_BYTES_MIN; bytes /= 2) {
		void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		if (memory != MAP_FAILED) {
			wh_heap_init(heap, memory, bytes);
			return;
		}
	}
	err(EX_OSERR, "cannot reserve memory");
}

static void on_bad_sector(void *fsck, const char *name, uint64_t offset)
{
	struct wh_wal_position at = { .offset = offset };

	wh_store_file_number(name, &at.segment);
	wh_fsck_add_damage(fsck, at, "the device cannot read a sector");
}

/* A file that this user may not read is not damaged, and a salvage must not leave it out. */
static void check_access(void *context, const char *name)
{
	struct check *check = context;
	uint64_t number;

	if (check->is_forbidden || !wh_store_file_number(name, &number) ||
	    faccessat(check->source.fd, name, R_OK, AT_EACCESS) == 0 || errno != EACCES)
		return;
	warnx("no permission to read %s/%s. Run this as the broker's user or as root",
	      check->source.disk.path, name);
	check->is_forbidden = true;
}

/* The rest of a store is worth checking even if the file `member` is damaged. */
static int read_member(struct check *check)
{
	struct wh_disk *disk = &check->source.disk;
	int error = wh_member_read(disk, &check->heap, &check->membership.member);

	if (error == -EACCES) {
		warnx("no permission to read %s/" WH_MEMBER_NAME
		      ". Run this as the broker's user or as root",
		      disk->path);
		return EX_NOPERM;
	}
	if (error == -EPROTO) {
		warnx("%s/" WH_MEMBER_NAME " has a later format. Use the wirehare-ctl that came "
		      "with the broker that wrote it",
		      disk->path);
		return EX_UNAVAILABLE;
	}
	if (error != 0)
		check->membership = (struct wh_ctl_membership){ .is_damaged = true };
	return EX_OK;
}

static int scan(struct check *check)
{
	const struct wh_member *member = &check->membership.member;
	struct wh_disk *disk = &check->source.disk;
	int error = disk->ops->list(disk, check_access, check);

	if (error != 0) {
		warnx("cannot list %s: %s", disk->path, strerror(-error));
		return error == -EACCES ? EX_NOPERM : EX_IOERR;
	}
	if (check->is_forbidden)
		return EX_NOPERM;
	check->source.on_bad_sector = on_bad_sector;
	check->source.context = &check->fsck;
	switch (wh_fsck_scan(&check->fsck, disk, &check->heap)) {
	case WH_NO_STORE:
		if (member->cluster != 0)
			warnx("%s belongs to the cluster's node '%s', which has not copied the "
			      "store yet",
			      disk->path, member->name);
		else
			warnx("there is no store in %s. Give the broker's data directory",
			      disk->path);
		return EX_NOINPUT;
	case WH_NEWER_FORMAT:
		warnx("the store in %s has format version %u, and this program knows only up to "
		      "%d. Use the wirehare-ctl that came with the broker that wrote it",
		      disk->path, check->fsck.recovery.version, WH_FORMAT_VERSION);
		return EX_UNAVAILABLE;
	default:
		return EX_OK;
	}
}

static int salvage(struct check *check, const char *path)
{
	uint64_t store;

	if (getrandom(&store, sizeof(store), 0) != sizeof(store))
		err(EX_OSERR, "cannot get a random number");

	int status = wh_ctl_directory_create(&check->target, path, check->source.disk.path);

	if (status != EX_OK)
		return status;

	int error = wh_fsck_salvage(&check->fsck, &check->target.disk, store | 1);

	wh_ctl_directory_close(&check->target);
	if (error == 0)
		return EX_OK;
	warnx("cannot write the store in %s: %s. It is incomplete: remove it, and salvage again",
	      path, strerror(-error));
	return EX_IOERR;
}

int wh_ctl_check_store(const char *path, const char *salvage_path,
		       const struct wh_ctl_format *format)
{
	struct check check = { 0 };
	int status = wh_ctl_directory_open(&check.source, path);

	if (status != EX_OK)
		return status;
	reserve_heap(&check.heap);
	status = read_member(&check) ?: scan(&check);
	if (status == EX_OK && salvage_path != NULL)
		status = salvage(&check, salvage_path);
	else if (status == EX_OK)
		wh_fsck_verify(&check.fsck, NULL);
	if (status == EX_OK) {
		wh_ctl_report(&check.fsck, &check.membership, salvage_path, format);
		if (check.fsck.damages.count > 0 || check.membership.is_damaged)
			status = EX_DATAERR;
	}
	wh_ctl_directory_close(&check.source);
	return status;
}
