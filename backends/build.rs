//! Names the platforms on which wgpu has a Vulkan back end.

fn main() {
    cfg_aliases::cfg_aliases! {
        vulkan: { any(windows, target_os = "linux", target_os = "android", target_os = "freebsd") },
    }
}
