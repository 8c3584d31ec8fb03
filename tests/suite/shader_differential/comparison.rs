//! Compares what a module computes on the driver with what it computes through the library.
//!
//! Each line of a source that has `CHECK` or `CLOSE` stores one `uvec4` for each invocation, and
//! the invocations cover every pair of the edge values. `CLOSE` marks floats whose rounding Vulkan
//! leaves open.

use std::sync::OnceLock;

use ash::vk::DescriptorType;
use command_graph::{Device, Feature, Shader};

use super::driver::{Dispatch, Driver};
use crate::harness::{TestResult, can_run, launch, on_every_device, skip};

const WORKGROUP_COUNT: u32 = 4;
const INVOCATION_COUNT: usize = 256;
const SLOT_BYTES: usize = 16;
/// Fills the results beforehand.
const UNWRITTEN: u8 = 0xa5;
/// A multiple of every array stride in the sources.
const MEMORY_BYTES: usize = 46_080;

const INTEGER_EDGES: [i32; 16] = [
    0,
    1,
    2,
    7,
    31,
    127,
    128,
    255,
    0x8000,
    0x1234_5678,
    2_000_000_011,
    i32::MAX,
    i32::MIN,
    -1009,
    -2,
    -1,
];
const FLOAT_EDGES: [f32; 16] = [
    0.0,
    -0.0,
    0.25,
    0.5,
    1.0,
    1.5,
    2.5,
    7.75,
    1000.125,
    -0.75,
    -1.0,
    -2.5,
    -300.5,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

/// One module, and how the library is given it.
pub struct Variant {
    pub name: &'static str,
    pub words: Vec<u32>,
    pub shader: Shader,
}

#[derive(Clone, Copy)]
pub enum Constant {
    Integer(i32),
    Unsigned(u32),
    Float(f32),
}

#[derive(Default)]
pub struct Comparison {
    /// Its line numbers are the result slots. It names `memory`, `parameters` and `push` if it uses them.
    pub source: String,
    pub variants: Vec<Variant>,
    pub features: &'static [Feature],
    pub constants: &'static [(u32, Constant)],
}

/// Bytes that are finite, normal floats of every width, with both signs.
fn create_pattern(byte_count: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(byte_count as u64);
    Vec::from_iter((0..byte_count).map(|_| random.u8(0x30..0x48) | random.u8(..) & 0x80))
}

impl Comparison {
    pub fn assert_same_results(self) {
        let expected = OnceLock::new();
        on_every_device(move |device| {
            if !can_run(device, "the comparison", self.features) {
                return Ok(());
            }
            let Some(expected) =
                expected.get_or_init(|| self.run_on_driver(device).expect("the driver runs it"))
            else {
                skip("the comparison", "the adapter lacks Vulkan 1.3");
                return Ok(());
            };
            for (variant, expected) in self.variants.iter().zip(expected) {
                let actual = self.run_on_library(device, &variant.shader)?;
                let differences = self.list_differences(expected, &actual);
                assert!(differences.is_empty(), "{}:\n{}", variant.name, differences.join("\n"));
            }
            Ok(())
        });
    }

    /// In binding order: the results, the edge values, `memory` and `parameters`.
    fn create_buffers(&self) -> [(DescriptorType, Vec<u8>); 4] {
        let slot_count = (self.source.lines().count() + 1) * INVOCATION_COUNT;
        let edges =
            [bytemuck::cast_slice(&INTEGER_EDGES), bytemuck::cast_slice(&FLOAT_EDGES)].concat();
        [
            (DescriptorType::STORAGE_BUFFER, vec![UNWRITTEN; slot_count * SLOT_BYTES]),
            (DescriptorType::STORAGE_BUFFER, edges),
            (DescriptorType::STORAGE_BUFFER, create_pattern(MEMORY_BYTES)),
            (DescriptorType::UNIFORM_BUFFER, create_pattern(1024)),
        ]
    }

    fn run_on_driver(&self, device: &Device) -> TestResult<Option<Vec<Vec<Vec<u8>>>>> {
        let Some(driver) = Driver::open_device(device.name())? else { return Ok(None) };
        let constants = Vec::from_iter(self.constants.iter().map(|&(id, value)| match value {
            Constant::Integer(value) => (id, value as u32),
            Constant::Unsigned(value) => (id, value),
            Constant::Float(value) => (id, value.to_bits()),
        }));
        let (buffers, push_constants) = (&self.create_buffers(), &create_pattern(128));
        let run_variant = |Variant { words, .. }: &Variant| {
            let workgroup_count = WORKGROUP_COUNT;
            driver.run_dispatch(&Dispatch {
                words,
                workgroup_count,
                buffers,
                push_constants,
                constants: &constants,
            })
        };
        self.variants.iter().map(run_variant).collect::<TestResult<_>>().map(Some)
    }

    fn run_on_library(&self, device: &Device, shader: &Shader) -> TestResult<Vec<Vec<u8>>> {
        let mut kernel = shader.kernel("main")?.over(INVOCATION_COUNT as u32);
        for &(id, value) in self.constants {
            let value = match value {
                Constant::Integer(value) => f64::from(value),
                Constant::Unsigned(value) => value.into(),
                Constant::Float(value) => value.into(),
            };
            kernel = kernel.constant(&id.to_string(), value);
        }
        let contents =
            self.create_buffers().map(|(_, bytes)| bytes).into_iter().chain([create_pattern(128)]);
        let names =
            [&["results"][..], &["edges"], &["memory", "memory_alias"], &["parameters"], &["push"]];
        let mut buffers = Vec::new();
        for (index, (bytes, names)) in contents.zip(names).enumerate() {
            let buffer = buffers.push_mut(device.buffer_from(&bytes)?);
            let is_declared =
                |name: &&&str| index < 2 || self.source.contains(&format!("}} {name};"));
            kernel = names
                .iter()
                .filter(is_declared)
                .fold(kernel, |kernel, name| kernel.bind(name, buffer));
        }
        launch(device, kernel, 1)?;
        buffers.iter().map(|buffer| Ok(buffer.read().wait()?)).collect()
    }

    fn list_differences(&self, expected: &[Vec<u8>], actual: &[Vec<u8>]) -> Vec<String> {
        let mut differences = Vec::new();
        let [expected_slots, actual_slots] =
            [expected, actual].map(|it| bytemuck::pod_collect_to_vec::<u8, [u32; 4]>(&it[0]));
        let rows = expected_slots
            .chunks(INVOCATION_COUNT)
            .zip(actual_slots.chunks(INVOCATION_COUNT))
            .skip(1);
        for ((number, line), (expected, actual)) in (1..).zip(self.source.lines()).zip(rows) {
            let is_approximate = line.contains("CLOSE");
            let is_run =
                expected.iter().any(|slot| *slot != [u32::from_ne_bytes([UNWRITTEN; 4]); 4]);
            if is_run != (is_approximate || line.contains("CHECK")) {
                differences.push(format!(
                    "line {number}, `{}`: its check runs on the driver: {is_run}",
                    line.trim()
                ));
            }
            let is_same = |(&a, &b): (&u32, &u32)| {
                a == b || is_approximate && is_close(f32::from_bits(a), f32::from_bits(b))
            };
            if let Some(index) =
                (0..INVOCATION_COUNT).find(|&i| !expected[i].iter().zip(&actual[i]).all(is_same))
            {
                differences.push(format!(
                    "line {number}, `{}`, invocation {index}: the driver gives {:x?}, and the library {:x?}",
                    line.trim(),
                    expected[index],
                    actual[index]
                ));
            }
        }
        let byte = expected[2].iter().zip(&actual[2]).position(|(a, b)| a != b);
        differences.extend(byte.map(|byte| format!("`memory` differs at byte {byte}")));
        differences
    }
}

fn is_close(a: f32, b: f32) -> bool {
    a.is_nan() && b.is_nan() || a.is_finite() && (a - b).abs() <= 2e-3 * a.abs().max(1.0)
}
