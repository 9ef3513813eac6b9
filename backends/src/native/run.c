/* Follows a kernel's C translation, and runs it over a stretch of its work-items. */
#line 3 "<tercet loop>"

/* Ids past INT_MAX take this slow way, so that the loop below can count in an int. Only then can a
   compiler see that `int i = get_global_id(0)` never wraps, and vectorise. */
static __attribute__((noinline, cold)) void tc_run_one(const void *const *args, tc_item item) {
    TC_UNPACK(args)
    TC_CALL(&item);
}

/* Work-items are numbered with the first dimension counting fastest. */
void TC_SYMBOL(const void *const *args, const tc_range *given, tc_size next, tc_size last) {
    TC_UNPACK(args)
    const tc_range range = *given;
    while (next < last) {
        const tc_size row = next / range.global[0], start = next % range.global[0];
        const tc_size y = row % range.global[1], z = row / range.global[1];
        const tc_size group = start / range.local[0], group_start = group * range.local[0];
        tc_size end = TC_USES_GROUPS ? group_start + range.local[0] : range.global[0];
        if (end - start > last - next) end = start + (last - next);
        next += end - start;

        const tc_size local_y = y % range.local[1], local_z = z % range.local[2];
        const tc_size group_y = y / range.local[1], group_z = z / range.local[2];
#define TC_ITEM(x, local_x) \
    (tc_item){{x, y, z}, {local_x, local_y, local_z}, {group, group_y, group_z}, range}

        if (__builtin_expect(end > __INT_MAX__, 0)) {
            for (tc_size x = start; x < end; x++) tc_run_one(args, TC_ITEM(x, x - group_start));
            continue;
        }
        for (int x = start & __INT_MAX__; x < (int)end; x++) {
            const tc_item item = TC_ITEM(x, x - (int)group_start);
            TC_CALL(&item);
        }
    }
}
