// One round of a breadth-first search, with a work-item for each node. The neighbours of node i
// are edges[starts[i]] up to edges[starts[i + 1]]. A distance of -1 means not yet reached.

__kernel void expand(__global const uint *starts, __global const uint *edges,
                     __global const int *before, __global int *after, __global uint *changed) {
    int node = get_global_id(0), distance = before[node];
    for (uint edge = starts[node]; distance < 0 && edge < starts[node + 1]; edge++) {
        int neighbour = before[edges[edge]];
        if (neighbour >= 0) {
            distance = neighbour + 1;
            // The order of work-items cannot change an `or`, so the lanes still agree.
            atomic_or(changed, 1);
        }
    }
    after[node] = distance;
}
