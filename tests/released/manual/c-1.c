tercet_open(NULL, &rt);
tercet_kernel_new(rt, &(tercet_source){.name = "saxpy", .portable = SAXPY}, &saxpy);
tercet_buffer_new(rt, "x", "f32", 4, xs, &x);
tercet_buffer_new(rt, "y", "f32", 4, ys, &y);

tercet_arg args[] = {tercet_f32(2), tercet_in(x), tercet_inout(y)};
tercet_launch launch = {.kernel = saxpy, .args = args, .arg_count = 3, .global = {4}};
tercet_run(&launch, NULL);
tercet_read(y, ys, sizeof ys);
