//! The kernels of `../src/rows/shape/chain.wgsl`, one for one.

use cubecl::prelude::*;
use cubecl::server::Handle;

const LANES: usize = 128;

/// Passes `operand` through this lane's slot of local memory.
#[cube]
fn staged(operand: u32) -> u32 {
    let mut tile = Shared::<[u32]>::new_slice(LANES);
    tile[UNIT_POS as usize] = operand;
    tile[UNIT_POS as usize]
}

#[cube(launch_unchecked)]
fn add(data: &mut [u32], value: u32) {
    data[ABSOLUTE_POS_X as usize] += staged(ABSOLUTE_POS_X * 2 + value);
}

#[cube(launch_unchecked)]
fn scale(data: &mut [u32], value: u32) {
    data[ABSOLUTE_POS_X as usize] *= staged((ABSOLUTE_POS_X + value) | 1);
}

#[cube(launch_unchecked)]
fn flip(data: &mut [u32], value: u32) {
    data[ABSOLUTE_POS_X as usize] ^= staged(ABSOLUTE_POS_X * value);
}

#[cube(launch_unchecked)]
fn rotate(data: &mut [u32], value: u32) {
    let cell = ABSOLUTE_POS_X as usize;
    let by = staged(((ABSOLUTE_POS_X + value) & 15) + 1);
    data[cell] = (data[cell] << by) | (data[cell] >> (32 - by));
}

#[cube(launch_unchecked)]
fn subtract(data: &mut [u32], value: u32) {
    let cell = ABSOLUTE_POS_X as usize;
    data[cell] = staged(ABSOLUTE_POS_X ^ value) - data[cell];
}

#[cube(launch_unchecked)]
fn fold(data: &mut [u32], value: u32) {
    let cell = ABSOLUTE_POS_X as usize;
    let shifted = data[cell] >> staged(((ABSOLUTE_POS_X ^ value) & 15) + 1);
    data[cell] ^= shifted;
}

#[cube(launch_unchecked)]
fn square(data: &mut [u32], value: u32) {
    let cell = ABSOLUTE_POS_X as usize;
    let term = data[cell] * data[cell] * staged((ABSOLUTE_POS_X + value) * 2);
    data[cell] += term;
}

#[cube(launch_unchecked)]
fn mirror(data: &mut [u32], value: u32) {
    let cell = ABSOLUTE_POS_X as usize;
    data[cell] = data[cell].reverse_bits() + staged(value - ABSOLUTE_POS_X);
}

/// Launches the kernel with this number over the `cells` elements of `data`.
pub fn launch(client: &Client, kernel: u32, data: &Handle, cells: usize, value: u32) {
    let groups = CubeCount::Static((cells / LANES) as u32, 1, 1);
    let group = CubeDim::new_1d(LANES as u32);
    // SAFETY: `data` holds `cells` elements, and each lane touches its own one alone.
    unsafe {
        let data = BufferArg::from_raw_parts(data.clone(), cells);
        match kernel {
            0 => add::launch_unchecked(client, groups, group, data, value),
            1 => scale::launch_unchecked(client, groups, group, data, value),
            2 => flip::launch_unchecked(client, groups, group, data, value),
            3 => rotate::launch_unchecked(client, groups, group, data, value),
            4 => subtract::launch_unchecked(client, groups, group, data, value),
            5 => fold::launch_unchecked(client, groups, group, data, value),
            6 => square::launch_unchecked(client, groups, group, data, value),
            7 => mirror::launch_unchecked(client, groups, group, data, value),
            _ => panic!("kernel {kernel} is not a chain kernel"),
        }
    }
}
