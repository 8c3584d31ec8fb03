//! Opening a device, and what it says of itself.

use std::process::Command;

use command_graph::{Buffer, Device, Error, Executable, Feature, Shader};

use crate::harness::{TestResult, on_every_device};

const _: () = {
    const fn handle<T: Clone + Send + Sync + 'static>() {}
    const fn error<T: std::error::Error + Send + Sync + 'static>() {}
    handle::<Device>();
    handle::<Buffer<f32>>();
    handle::<Shader>();
    handle::<Executable>();
    error::<Error>();
};

#[test]
fn limits_are_at_least_those_of_webgpu() {
    on_every_device(|device| {
        let limits = device.limits();
        assert!(!device.name().is_empty());
        assert!(limits.local_memory >= 16_384 && limits.group_invocations >= 256, "{limits:?}");
        assert!(limits.group_size.iter().all(|&size| size >= 64), "{limits:?}");
        assert!(limits.groups.iter().all(|&count| count >= 65_535), "{limits:?}");
        assert!(limits.binding_bytes >= 1 << 27 && limits.buffer_bytes >= 1 << 27, "{limits:?}");
        assert_eq!(limits.subgroup_sizes.is_some(), device.supports(Feature::Subgroups));
        Ok(())
    });
}

const CHILD: &str = "COMMAND_GRAPH_TEST_CHILD";

/// Opens a device in a fresh process with `variables` set, and gives what came of it. That process
/// runs `test` again, which lands here and takes the other branch.
fn open_with(test: &str, variables: &[(&str, &str)]) -> TestResult<String> {
    if std::env::var_os(CHILD).is_some() {
        match Device::builder().build_blocking() {
            Ok(device) => println!("opened {} {}", device.backend(), device.optimizes()),
            Err(error) => println!("refused: {error}"),
        }
        std::process::exit(0);
    }
    let output = Command::new(std::env::current_exe()?)
        .args(["--exact", test, "--nocapture"])
        .env(CHILD, "1")
        .env_remove("COMMAND_GRAPH_BACKEND")
        .env_remove("COMMAND_GRAPH_OPTIMIZE")
        .envs(variables.iter().copied())
        .output()?;
    assert!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn the_environment_chooses_back_end_and_optimiser() -> TestResult {
    let open =
        |variables| open_with("device::the_environment_chooses_back_end_and_optimiser", variables);
    let forced = open(&[("COMMAND_GRAPH_BACKEND", "wgpu"), ("COMMAND_GRAPH_OPTIMIZE", "0")])?;
    assert!(forced.contains("opened wgpu false"), "{forced}");
    let misspelt = open(&[("COMMAND_GRAPH_BACKEND", "vulcan")])?;
    assert!(misspelt.contains("refused") && misspelt.contains("vulcan"), "{misspelt}");
    if cfg!(target_os = "linux") {
        let default = open(&[])?;
        assert!(default.contains("opened vulkan true"), "{default}");
    }
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_adapter_the_error_says_what_to_install() -> TestResult {
    let no_driver = [
        ("WGPU_BACKEND", "vulkan"),
        ("VK_DRIVER_FILES", "/dev/null"),
        ("VK_ICD_FILENAMES", "/dev/null"),
    ];
    let said = open_with("device::with_no_adapter_the_error_says_what_to_install", &no_driver)?;
    assert!(said.contains("refused") && said.to_lowercase().contains("install"), "{said}");
    Ok(())
}
