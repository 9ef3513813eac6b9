#line 1 "<tercet loop>"
/* Runs a variant of the kernel over a range of its work-items. */

/* The slow way, for ids past INT_MAX. */
static __attribute__((noinline, cold))
void TC_OWN(tc_run_one)(const void *const *args, tc_item item, void *tc_check) {
    TC_UNPACK(args)
    item.interior = 0;
    TC_CALL(&item);
}

/* Work-items are numbered with the first dimension counting fastest. */
TC_RUN(TC_OWN(tc_run)) {
    TC_UNPACK(args)
    const tc_range range = *given;
    long long inner = 0, outer = __INT_MAX__;
    TC_BOUND_INTERIOR

    while (next < last) {
        const tc_size row = next / range.global[0], start = next % range.global[0];
        const tc_size y = row % range.global[1], z = row / range.global[1];
        const tc_size local_y = y % range.local[1], local_z = z % range.local[2];
        const tc_size group_y = y / range.local[1], group_z = z / range.local[2];
        const tc_size group = start / range.local[0], group_start = group * range.local[0];

        tc_size end = TC_USES_GROUPS ? group_start + range.local[0] : range.global[0];
        if (end - start > last - next) end = start + (last - next);
        const bool before_outer = inner < outer && start < (tc_size)outer;
        const bool interior = before_outer && start >= (tc_size)inner;
        const tc_size border = interior ? outer : inner;
        if (before_outer && end > border) end = border;
        next += end - start;

        if (interior) {
            TC_LOOP(1)
        } else if (end <= __INT_MAX__) {
            TC_LOOP(0)
        } else {
            for (tc_size x = start; x < end; x++)
                TC_OWN(tc_run_one)(args, TC_ITEM(x, x - group_start, 0), tc_check);
        }
    }
}
