#include "control/store/zero_fill.h"

#define SMALL_BYTES (32 * WH_KIB)

/* The zeroes are in proportion to the small writes so far, so a few of those among large ones waste
 * little. */
#define ZEROES_PER_SMALL_BYTE 2

/* Nothing ever writes to these, so they take no memory. */
static _Alignas(WH_DISK_ALIGNMENT) uint8_t zeroes[WH_MIB];

void wh_zero_fill(struct wh_zero_fill *self, struct wh_disk_request *write,
		  struct wh_disk_piece *pieces)
{
	uint64_t bytes = 0;

	for (unsigned at = 0; at < write->piece_count; at++)
		bytes += pieces[at].bytes;

	uint64_t end = write->offset + bytes;
	uint64_t room =
		(self->length - WH_MIN(end, self->length)) / WH_DISK_ALIGNMENT * WH_DISK_ALIGNMENT;
	uint64_t wanted = WH_MIN(ZEROES_PER_SMALL_BYTE * self->small_bytes, sizeof(zeroes));

	self->small_bytes = bytes <= SMALL_BYTES ? self->small_bytes + bytes : 0;
	if (end <= self->written_bytes || bytes > SMALL_BYTES || wanted == 0 || room == 0 ||
	    write->piece_count == WH_DISK_PIECES_MAX)
		return;
	pieces[write->piece_count++] = (struct wh_disk_piece){ zeroes, WH_MIN(wanted, room) };
	self->written_bytes = end + WH_MIN(wanted, room);
}

bool wh_is_zero_fill(const struct wh_disk_piece *piece)
{
	return piece->data == zeroes;
}
