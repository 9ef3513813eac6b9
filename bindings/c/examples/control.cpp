// A control loop in which each cycle is one transaction with one deadline. A reading that the kernel
// refuses changes nothing, and a lane that crashes is outvoted.

#include <cmath>
#include <iostream>
#include <stdexcept>
#include <tercet.h>

namespace {

constexpr char INTEGRATE[] = R"(
    __kernel void integrate(__global const float *error, __global float *sum, __global uint *status) {
        *sum += GAIN * *error;
        if (isnan(*sum)) *status = 1;
    })";

struct Failure : std::runtime_error {
    tercet_status kind;
    explicit Failure(const tercet_error &error) : runtime_error(error.message), kind(error.kind) {}
};

void check(tercet_status status) {
    if (status != TERCET_OK) throw Failure(*tercet_last_error());
}

template <class Handle, tercet_status Free(Handle)> struct Owned : Handle {
    Owned() : Handle{} {}
    Owned(const Owned &) = delete;
    Owned &operator=(const Owned &) = delete;
    ~Owned() { Free(*this); }
};

class Controller {
    Owned<tercet_runtime, tercet_close> runtime;
    Owned<tercet_kernel, tercet_kernel_free> kernel;
    Owned<tercet_buffer, tercet_buffer_free> error, sum;

  public:
    Controller() {
        const char *defines[] = {"GAIN=0.5f", nullptr};
        tercet_source source{};
        source.name = "integrate";
        source.portable = INTEGRATE;
        source.defines = defines;
        check(tercet_open(nullptr, &runtime));
        check(tercet_kernel_new(runtime, &source, &kernel));
        check(tercet_buffer_new(runtime, "error", "f32", 1, nullptr, &error));
        check(tercet_buffer_new(runtime, "sum", "f32", 1, nullptr, &sum));
        check(tercet_inject(runtime, "crash:lane=2,launch=2"));
    }

    float step(float reading) {
        Owned<tercet_cycle, tercet_cycle_free> cycle;
        check(tercet_cycle_begin(runtime, 30'000'000'000, &cycle));
        const tercet_arg args[] = {tercet_in(error), tercet_inout(sum), tercet_status_word()};
        const tercet_launch launch{kernel, args, std::size(args), 1, {1}, {}, {}, {}};
        const tercet_sequence sequence{&launch, 1, 1, 0, cycle};
        float command;
        const tercet_write_item write{error, &reading, sizeof reading, nullptr};
        const tercet_read_item read{sum, &command, sizeof command};
        check(tercet_transact(&sequence, &write, 1, &read, 1, nullptr));
        return command;
    }
};

} // namespace

int main() {
    Controller controller;
    for (float reading : {2.0f, NAN, 4.0f}) {
        try {
            std::cout << controller.step(reading) << '\n';
        } catch (const Failure &failure) {
            if (failure.kind != TERCET_KERNEL_REPORTED) throw;
            std::cout << "refused\n";
        }
    }
}
