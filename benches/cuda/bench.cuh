// What a CUDA case needs: input, device memory, graph building and registration.
// main.cu does the timing and the JSON, and hands the output to the harness for checking.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace bench {

using u32 = uint32_t;
using Bytes = std::vector<char>;
using Node = cudaGraphNode_t;
using Nodes = std::vector<Node>;

[[noreturn]] void fail(const std::string& message);

#define CUDA(call)                                                                         \
    do {                                                                                   \
        cudaError_t status = (call);                                                       \
        if (status != cudaSuccess)                                                         \
            bench::fail(std::string(#call) + ": " + cudaGetErrorString(status));           \
    } while (0)

// The one stream that everything runs on.
extern cudaStream_t stream;

size_t input_size(const std::string& name);
void read_input(const std::string& name, void* to, size_t bytes);

// An array that the row gave with `Job::array`. Input is there only during the constructor.
template <class T> std::vector<T> input(const std::string& name) {
    std::vector<T> data(input_size(name) / sizeof(T));
    read_input(name, data.data(), data.size() * sizeof(T));
    return data;
}

// A value that the row gave with `Job::value`.
template <class T> T value(const std::string& name) {
    if (input_size(name) != sizeof(T)) fail("the input " + name + " has the wrong size");
    return input<T>(name)[0];
}

// Device memory, zeroed or filled from the host. It converts to a pointer.
template <class T> class Array {
  public:
    explicit Array(size_t len) : len(len) {
        T* memory;
        CUDA(cudaMalloc(&memory, bytes()));
        owner.reset(memory, cudaFree);
        CUDA(cudaMemsetAsync(memory, 0, bytes(), stream));
    }
    Array(const T* data, size_t len) : Array(len) {
        CUDA(cudaMemcpyAsync(get(), data, bytes(), cudaMemcpyHostToDevice, stream));
        CUDA(cudaStreamSynchronize(stream));
    }
    explicit Array(const std::vector<T>& data) : Array(data.data(), data.size()) {}

    T* get() const { return owner.get(); }
    operator T*() const { return get(); }
    size_t bytes() const { return len * sizeof(T); }

    void append_to(Bytes& output) const {
        output.resize(output.size() + bytes());
        char* end = output.data() + output.size();
        CUDA(cudaMemcpyAsync(end - bytes(), get(), bytes(), cudaMemcpyDeviceToHost, stream));
        CUDA(cudaStreamSynchronize(stream));
    }

    size_t len;

  private:
    std::shared_ptr<T> owner;
};

// The contents of the arrays, laid end to end.
template <class... T> Bytes read_all(const Array<T>&... arrays) {
    Bytes output;
    (arrays.append_to(output), ...);
    return output;
}

// Page-locked host memory, which copy nodes and kernels can both reach.
template <class T> class Pinned {
  public:
    explicit Pinned(size_t len) : len(len) {
        T* memory;
        CUDA(cudaMallocHost(&memory, bytes()));
        owner.reset(memory, cudaFreeHost);
    }

    T* get() const { return owner.get(); }
    operator T*() const { return get(); }
    size_t bytes() const { return len * sizeof(T); }
    Bytes contents() const {
        const char* start = reinterpret_cast<const char*>(get());
        return Bytes(start, start + bytes());
    }

    size_t len;

  private:
    std::shared_ptr<T> owner;
};

// Calls `use` with the node parameters of a launch. Arguments convert as in a plain call.
template <class Use, class... Param, class... Arg>
void with_launch(Use use, void (*kernel)(Param...), dim3 grid, dim3 block, const Arg&... args) {
    std::tuple<Param...> values(args...);
    std::apply(
        [&](auto&... each) {
            void* pointers[] = {&each..., nullptr};
            use(cudaKernelNodeParams{reinterpret_cast<void*>(kernel), grid, block, 0, pointers});
        },
        values);
}

// Changes a kernel node of an instantiated graph.
template <class... Launch> void set_kernel(cudaGraphExec_t exec, Node node, const Launch&... launch) {
    with_launch(
        [&](cudaKernelNodeParams params) {
            CUDA(cudaGraphExecKernelNodeSetParams(exec, node, &params));
        },
        launch...);
}

// Adds nodes, each after the nodes in `after`.
struct Graph {
    cudaGraph_t raw;

    // graph.kernel({first}, scale, grid, block, data, 2.0f)
    template <class... Launch> Node kernel(const Nodes& after, const Launch&... launch) {
        Node node;
        with_launch(
            [&](cudaKernelNodeParams params) {
                CUDA(cudaGraphAddKernelNode(&node, raw, after.data(), after.size(), &params));
            },
            launch...);
        return node;
    }

    Node copy(const Nodes& after, void* to, const void* from, size_t bytes);
    Node fill(const Nodes& after, void* to, u32 word, size_t words);
    Node host(const Nodes& after, cudaHostFn_t function, void* argument);

    // A WHILE node. Its first pass always runs; a kernel in the body passes the handle to
    // `cudaGraphSetConditional` to say whether another follows.
    Node loop(const Nodes& after, const std::function<void(Graph, cudaGraphConditionalHandle)>& body);
};

// A row's work. The constructor reads the input and allocates.
struct Case {
    virtual ~Case() = default;
    virtual void record(Graph graph) = 0;
    // Before each round, off the clock. What it puts on `stream` is waited for.
    virtual void reset() {}
    virtual void submit(cudaGraphExec_t exec) { CUDA(cudaGraphLaunch(exec, stream)); }
    virtual void wait() { CUDA(cudaStreamSynchronize(stream)); }
    // Laid out as the row's `check` expects.
    virtual Bytes output(cudaGraphExec_t exec) = 0;
    // Once, between the check and the timing.
    virtual void adjust(cudaGraphExec_t) {}
};

// An instantiated and uploaded graph.
using Executable = std::shared_ptr<CUgraphExec_st>;
Executable instantiate(Graph graph);
// Records into a new graph, which lives as long as the result so that node handles stay valid.
std::shared_ptr<CUgraph_st> record(const std::function<void(Graph)>& nodes);

double now_us();

bool register_case(const char* name, std::function<std::unique_ptr<Case>()> make);

// Makes `Type` the case that `Job::new(name)` asks for.
#define BENCH_CASE(name, Type) \
    static const bool registered_##Type = bench::register_case(name, [] { return std::make_unique<Type>(); })

}  // namespace bench
