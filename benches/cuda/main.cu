// The `cuda-graphs` peer: runs cases at the harness's request. src/systems/peer.rs has the protocol.
#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>

#include "bench.cuh"

namespace bench {

cudaStream_t stream;

namespace {

std::filesystem::path folder;

auto& cases() {
    static std::map<std::string, std::function<std::unique_ptr<Case>()>> by_name;
    return by_name;
}

void print_list(const std::vector<double>& values) {
    std::cout << '[';
    for (size_t i = 0; i < values.size(); i++) std::cout << (i ? "," : "") << values[i];
    std::cout << ']';
}

class Trial {
  public:
    explicit Trial(const std::string& name) {
        auto found = cases().find(name);
        if (found == cases().end()) fail("no case is named " + name);
        work = found->second();
        graph = record([&](Graph empty) { work->record(empty); });
        double cold_us = finalize_us();
        double warm_us = finalize_us();
        std::cout << "{\"finalize_cold_us\":" << cold_us << ",\"finalize_us\":" << warm_us << '}';
    }

    void first(long rounds) {
        while (rounds--) round();
        Bytes output = work->output(exec.get());
        std::ofstream file(folder / "output", std::ios::binary);
        if (!file.write(output.data(), output.size()).flush()) fail("cannot write the output");
        std::cout << "{}";
    }

    void tune() {
        work->adjust(exec.get());
        std::cout << "{}";
    }

    void sample(double budget_us) {
        submit_us.clear();
        round_us.clear();
        std::clock_t cpu = std::clock();
        double deadline = now_us() + budget_us;
        do round();
        while (now_us() < deadline);
        std::cout << "{\"cpu_us\":" << 1e6 * (std::clock() - cpu) / CLOCKS_PER_SEC;
        std::cout << ",\"round_us\":";
        print_list(round_us);
        std::cout << ",\"submit_us\":";
        print_list(submit_us);
        std::cout << '}';
    }

  private:
    double finalize_us() {
        exec.reset();
        double start = now_us();
        exec = instantiate(Graph{graph.get()});
        return now_us() - start;
    }

    void round() {
        work->reset();
        CUDA(cudaStreamSynchronize(stream));
        double start = now_us();
        work->submit(exec.get());
        double submitted = now_us();
        work->wait();
        round_us.push_back(now_us() - start);
        submit_us.push_back(submitted - start);
    }

    std::unique_ptr<Case> work;
    std::shared_ptr<CUgraph_st> graph;
    Executable exec;
    std::vector<double> submit_us, round_us;
};

}  // namespace

void fail(const std::string& message) {
    std::cerr << "cuda-graphs: " << message << std::endl;
    std::_Exit(1);
}

double now_us() {
    using Clock = std::chrono::steady_clock;
    static const Clock::time_point start = Clock::now();
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

size_t input_size(const std::string& name) {
    std::error_code error;
    size_t bytes = std::filesystem::file_size(folder / name, error);
    if (error) fail("the row gave no input named " + name);
    return bytes;
}

void read_input(const std::string& name, void* to, size_t bytes) {
    std::ifstream file(folder / name, std::ios::binary);
    if (!file.read(static_cast<char*>(to), bytes)) fail("cannot read the input " + name);
}

bool register_case(const char* name, std::function<std::unique_ptr<Case>()> make) {
    return cases().emplace(name, std::move(make)).second;
}

}  // namespace bench

int main(int argc, char** argv) {
    using namespace bench;
    if (argc != 2) fail("this program is started by `bench`, with a folder as its argument");
    folder = argv[1];

    // Spinning is CUDA's fastest way to wait.
    CUDA(cudaSetDeviceFlags(cudaDeviceScheduleSpin));
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cudaDeviceProp device;
    CUDA(cudaGetDeviceProperties(&device, 0));
    std::cout << std::fixed << std::setprecision(3);
    std::cout << "{\"adapter\":" << std::quoted(device.name) << '}' << std::endl;

    std::unique_ptr<Trial> trial;
    for (std::string verb, argument; std::cin >> verb >> argument; std::cout << std::endl) {
        if (verb == "prepare") {
            trial.reset();
            trial = std::make_unique<Trial>(argument);
        } else if (trial && verb == "first") {
            trial->first(std::stol(argument));
        } else if (trial && verb == "tune") {
            trial->tune();
        } else if (trial && verb == "sample") {
            trial->sample(std::stod(argument));
        } else {
            fail("unexpected request " + verb);
        }
    }
}
