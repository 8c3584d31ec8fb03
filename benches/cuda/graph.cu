// Building and instantiating graphs.
#include "bench.cuh"

namespace bench {

Node Graph::copy(const Nodes& after, void* to, const void* from, size_t bytes) {
    Node node;
    CUDA(cudaGraphAddMemcpyNode1D(&node, raw, after.data(), after.size(), to, from, bytes,
                                  cudaMemcpyDefault));
    return node;
}

Node Graph::fill(const Nodes& after, void* to, u32 word, size_t words) {
    cudaMemsetParams params{to, 0, word, sizeof(u32), words, 1};
    Node node;
    CUDA(cudaGraphAddMemsetNode(&node, raw, after.data(), after.size(), &params));
    return node;
}

Node Graph::host(const Nodes& after, cudaHostFn_t function, void* argument) {
    cudaHostNodeParams params{function, argument};
    Node node;
    CUDA(cudaGraphAddHostNode(&node, raw, after.data(), after.size(), &params));
    return node;
}

Node Graph::loop(const Nodes& after,
                 const std::function<void(Graph, cudaGraphConditionalHandle)>& body) {
    cudaGraphNodeParams params{cudaGraphNodeTypeConditional};
    params.conditional.type = cudaGraphCondTypeWhile;
    params.conditional.size = 1;
    CUDA(cudaGraphConditionalHandleCreate(&params.conditional.handle, raw, 1,
                                          cudaGraphCondAssignDefault));
    Node node;
#if CUDART_VERSION >= 13000
    CUDA(cudaGraphAddNode(&node, raw, after.data(), nullptr, after.size(), &params));
#else
    CUDA(cudaGraphAddNode(&node, raw, after.data(), after.size(), &params));
#endif
    body(Graph{params.conditional.phGraph_out[0]}, params.conditional.handle);
    return node;
}

std::shared_ptr<CUgraph_st> record(const std::function<void(Graph)>& nodes) {
    cudaGraph_t graph;
    CUDA(cudaGraphCreate(&graph, 0));
    nodes(Graph{graph});
    return {graph, cudaGraphDestroy};
}

Executable instantiate(Graph graph) {
    cudaGraphExec_t exec;
    CUDA(cudaGraphInstantiate(&exec, graph.raw, 0));
    CUDA(cudaGraphUpload(exec, stream));
    CUDA(cudaStreamSynchronize(stream));
    return {exec, cudaGraphExecDestroy};
}

}  // namespace bench
