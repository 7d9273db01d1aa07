/* The buckets of a consistent-hash exchange. Each binding has as many as its weight, in the order
 * of the bindings' ids. As in RabbitMQ, only the first binding to each destination has any.
 *
 * Those bindings are a treap (Seidel and Aragon, 1996) that sums the weights of each subtree, so a
 * change and a match each take logarithmic time. */
#include "dataplane/lib/random.h"
#include "dataplane/route/private.h"

static struct wh_destination *destination_of(const struct wh_share *share)
{
	return WH_CONTAINER_OF(share, struct wh_route_binding, share)->destination;
}

static uint64_t weight_of(const struct wh_share *subtree)
{
	return subtree != NULL ? subtree->subtree_weight : 0;
}

static uint64_t priority_of(const struct wh_share *share)
{
	return wh_random_next(&(struct wh_random){ share->id });
}

static struct wh_share **link_to(struct wh_hash_ring *ring, const struct wh_share *share)
{
	struct wh_share *parent = share->parent;

	return parent != NULL ? &parent->children[parent->children[1] == share] : &ring->root;
}

static void rotate_up(struct wh_hash_ring *ring, struct wh_share *share)
{
	struct wh_share *parent = share->parent;
	bool side = parent->children[1] == share;
	struct wh_share *inner = share->children[!side];

	*link_to(ring, parent) = share;
	share->parent = parent->parent;
	share->children[!side] = parent;
	parent->parent = share;
	parent->children[side] = inner;
	if (inner != NULL)
		inner->parent = parent;
	share->subtree_weight = parent->subtree_weight;
	parent->subtree_weight =
		parent->weight + weight_of(parent->children[0]) + weight_of(parent->children[1]);
}

static void insert(struct wh_routes *routes, struct wh_hash_ring *ring, struct wh_share *share)
{
	struct wh_share **link = &ring->root;

	for (; *link != NULL; link = &(*link)->children[share->id > (*link)->id]) {
		share->parent = *link;
		share->parent->subtree_weight += share->weight;
	}
	*link = share;
	while (share->parent != NULL && priority_of(share) > priority_of(share->parent))
		rotate_up(ring, share);
	wh_idmap_put(&ring->by_destination, routes->heap, destination_of(share)->id, share);
}

static void extract(struct wh_routes *routes, struct wh_hash_ring *ring, struct wh_share *share)
{
	struct wh_share **children = share->children;

	while (children[0] != NULL && children[1] != NULL)
		rotate_up(ring, children[priority_of(children[1]) > priority_of(children[0])]);

	struct wh_share *child = children[children[0] == NULL];

	*link_to(ring, share) = child;
	if (child != NULL)
		child->parent = share->parent;
	for (struct wh_share *above = share->parent; above != NULL; above = above->parent)
		above->subtree_weight -= share->weight;
	wh_idmap_remove(&ring->by_destination, routes->heap, destination_of(share)->id);
}

void wh_hash_ring_add(struct wh_routes *routes, struct wh_route_binding *binding, wh_id id,
		      uint32_t weight)
{
	struct wh_hash_ring *ring = &binding->exchange->ring;
	struct wh_share *first = wh_idmap_get(&ring->by_destination, binding->destination->id);
	struct wh_share *share = binding->share;

	*share = (struct wh_share){ .id = id, .weight = weight, .subtree_weight = weight };
	wh_list_init(&share->peers);
	if (first != NULL)
		wh_list_append(&first->peers, &share->peers);
	else
		insert(routes, ring, share);
}

void wh_hash_ring_remove(struct wh_routes *routes, struct wh_route_binding *binding)
{
	struct wh_hash_ring *ring = &binding->exchange->ring;
	struct wh_share *share = binding->share;
	struct wh_share *next = WH_LIST_FIRST(&share->peers, struct wh_share, peers);

	wh_list_remove(&share->peers);
	if (wh_idmap_get(&ring->by_destination, binding->destination->id) != share)
		return;
	extract(routes, ring, share);
	if (next != share && !binding->destination->is_gone)
		insert(routes, ring, next);
}

/* Jump consistent hashing (Lamping and Veach, 2014): one more bucket takes its share of the keys
 * from the others, and moves no other key. It has no secret, so that every core agrees. */
static uint64_t bucket_of(uint64_t hash, uint64_t buckets)
{
	struct wh_random random = { hash };
	uint64_t bucket = 0;

	for (uint64_t next = 0; next < buckets;) {
		bucket = next;
		next = (uint64_t)((double)(bucket + 1) * 0x1p31 /
				  (double)((wh_random_next(&random) >> 33) + 1));
	}
	return bucket;
}

static struct wh_share *owner_of(struct wh_share *share, uint64_t bucket)
{
	for (;;) {
		uint64_t before = weight_of(share->children[0]), through = before + share->weight;

		if (bucket >= before && bucket < through)
			return share;
		share = share->children[bucket >= through];
		bucket -= bucket >= through ? through : 0;
	}
}

/* A destination that is gone loses its buckets when they are first drawn, ahead of its bindings. */
void wh_match_hash(struct wh_routes *routes, struct wh_hash_ring *ring, struct wh_bytes value)
{
	uint64_t hash = wh_hash(0, value);

	while (ring->root != NULL) {
		struct wh_share *share =
			owner_of(ring->root, bucket_of(hash, ring->root->subtree_weight));

		wh_routes_hit(routes, destination_of(share));
		if (!destination_of(share)->is_gone)
			return;
		extract(routes, ring, share);
	}
}
