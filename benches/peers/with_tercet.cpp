// Tercet's own saxpy, through its C interface. The variant is `run` or `check`, a dash, and the devices.

#include "serve.hpp"
#include <tercet.h>

static void check(tercet_status status) {
    if (status != TERCET_OK) throw std::runtime_error(std::string("error: ") + tercet_last_error()->message);
}

struct Side {
    size_t count;
    bool is_cuda, only_checks = false;
    tercet_kernel kernel;
    tercet_buffer x, y, out;

    explicit Side(const Work &work) : count(work.count) {
        static std::map<std::string, tercet_runtime> runtimes;
        std::string devices = work.variant.substr(work.variant.find('-') + 1);
        tercet_options options{};
        options.devices = devices.c_str();
        options.stateless = true;
        if (!runtimes.count(devices)) check(tercet_open(&options, &runtimes[devices]));
        is_cuda = devices == "cuda";
        tercet_form form = is_cuda ? tercet_form{"cuda", "gpu.cu"} : tercet_form{"portable", "cpu.cl"};
        tercet_source source{work.kernel.c_str()};
        source.forms = &form;
        source.form_count = 1;
        tercet_runtime rt = runtimes[devices];
        check(tercet_kernel_new(rt, &source, &kernel));
        check(tercet_buffer_new(rt, "x", "f32", count, work.part(0), &x));
        check(tercet_buffer_new(rt, "y", "f32", count, work.part(1), &y));
        check(tercet_buffer_new(rt, "out", "f32", count, nullptr, &out));
        operate();
        only_checks = work.variant.rfind("check", 0) == 0;
    }

    void operate() {
        tercet_arg args[] = {tercet_in(x), tercet_in(y), tercet_out(out), tercet_u32(count)};
        tercet_launch launch{kernel, args, is_cuda ? 4u : 3u};
        if (is_cuda) launch.grid[0] = (count + 1023) / 1024, launch.block[0] = 256;
        else launch.global[0] = count;
        if (only_checks) return check(tercet_check(&launch));
        tercet_receipt receipt;
        check(tercet_run(&launch, &receipt));
        check(tercet_receipt_free(receipt));
    }

    std::vector<float> result() {
        std::vector<float> values(count);
        check(tercet_read(out, values.data(), 4 * count));
        return values;
    }
};

int main() { return serve<Side>(); }
