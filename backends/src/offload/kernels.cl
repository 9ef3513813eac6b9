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

// `Job` in plan.rs explains the fields. `guard` holds the padding, and `guarded_before` above it.
typedef struct {
    uint len_low, len_high, first_group, task, count, span, levels, from, to, fill, guard;
} Job;

typedef struct {
    Job jobs[JOBS];
    uint mark, one;
} Plan;

#define BUFFERS(n) GLOBAL const uint4 *data##n, GLOBAL uint4 *spare##n
#define TAKE(n)                                                                                    \
    if (GROUP_ID >= plan.jobs[n].first_group) job = plan.jobs[n], data = data##n, spare = spare##n;

// Does one job for each of several buffers. With a mark, each work-group then checks in with a
// record on the board; without, it leaves its nodes in `nodes` for the next pass.
KERNEL void tercet_seal(GLOBAL uint4 *board, GLOBAL uint4 *nodes, Plan plan, BUFFERS(0), BUFFERS(1),
                        BUFFERS(2), BUFFERS(3), BUFFERS(4), BUFFERS(5)) {
    // First the stage. Then each level of the tree lies after the one below it; a node is two quads.
    SHARED uint4 tree[STAGE_ROW * GROUP];
    SHARED uint damaged;

    Job job = plan.jobs[0];
    GLOBAL const uint4 *data = data0;
    GLOBAL uint4 *spare = spare0;
    TAKE(1) TAKE(2) TAKE(3) TAKE(4) TAKE(5)
    uint item = ITEM, group = GROUP_ID - job.first_group;
    // What a kernel wrote last is still in the cache, so a long buffer is hashed from its end.
    if (plan.mark == 0) group = (job.count - 1) / job.span - group;
    ulong len = (ulong)job.len_high << 32 | job.len_low;

    uint wrong = 0;
    if (item == 0) damaged = 0;
    if (plan.mark != 0 && group == 0) {
        // With no branch among them, all the loads are under way at once.
        GLOBAL const uchar *after = (GLOBAL const uchar *)data + len + item;
        GLOBAL const uchar *before = job.guard >> 8 ? after - len - GUARD_LEN : after;
#pragma unroll
        for (uint i = 0; i < GUARD_LEN; i += GROUP) {
            wrong |= (after[i] ^ (uchar)job.guard) | (before[i] ^ (uchar)job.guard);
        }
    }

    uint count = min(job.count - group * job.span, job.span), input = group * job.span + item;
    uint cv[8];
    if (job.task == TASK_CHUNKS) {
        ulong first = (ulong)(group * job.span) * 64;
        int own_len = (int)min(len - 16 * first, (ulong)count * 1024);
        hash_chunks(cv, tree, data + first, spare + (job.fill != 0 ? first : 0), own_len,
                    group * job.span, job.fill, plan.one);
        tree[2 * item] = pack(cv), tree[2 * item + 1] = pack(cv + 4);
    } else if (item < count) {
        if (job.task == TASK_COPY) {
            uint4 quad = data[input];
            board[job.to + input] = quad;
            fill_quad(spare + input, quad, (int)len - 16 * (int)input, job.fill);
        } else {
            GLOBAL const uint4 *node = nodes + 2 * (ulong)(job.from + input);
            tree[2 * item] = node[0], tree[2 * item + 1] = node[1];
        }
    }
    BARRIER();
    if (wrong != 0) damaged = 1;

    // Pairing neighbours and carrying an odd node up gives BLAKE3's left-heavy tree.
    uint below = 0;
#pragma unroll 1
    for (uint level = 0; level < job.levels; level++) {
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

    if (plan.mark == 0) {
        GLOBAL uint4 *out = nodes + 2 * (ulong)(job.to + group * (job.span >> job.levels));
        if (item < 2 * count) out[item] = tree[below + item];
    } else if (item == 0) {
        GLOBAL uint4 *record = board + GROUP_ID * (RECORD_LEN / 16);
        if (job.task != TASK_COPY) record[0] = tree[below], record[1] = tree[below + 1];
        record[2] = QUAD(damaged, 0u, 0u, 0u);
        FENCE_FOR_HOST();
        ((volatile GLOBAL uint *)record)[MARK_AT / 4] = plan.mark;
    }
}
