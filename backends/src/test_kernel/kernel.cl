
// Every work-group does the same work, and adds its sums to its own words of `output`.
KERNEL void tercet_test(GLOBAL const uint *input, GLOBAL uint *output) {
    SHARED uint words[PARTS * GROUP];
    SHARED uint sums[PARTS * SUMS];
    uint item = ITEM, x = input[item];
    words[item] = integers(x, STEPS);
#if PARTS > 1
    words[GROUP + item] = floats(x, STEPS);
#endif
#if PARTS > 2
    words[2 * GROUP + item] = doubles(x, STEPS);
#endif
    if (item < PARTS * SUMS) sums[item] = 0;
    BARRIER();

    // Without the rotation, one wrong bit in every word could cancel out.
    uint other = GROUP - 1 - item;
    for (uint part = 0; part < PARTS; part++) {
        atomic_add(&sums[part * SUMS + other % SUMS], rotate(words[part * GROUP + other], other));
    }
    BARRIER();
    if (item < PARTS * SUMS) atomic_add(&output[GROUP_ID * (PARTS * SUMS) + item], sums[item]);
}
