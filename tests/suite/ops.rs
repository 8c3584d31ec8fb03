//! The small kernels and the data that most cases are made of.

use std::sync::LazyLock;

use command_graph::bytemuck::Pod;
use command_graph::{Buffer, Device, Kernel, Param, Shader};

use crate::harness::TestResult;

pub const LEN: usize = 1024;

pub trait Number: Pod + Send + Sync {
    fn shader() -> &'static Shader;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn shader() -> &'static Shader {
                static SHADER: LazyLock<Shader> = LazyLock::new(|| {
                    let text = concat!("alias T = ", stringify!($type), ";\n", include_str!("shaders/ops.wgsl"));
                    Shader::wgsl(text).expect("ops.wgsl is valid")
                });
                &SHADER
            }
        }
    )*};
}
numbers!(i32, u32, f32);

/// An entry point of `ops.wgsl` with nothing set.
pub fn bare<T: Number>(entry: &str) -> Kernel {
    T::shader().kernel(entry).expect("ops.wgsl has this entry point")
}

/// An entry point of `ops.wgsl`, launched over all of `y`.
pub fn onto<T: Number>(entry: &str, y: &Buffer<T>) -> Kernel {
    let (kernel, len) = (bare::<T>(entry).bind("y", y), y.len() as u32);
    if len.is_multiple_of(64) { kernel.range(len, 64) } else { kernel.over(len) }
}

/// `y = k`
pub fn assign<T: Number>(y: &Buffer<T>, k: T) -> Kernel {
    onto("assign", y).arg("k", k)
}

/// `y += k`
pub fn add<T: Number>(y: &Buffer<T>, k: T) -> Kernel {
    onto("add", y).arg("k", k)
}

/// `y += k`, with `k` settable between runs
pub fn add_param<T: Number>(y: &Buffer<T>, k: &Param<T>) -> Kernel {
    onto("add", y).param("k", k)
}

/// `y *= k`
pub fn times<T: Number>(y: &Buffer<T>, k: T) -> Kernel {
    onto("times", y).arg("k", k)
}

/// `y[i] += k * i`
pub fn add_index<T: Number>(y: &Buffer<T>, k: T) -> Kernel {
    onto("add_index", y).arg("k", k)
}

/// `y += k * x`
pub fn add_scaled<T: Number>(y: &Buffer<T>, k: T, x: &Buffer<T>) -> Kernel {
    onto("add_scaled", y).arg("k", k).bind("x", x)
}

/// `y = x + z`
pub fn sum<T: Number>(y: &Buffer<T>, x: &Buffer<T>, z: &Buffer<T>) -> Kernel {
    onto("sum", y).bind("x", x).bind("z", z)
}

/// `y = 10 * y + digit`
pub fn append<T: Number>(y: &Buffer<T>, digit: T) -> Kernel {
    onto("append", y).arg("k", digit)
}

/// `y[i] = x[len - 1 - i]`
pub fn reverse<T: Number>(y: &Buffer<T>, x: &Buffer<T>) -> Kernel {
    onto("reverse", y).bind("x", x)
}

/// `first`, `first + 1`, and so on.
pub fn ramp(device: &Device, first: i32) -> TestResult<Buffer<i32>> {
    Ok(device.buffer_from(&Vec::from_iter(first..first + LEN as i32))?)
}

/// The three buffers that the graph scenarios start from.
pub fn abc(device: &Device) -> TestResult<[Buffer<i32>; 3]> {
    Ok([ramp(device, 1)?, ramp(device, 10)?, ramp(device, 1000)?])
}

pub fn zeros<const N: usize>(device: &Device) -> [Buffer<i32>; N] {
    std::array::from_fn(|_| device.buffer(LEN).expect("a small buffer"))
}

/// Buffers of one `u32` each: flags, selectors and counters.
pub fn words<const N: usize>(device: &Device, values: [u32; N]) -> [Buffer<u32>; N] {
    values.map(|value| device.buffer_from(&[value]).expect("a small buffer"))
}
