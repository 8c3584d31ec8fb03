//! The kernels that shapes are made of, and what each does on the CPU.

/// The CUDA and CubeCL peers know a kernel by its place in this list.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Kernel {
    Add,
    Scale,
    Flip,
    Rotate,
    Subtract,
    Fold,
    Square,
    Mirror,
    Stencil,
}

impl Kernel {
    /// The kernels that work in place and take a value.
    pub const CHAIN: [Self; 8] = [
        Self::Add,
        Self::Scale,
        Self::Flip,
        Self::Rotate,
        Self::Subtract,
        Self::Fold,
        Self::Square,
        Self::Mirror,
    ];

    pub fn source(self) -> &'static str {
        match self {
            Self::Stencil => include_str!("stencil.wgsl"),
            _ => include_str!("chain.wgsl"),
        }
    }

    pub fn entry(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// What the kernel writes, given what it reads.
    pub fn apply(self, source: &[u32], value: u32) -> Vec<u32> {
        let far = |id: u32| source[(id as usize + 129) & (source.len() - 1)];
        let cell = |(&x, id): (&u32, u32)| match self {
            Self::Add => x.wrapping_add(id * 2).wrapping_add(value),
            Self::Scale => x.wrapping_mul(id.wrapping_add(value) | 1),
            Self::Flip => x ^ id.wrapping_mul(value),
            Self::Rotate => x.rotate_left((id.wrapping_add(value) & 15) + 1),
            Self::Subtract => (id ^ value).wrapping_sub(x),
            Self::Fold => x ^ (x >> (((id ^ value) & 15) + 1)),
            Self::Square => {
                x.wrapping_add(x.wrapping_mul(x).wrapping_mul(id.wrapping_add(value) << 1))
            }
            Self::Mirror => x.reverse_bits().wrapping_add(value.wrapping_sub(id)),
            Self::Stencil => x.wrapping_mul(3).wrapping_add(far(id) << 1),
        };
        source.iter().zip(0..).map(cell).collect()
    }
}
