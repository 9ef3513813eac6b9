
// The kernel of `tercet diagnose`. `answer` in answers.rs says what it must give.
__kernel void examine(uint task, __global const uint *given, __global uint *found) {
    size_t i = get_global_id(0);
    if (task == 0) found[i] = given[0] ^ ((uint)i * given[1]);
    if (task == 1) found[i] ^= given[i];
    if (task == 2) found[i] = integers(given[i], TURNS);
#if PARTS > 1
    if (task == 3) found[i] = floats(given[i], TURNS);
#endif
#if PARTS > 2
    if (task == 4) found[i] = doubles(given[i], TURNS);
#endif
}
