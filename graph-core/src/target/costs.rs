//! The parameters of the optimiser's cost model. They decide speed, never results.

/// A cost for each kind of instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionCosts {
    pub operation: u64,
    pub buffer_access: u64,
    pub local_access: u64,
    pub barrier: u64,
}

/// What the driver takes to compile shaders, where that limits fusion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileCosts {
    pub shader_ns: u64,
    pub instruction_ns: InstructionCosts,
    pub transcendental_ns: u64,
    /// The driver unrolls a loop with a constant trip count up to this.
    pub max_unrolled_trip_count: u64,
    /// The limit for one fused shader. Beyond it, compile time grows much faster than the code.
    pub max_shader_ns: u64,
    /// What a plan's fused shaders may take in all, beyond the time of its unfused kernels.
    pub max_extra_plan_ns: u64,
}

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Costs {
    /// A barrier between two dispatches, and the start of the second.
    pub dispatch_ns: u64,
    /// What the host's readbacks and the skipped iterations add to an iteration of a host-driven loop.
    pub host_loop_iteration_ns: u64,
    /// What one invocation waits for an instruction, however idle its compute unit is.
    pub latency_ns: InstructionCosts,
    /// What one compute unit takes to issue an instruction for 256 invocations.
    pub issue_ns: InstructionCosts,
    /// The most cases of a generated `switch`. A device that executes them all, masked, needs few.
    pub max_switch_cases: usize,
    /// `None` where the fixed limits on the size of fused shaders keep compile time low.
    pub compile: Option<CompileCosts>,
}

impl Costs {
    /// Fitted to an NVIDIA H200.
    pub const GPU: Self = Self {
        dispatch_ns: 2_000,
        host_loop_iteration_ns: 1_500,
        latency_ns: InstructionCosts {
            operation: 2,
            buffer_access: 25,
            local_access: 8,
            barrier: 20,
        },
        issue_ns: InstructionCosts { operation: 2, buffer_access: 10, local_access: 4, barrier: 4 },
        max_switch_cases: usize::MAX,
        compile: None,
    };

    /// Fitted to Mesa's lavapipe on x86-64. It runs eight invocations at a time, makes a scalar loop
    /// of each memory access, and switches coroutines at each barrier.
    pub const CPU: Self = Self {
        dispatch_ns: 28_000,
        host_loop_iteration_ns: 20_000,
        latency_ns: InstructionCosts {
            operation: 0,
            buffer_access: 0,
            local_access: 0,
            barrier: 0,
        },
        issue_ns: InstructionCosts {
            operation: 100,
            buffer_access: 2_000,
            local_access: 2_000,
            barrier: 1_000,
        },
        max_switch_cases: 8,
        compile: Some(CompileCosts {
            shader_ns: 20_000_000,
            instruction_ns: InstructionCosts {
                operation: 100_000,
                buffer_access: 2_000_000,
                local_access: 2_000_000,
                barrier: 2_000_000,
            },
            transcendental_ns: 1_500_000,
            max_unrolled_trip_count: 32,
            max_shader_ns: 250_000_000,
            max_extra_plan_ns: 300_000_000,
        }),
    };
}
