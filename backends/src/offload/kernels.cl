// The helper kernels. Work-groups never talk to each other within a launch.

// Makes `to` a copy of `from`, or zeros.
KERNEL void tercet_reset(GLOBAL uint4 *to, GLOBAL const uint4 *from, ulong len, uint copy) {
    ulong first = (ulong)GROUP_ID * (GROUP * RESET_QUADS) + ITEM, whole = len / 16;
    uint4 quads[RESET_QUADS];
#pragma unroll
    for (int i = 0; i < RESET_QUADS; i++) {
        quads[i] = QUAD(0u, 0u, 0u, 0u);
        if (copy && first + i * GROUP < whole) quads[i] = from[first + i * GROUP];
    }
#pragma unroll
    for (int i = 0; i < RESET_QUADS; i++) {
        if (first + i * GROUP < whole) to[first + i * GROUP] = quads[i];
    }
    if (first < len % 16) {
        ulong at = whole * 16 + first;
        ((GLOBAL uchar *)to)[at] = copy ? ((GLOBAL const uchar *)from)[at] : 0;
    }
}

// `InspectTask` in plan.rs explains the fields. `guard` has `padding` in its low byte, and
// `guarded_before` in the next.
typedef struct {
    uint len_low, len_high, first_group, mode, count, span, levels, from, to, fill, guard;
} InspectTask;

typedef struct {
    InspectTask tasks[MAX_TASKS];
    // `one` is 1; see `add` in dialect.cl.
    uint tag, one;
} InspectPlan;

#define BUFFERS(n) GLOBAL const uint4 *data##n, GLOBAL uint4 *spare##n
#define TAKE(n)                                                                                    \
    if (GROUP_ID >= plan.tasks[n].first_group)                                                     \
        task = plan.tasks[n], data = data##n, spare = spare##n;

// Does one task for each of several buffers. With a tag, each work-group then writes a record
// to `results`. Without one, it leaves its nodes in `nodes` for the next pass.
KERNEL void tercet_inspect(GLOBAL uint4 *results, GLOBAL uint4 *nodes, InspectPlan plan, BUFFERS(0),
                        BUFFERS(1), BUFFERS(2), BUFFERS(3), BUFFERS(4), BUFFERS(5)) {
    // First `hash_chunks` uses this as its tile. Then it holds the tree, each level after the one
    // below. A node is two quads.
    SHARED uint4 tree[TILE_ROW * GROUP];
    SHARED uint damaged;

    InspectTask task = plan.tasks[0];
    GLOBAL const uint4 *data = data0;
    GLOBAL uint4 *spare = spare0;
    TAKE(1) TAKE(2) TAKE(3) TAKE(4) TAKE(5)
    uint item = ITEM, group = GROUP_ID - task.first_group;
    // What a kernel wrote last is still in the cache, so a long buffer is hashed from its end.
    if (plan.tag == 0) group = (task.count - 1) / task.span - group;
    ulong len = (ulong)task.len_high << 32 | task.len_low;

    uint wrong = 0;
    if (item == 0) damaged = 0;
    if (plan.tag != 0 && group == 0) {
        // With no branch among them, all the loads are under way at once.
        GLOBAL const uchar *after = (GLOBAL const uchar *)data + len + item;
        GLOBAL const uchar *before = task.guard >> 8 ? after - len - GUARD_LEN : after;
#pragma unroll
        for (uint i = 0; i < GUARD_LEN; i += GROUP) {
            wrong |= (after[i] ^ (uchar)task.guard) | (before[i] ^ (uchar)task.guard);
        }
    }

    uint count = min(task.count - group * task.span, task.span), input = group * task.span + item;
    uint cv[8];
    if (task.mode == MODE_CHUNKS) {
        ulong first = (ulong)(group * task.span) * 64;
        int own_len = (int)min(len - 16 * first, (ulong)count * 1024);
        hash_chunks(cv, tree, data + first, spare + (task.fill != 0 ? first : 0), own_len,
                    group * task.span, task.fill, plan.one);
        tree[2 * item] = pack(cv), tree[2 * item + 1] = pack(cv + 4);
    } else if (item < count) {
        if (task.mode == MODE_COPY) {
            uint4 quad = data[input];
            results[task.to + input] = quad;
            fill_quad(spare + input, quad, (int)len - 16 * (int)input, task.fill);
        } else {
            GLOBAL const uint4 *node = nodes + 2 * (ulong)(task.from + input);
            tree[2 * item] = node[0], tree[2 * item + 1] = node[1];
        }
    }
    BARRIER();
    if (wrong != 0) damaged = 1;

    // Pairing neighbours and carrying an odd node up gives BLAKE3's left-heavy tree.
    uint below = 0;
#pragma unroll 1
    for (uint level = 0; level < task.levels; level++) {
        uint above = below + (2 * GROUP >> level), pair = below + 4 * item;
        if (2 * item + 1 < count) {
            uint m[16];
#pragma unroll
            for (int i = 0; i < 4; i++) unpack(m + 4 * i, tree[pair + i]);
            start(cv);
            compress(cv, m, 0, 64, PARENT, plan.one);
            tree[above + 2 * item] = pack(cv), tree[above + 2 * item + 1] = pack(cv + 4);
        } else if (2 * item < count) {
            tree[above + 2 * item] = tree[pair], tree[above + 2 * item + 1] = tree[pair + 1];
        }
        below = above, count = (count + 1) / 2;
        BARRIER();
    }
    BARRIER();

    if (plan.tag == 0) {
        GLOBAL uint4 *out = nodes + 2 * (ulong)(task.to + group * (task.span >> task.levels));
        if (item < 2 * count) out[item] = tree[below + item];
    } else if (item == 0) {
        GLOBAL uint4 *record = results + GROUP_ID * (RECORD_LEN / 16);
        if (task.mode != MODE_COPY) record[0] = tree[below], record[1] = tree[below + 1];
        record[2] = QUAD(damaged, 0u, 0u, 0u);
        FENCE_FOR_HOST();
        ((volatile GLOBAL uint *)record)[TAG_AT / 4] = plan.tag;
    }
}
