/* The buckets of a consistent-hash exchange. Each binding has as many buckets as its weight, in the
 * order of the bindings' ids. As in RabbitMQ, only the first binding to a destination has any.
 *
 * Those bindings form a treap (Seidel and Aragon, 1996) that sums the weights of each subtree, so a
 * change and a match each take logarithmic time. */
#include "dataplane/lib/random.h"
#include "dataplane/route/private.h"

static struct wh_destination *destination_of(const struct wh_hash_node *node)
{
	return WH_CONTAINER_OF(node, struct wh_route_binding, node)->destination;
}

static uint64_t weight_of(const struct wh_hash_node *subtree)
{
	return subtree != NULL ? subtree->subtree_weight : 0;
}

static uint64_t priority_of(const struct wh_hash_node *node)
{
	return wh_random_next(&(struct wh_random){ node->id });
}

static struct wh_hash_node **link_to(struct wh_hash_ring *ring, const struct wh_hash_node *node)
{
	struct wh_hash_node *parent = node->parent;

	return parent != NULL ? &parent->children[parent->children[1] == node] : &ring->root;
}

static void rotate_up(struct wh_hash_ring *ring, struct wh_hash_node *node)
{
	struct wh_hash_node *parent = node->parent;
	bool side = parent->children[1] == node;
	struct wh_hash_node *inner = node->children[!side];

	*link_to(ring, parent) = node;
	node->parent = parent->parent;
	node->children[!side] = parent;
	parent->parent = node;
	parent->children[side] = inner;
	if (inner != NULL)
		inner->parent = parent;
	node->subtree_weight = parent->subtree_weight;
	parent->subtree_weight =
		parent->weight + weight_of(parent->children[0]) + weight_of(parent->children[1]);
}

static void insert(struct wh_routes *routes, struct wh_hash_ring *ring, struct wh_hash_node *node)
{
	struct wh_hash_node **link = &ring->root;

	for (; *link != NULL; link = &(*link)->children[node->id > (*link)->id]) {
		node->parent = *link;
		node->parent->subtree_weight += node->weight;
	}
	*link = node;
	while (node->parent != NULL && priority_of(node) > priority_of(node->parent))
		rotate_up(ring, node);
	wh_idmap_put(&ring->by_destination, routes->heap, destination_of(node)->id, node);
}

static void extract(struct wh_routes *routes, struct wh_hash_ring *ring, struct wh_hash_node *node)
{
	struct wh_hash_node **children = node->children;

	while (children[0] != NULL && children[1] != NULL)
		rotate_up(ring, children[priority_of(children[1]) > priority_of(children[0])]);

	struct wh_hash_node *child = children[children[0] == NULL];

	*link_to(ring, node) = child;
	if (child != NULL)
		child->parent = node->parent;
	for (struct wh_hash_node *above = node->parent; above != NULL; above = above->parent)
		above->subtree_weight -= node->weight;
	wh_idmap_remove(&ring->by_destination, routes->heap, destination_of(node)->id);
}

void wh_hash_ring_add(struct wh_routes *routes, struct wh_route_binding *binding, wh_id id,
		      uint32_t weight)
{
	struct wh_hash_ring *ring = &binding->exchange->ring;
	struct wh_hash_node *first = wh_idmap_get(&ring->by_destination, binding->destination->id);
	struct wh_hash_node *node = binding->node;

	*node = (struct wh_hash_node){ .id = id, .weight = weight, .subtree_weight = weight };
	wh_list_init(&node->peers);
	if (first != NULL)
		wh_list_append(&first->peers, &node->peers);
	else
		insert(routes, ring, node);
}

void wh_hash_ring_remove(struct wh_routes *routes, struct wh_route_binding *binding)
{
	struct wh_hash_ring *ring = &binding->exchange->ring;
	struct wh_hash_node *node = binding->node;
	struct wh_hash_node *next = WH_LIST_FIRST(&node->peers, struct wh_hash_node, peers);

	wh_list_remove(&node->peers);
	if (wh_idmap_get(&ring->by_destination, binding->destination->id) != node)
		return;
	extract(routes, ring, node);
	if (next != node && !binding->destination->is_gone)
		insert(routes, ring, next);
}

/* Jump consistent hashing (Lamping and Veach, 2014): a new bucket takes its share of the keys from
 * the others, and no other key moves. The hash has no secret, so that every core agrees. */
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

static struct wh_hash_node *owner_of(struct wh_hash_node *node, uint64_t bucket)
{
	for (;;) {
		uint64_t before = weight_of(node->children[0]), through = before + node->weight;

		if (bucket >= before && bucket < through)
			return node;
		node = node->children[bucket >= through];
		bucket -= bucket >= through ? through : 0;
	}
}

/* A deleted destination whose bindings are still there loses its buckets when one is first hit. */
void wh_match_hash(struct wh_routes *routes, struct wh_hash_ring *ring, struct wh_bytes value)
{
	uint64_t hash = wh_hash(0, value);

	while (ring->root != NULL) {
		struct wh_hash_node *node =
			owner_of(ring->root, bucket_of(hash, ring->root->subtree_weight));

		wh_routes_hit(routes, destination_of(node));
		if (!destination_of(node)->is_gone)
			return;
		extract(routes, ring, node);
	}
}
