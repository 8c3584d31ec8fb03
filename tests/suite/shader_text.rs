//! Shader text as it comes from real files.

use command_graph::{Feature, Shader};

use crate::harness::{assert_holds, can_run, launch, on_every_device, refused};

const BODY: &str = "// Größe: a comment that is not ASCII
@group(0) @binding(0) var<storage, read_write> größe: array<u32>;
@compute @workgroup_size(1)
fn main() {
    größe[0] = 42u; // enable subgroups;
}
";

#[test]
fn line_endings_and_byte_order_marks_make_no_difference() {
    on_every_device(|device| {
        let mut headers = vec!["", "/* enable nothing; */\n"];
        if can_run(device, "directives", &[Feature::Subgroups, Feature::F16]) {
            headers.extend([
                "enable subgroups;\n",
                "// first\nenable f16, subgroups;\n",
                "enable\n subgroups ,f16 , ;\n",
            ]);
        }
        for header in headers {
            for (mark, ending) in [("", "\r\n"), ("\u{feff}", "\n"), ("\u{feff}", "\r\n")] {
                let text = format!("{mark}{header}{BODY}").replace('\n', ending);
                let out = device.buffer::<u32>(1)?;
                launch(
                    device,
                    Shader::wgsl(&text)?.kernel("main")?.range(1, 1).bind("größe", &out),
                    1,
                )?;
                assert_holds(&out, &[42]);
            }
        }
        Ok(())
    });
}

#[test]
fn a_mistake_is_shown_with_its_line() {
    let text = format!("\u{feff}enable subgroups;\n{}", BODY.replace("42u", "forty_two"))
        .replace('\n', "\r\n");
    refused(Shader::wgsl(&text), &["forty_two", ":6:"]);
}

#[test]
fn invalid_shaders_are_errors() {
    refused(Shader::wgsl("fn"), &[]);
    refused(Shader::wgsl("enable time_travel;"), &["time_travel"]);
    refused(Shader::wgsl(&BODY.replace("read_write", "read")), &[]);
}

#[test]
fn an_unknown_entry_point_is_refused_with_those_that_exist() {
    refused(Shader::wgsl(BODY).and_then(|shader| shader.kernel("mian")), &["mian", "main"]);
}
