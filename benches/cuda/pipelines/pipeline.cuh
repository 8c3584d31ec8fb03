// What the pipelines' twins share. Each twin has the kernels of its folder in examples/src, one for
// one, with the same group sizes.
#pragma once

#include <algorithm>

#include "../bench.cuh"

namespace bench {

inline u32 covering(size_t len, u32 group) { return (len + group - 1) / group; }

inline __device__ u32 global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Adds nodes either with the edges given or, when `serial`, each after the one before.
struct Recorder {
    Graph graph;
    bool serial;
    Nodes last = {};

    template <class... Launch> Node kernel(const Nodes& after, const Launch&... launch) {
        return added(graph.kernel(edges(after), launch...));
    }
    // A kernel whose only predecessor is the node added last.
    template <class... Launch> Node then(const Launch&... launch) { return kernel(last, launch...); }

    Node copy(const Nodes& after, void* to, const void* from, size_t bytes) {
        return added(graph.copy(edges(after), to, from, bytes));
    }
    Node clear(const Nodes& after, void* to, size_t words) {
        return added(graph.fill(edges(after), to, 0, words));
    }

  private:
    const Nodes& edges(const Nodes& after) const { return serial ? last : after; }
    Node added(Node node) {
        last = {node};
        return node;
    }
};

// CUDA launches a straight chain more cheaply than a graph that branches, which can outweigh the
// overlap that branches allow. So a pipeline is timed in both forms, and keeps the faster.
class Pipeline : public Case {
  public:
    void record(Graph graph) final { steps(Recorder{graph, false}); }

    void submit(cudaGraphExec_t exec) final {
        supply(runs++);
        Case::submit(chain ? chain.get() : exec);
    }

    void adjust(cudaGraphExec_t exec) final {
        double branching_us = typical_round_us(exec);
        auto graph = bench::record([&](Graph empty) { steps(Recorder{empty, true}); });
        chain = instantiate(Graph{graph.get()});
        if (typical_round_us(exec) > branching_us) chain.reset();
        else chain_graph = graph;
    }

  protected:
    virtual void steps(Recorder graph) = 0;
    // Puts a run's new input in pinned memory, on the clock.
    virtual void supply(u32) {}

  private:
    double typical_round_us(cudaGraphExec_t exec) {
        std::vector<double> rounds;
        for (double deadline = now_us() + 20e3; rounds.size() < 3 || now_us() < deadline;) {
            double start = now_us();
            submit(exec);
            wait();
            rounds.push_back(now_us() - start);
        }
        std::sort(rounds.begin(), rounds.end());
        return rounds[rounds.size() / 2];
    }

    u32 runs = 0;
    std::shared_ptr<CUgraph_st> chain_graph;
    Executable chain;
};

}  // namespace bench
