//! The comparison of a system's output with the CPU reference.

use std::fmt::Debug;

use anyhow::{Result, bail, ensure};
use bytemuck::Pod;

/// Every element equals the reference.
pub fn exact<T: Pod + PartialEq + Debug>(expected: &[T], output: &[u8]) -> Result<()> {
    let bytes = size_of_val(expected);
    ensure!(output.len() == bytes, "the output has {} bytes, not {bytes}", output.len());
    let elements = output.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
    for (index, (&want, got)) in expected.iter().zip(elements).enumerate() {
        if want != got {
            bail!("element {index} is {got:?}, but the CPU gives {want:?}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bytemuck::cast_slice;

    use super::*;

    #[test]
    fn exact_names_the_first_difference() {
        assert!(exact(&[1u32, 2], cast_slice(&[1u32, 2])).is_ok());
        assert!(exact(&[1u32, 2], cast_slice(&[1u32])).is_err());
        let error = exact(&[1u32, 2], cast_slice(&[1u32, 3])).unwrap_err();
        assert_eq!(error.to_string(), "element 1 is 3, but the CPU gives 2");
    }
}
