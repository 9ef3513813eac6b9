// Hand-written CUDA. Each operation is one graph. peer.rs describes the protocol.
//   once     one unprotected run
//   fused    three runs in turn, and one kernel that compares all three outputs
//   streams  the same, with the three runs at once on three streams
//   copy     one run of three, copied to its own pinned part of the shared file

#define TILE 16
#include "gpu.cu"
#include "matmul.cu"
#include "serve.hpp"

#define CHECK(call)                                                                                \
    if (cudaError_t error = (call)) throw std::runtime_error(cudaGetErrorString(error))

__global__ void compare(const uint4 *a, const uint4 *b, const uint4 *c, unsigned quads,
                        unsigned *differ) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= quads) return;
    uint4 p = a[at], q = b[at], r = c[at];
    if ((p.x ^ q.x) | (p.y ^ q.y) | (p.z ^ q.z) | (p.w ^ q.w) | (p.x ^ r.x) | (p.y ^ r.y) |
        (p.z ^ r.z) | (p.w ^ r.w))
        *differ = 1;
}

class Side {
    const Work &work;
    size_t bytes;
    unsigned quads, *differ, turn = 0;
    cudaStream_t stream, branches[3];
    cudaEvent_t forked, joined[3];
    std::vector<float *> buffers, outputs;
    std::vector<cudaGraphExec_t> graphs;
    float *x, *y = nullptr;

    float *allocate(const float *from) {
        float *buffer;
        CHECK(cudaMalloc(&buffer, 16 * size_t(quads)));
        CHECK(cudaMemset(buffer, 0, 16 * size_t(quads)));
        if (from) CHECK(cudaMemcpy(buffer, from, bytes, cudaMemcpyHostToDevice));
        return buffers.emplace_back(buffer);
    }

    void run(float *out, cudaStream_t stream) {
        unsigned count = work.count, blocks = (quads + 255) / 256;
        if (work.kernel == "saxpy") saxpy<<<blocks, 256, 0, stream>>>(x, y, out, count);
        if (work.kernel == "chain") chain<<<blocks, 256, 0, stream>>>(x, out, count);
        if (work.kernel == "churn") churn<<<count / 128, 128, 0, stream>>>(x, y, out, work.depth);
        if (int side = work.width, tiles = (side + TILE - 1) / TILE; work.kernel == "matmul")
            matmul<<<dim3(tiles, tiles), dim3(TILE, TILE), 0, stream>>>(x, y, out, side, side, side);
        for (unsigned step = 0; work.kernel == "stencil" && step < work.depth; step += 2) {
            stencil<<<count / 256, 256, 0, stream>>>(out, x, count);
            stencil<<<count / 256, 256, 0, stream>>>(x, out, count);
        }
        for (unsigned step = 0; work.kernel == "diagonal" && step < work.depth; step++)
            diagonal<<<32, 256, 0, stream>>>(out, step);
    }

    void run_at_once() {
        if (work.kernel == "stencil") throw std::runtime_error("the stencil's runs share a buffer");
        CHECK(cudaEventRecord(forked, stream));
        for (int at = 0; at < 3; at++) {
            CHECK(cudaStreamWaitEvent(branches[at], forked));
            run(outputs[at], branches[at]);
            CHECK(cudaEventRecord(joined[at], branches[at]));
            CHECK(cudaStreamWaitEvent(stream, joined[at]));
        }
    }

    template <class Launches> void capture(Launches launches) {
        cudaGraph_t graph;
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        launches();
        CHECK(cudaGetLastError());
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiateWithFlags(&graphs.emplace_back(), graph, 0));
        CHECK(cudaGraphDestroy(graph));
    }

  public:
    explicit Side(const Work &work) : work(work), bytes(4 * work.count), quads((work.count + 3) / 4) {
        bool in_place = work.kernel != "saxpy" && work.kernel != "churn" && work.kernel != "matmul";
        CHECK(cudaStreamCreate(&stream));
        CHECK(cudaEventCreateWithFlags(&forked, cudaEventDisableTiming));
        for (int at = 0; at < 3; at++) {
            CHECK(cudaStreamCreate(&branches[at]));
            CHECK(cudaEventCreateWithFlags(&joined[at], cudaEventDisableTiming));
        }
        CHECK(cudaMallocHost(&differ, sizeof *differ));
        *differ = 0;
        x = allocate(work.part(0));
        if (!in_place) y = allocate(work.part(1));
        while (outputs.size() < (work.variant == "once" ? 1 : 3))
            outputs.push_back(allocate(in_place ? work.part(1) : nullptr));
        if (work.variant == "copy") {
            CHECK(cudaHostRegister(work.part(2), 3 * bytes, cudaHostRegisterDefault));
            for (int at = 0; at < 3; at++)
                capture([&] {
                    run(outputs[at], stream);
                    cudaMemcpyAsync(work.part(2 + at), outputs[at], bytes, cudaMemcpyDeviceToHost, stream);
                });
            return;
        }
        capture([&] {
            if (work.variant == "streams") run_at_once();
            else for (float *out : outputs) run(out, stream);
            if (work.variant != "once")
                compare<<<(quads + 255) / 256, 256, 0, stream>>>(
                    (uint4 *)outputs[0], (uint4 *)outputs[1], (uint4 *)outputs[2], quads, differ);
        });
    }

    ~Side() {
        if (work.variant == "copy") cudaHostUnregister(work.part(2));
        for (auto graph : graphs) cudaGraphExecDestroy(graph);
        for (float *buffer : buffers) cudaFree(buffer);
        cudaFreeHost(differ);
        cudaStreamDestroy(stream);
        cudaEventDestroy(forked);
        for (auto branch : branches) cudaStreamDestroy(branch);
        for (auto event : joined) cudaEventDestroy(event);
    }

    void operate() {
        CHECK(cudaGraphLaunch(graphs[turn++ % graphs.size()], stream));
        CHECK(cudaStreamSynchronize(stream));
        if (*differ) throw std::runtime_error("the three outputs differ");
    }

    std::vector<float> result() {
        std::vector<float> values(work.count);
        CHECK(cudaMemcpy(values.data(), outputs[0], bytes, cudaMemcpyDeviceToHost));
        return values;
    }
};

int main() { return serve<Side>(); }
