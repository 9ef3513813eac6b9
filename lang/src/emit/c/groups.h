#line 1 "<tercet loop>"
/* Runs each work-group that starts within a range of work-items. The groups are numbered with the
   first dimension counting fastest. The backend keeps the first global id within an int. */
TC_RUN(TC_OWN(tc_run)) {
    TC_UNPACK(args)
    const tc_range range = *given;
    const int width = range.local[0], height = range.local[1], depth = range.local[2];
    const int items = width * height * depth;
    TC_STORAGE

    for (tc_size group = (next + items - 1) / items; group * items < last; group++) {
        const tc_size group_x = group % range.groups[0], row = group / range.groups[0];
        const tc_size group_y = row % range.groups[1], group_z = row / range.groups[1];
        const int first_x = (group_x * width) & __INT_MAX__;
        TC_OWN(tc_uniforms) now = {0}, then = {0};
        TC_CLEAR
        for (int region = 1; region; now = then) {
            switch (region) { TC_REGIONS }
        }
    }
}
#undef TC_STORAGE
#undef TC_CLEAR
#undef TC_REGIONS
#undef TC_STEP
