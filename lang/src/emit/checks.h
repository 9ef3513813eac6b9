
/* The checks. A target's fault.h has defined tc_checker, tc_fault and TC_LIKELY. */

TC_HELPER tc_long tc_index(tc_checker *check, tc_long index, tc_ulong count, unsigned site, unsigned object) {
    if (TC_LIKELY((tc_ulong)index < count)) return index;
    tc_fault(check, site, object, index, count);
    return 0;
}

TC_HELPER tc_long tc_divisor(tc_checker *check, tc_long divisor, unsigned site) {
    if (TC_LIKELY(divisor != 0)) return divisor;
    tc_fault(check, site, 0, 0, 0);
    return 1;
}

/* No type has more than 2^24 bytes, so a distance of up to this many items cannot overflow. */
#define TC_FARTHEST ((tc_ulong)1 << 38)

/* A pointer `at` bytes into an object of `size` bytes. Only `tc_item` makes an address to follow. */
#define TC_POINTERS(name, space) \
    typedef struct { space char *start; tc_ulong at, size; unsigned object; } tc_pointer_##name; \
    \
    TC_HELPER tc_pointer_##name tc_point_##name(space char *start, tc_ulong size, unsigned object) { \
        tc_pointer_##name pointer = {start, 0, size, object}; \
        return pointer; \
    } \
    \
    TC_HELPER tc_pointer_##name tc_moved_##name(tc_pointer_##name pointer, tc_long by, tc_long item) { \
        tc_pointer_##name moved = pointer; \
        moved.at += (tc_ulong)by * (tc_ulong)item; \
        if ((tc_ulong)by + TC_FARTHEST > 2 * TC_FARTHEST) moved.at = TC_FARTHEST << 24; \
        return moved; \
    } \
    \
    TC_HELPER tc_pointer_##name tc_step_##name(tc_pointer_##name *pointer, tc_long by, tc_long item, int gives_old) { \
        tc_pointer_##name old = {pointer->start, pointer->at, pointer->size, pointer->object}; \
        pointer->at = tc_moved_##name(old, by, item).at; \
        return tc_moved_##name(old, gives_old ? 0 : by, item); \
    } \
    \
    TC_HELPER space char *tc_address_##name(tc_pointer_##name pointer) { \
        return pointer.start + (tc_long)pointer.at; \
    } \
    \
    /* One comparison, whose right side a loop computes only once. */ \
    TC_HELPER int tc_fits_##name(tc_pointer_##name pointer, tc_ulong item) { \
        return pointer.at < (pointer.size < item ? 0 : pointer.size - item + 1); \
    } \
    \
    /* An array in a struct is an object of its own, and an empty one if it lies outside. */ \
    TC_HELPER tc_pointer_##name tc_narrowed_##name(tc_pointer_##name pointer, tc_ulong size, unsigned object) { \
        int fits = tc_fits_##name(pointer, size); \
        return tc_point_##name(fits ? tc_address_##name(pointer) : pointer.start, fits ? size : 0, object); \
    } \
    \
    TC_HELPER space char *tc_item_##name(tc_checker *check, tc_pointer_##name pointer, tc_long index, tc_long item, unsigned site) { \
        tc_pointer_##name moved = tc_moved_##name(pointer, index, item); \
        if (TC_LIKELY(tc_fits_##name(moved, item))) return tc_address_##name(moved); \
        tc_ulong from_start = (tc_ulong)((tc_long)pointer.at / item) + (tc_ulong)index; \
        tc_fault(check, site, pointer.object, from_start, pointer.size / item); \
        return pointer.start; \
    }

TC_POINTERS(in_private, )
TC_POINTERS(in_global, TC_GLOBAL)
TC_POINTERS(in_local, TC_LOCAL)
TC_POINTERS(in_constant, TC_CONSTANT)
