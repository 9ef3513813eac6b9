/* Appended to a kernel's C translation. Runs the kernel over a range of its work-items. */
#line 3 "<tercet loop>"

/* These narrow a row's interior: the ids in [inner, outer), which need no border tests. */
#define TC_FROM(id) if (inner < (id)) inner = (id);
#define TC_BEFORE(id) if (outer > (id)) outer = (id);
#define TC_BEFORE_VALUE(value, offset, reach) \
    if ((long long)(value) < (reach) || (long long)(value) > __INT_MAX__ - (reach)) outer = 0; \
    else TC_BEFORE((long long)(value) + (offset))

#define TC_ITEM(x, local_x, interior) \
    (tc_item){{x, y, z}, {local_x, local_y, local_z}, {group, group_y, group_z}, range, interior}

/* Only when the loop counts in an int can a compiler see that `int i = get_global_id(0)` never
   wraps, and vectorise. */
#define TC_LOOP(interior) \
    for (int x = start & __INT_MAX__; x < (int)end; x++) { \
        const tc_item item = TC_ITEM(x, x - (int)group_start, interior); \
        TC_CALL(&item); \
    }

/* The slow way, for ids past INT_MAX. */
static __attribute__((noinline, cold)) void tc_run_one(const void *const *args, tc_item item) {
    TC_UNPACK(args)
    item.interior = 0;
    TC_CALL(&item);
}

/* Work-items are numbered with the first dimension counting fastest. */
void TC_SYMBOL(const void *const *args, const tc_range *given, tc_size next, tc_size last) {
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
            for (tc_size x = start; x < end; x++) tc_run_one(args, TC_ITEM(x, x - group_start, 0));
        }
    }
}

/* The size of that argument's items if a work-item touches only the one with its id, else 0. */
tc_size TC_OWN_SYMBOL(tc_size position) {
    static const unsigned char sizes[] = {TC_OWN_ITEM_SIZES 0};
    return position < sizeof sizes ? sizes[position] : 0;
}
