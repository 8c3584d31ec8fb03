//! Records two kernels once and replays them five times.

use std::time::Instant;

use command_graph::{CommandGraph, Device, Result, Shader};

#[tokio::main]
async fn main() -> Result<()> {
    let device = Device::new().await?;
    println!("{}, {} back end", device.name(), device.backend());
    let shader = Shader::wgsl(include_str!("hello.wgsl"))?;
    let data = device.buffer_from(&Vec::from_iter(10..1034u32))?;

    let mut graph = CommandGraph::new(&device);
    let add =
        graph.add(shader.kernel("add")?.range(1024, 128).local("tile", 128).bind("data", &data))?;
    graph.add(shader.kernel("scale")?.range(1024, 128).bind("data", &data).after(add))?;

    let graph = graph.finalize()?;
    let start = Instant::now();
    for _ in 0..5 {
        graph.submit().await?;
    }
    println!("5 replays in {:.1?}", start.elapsed());
    println!("{:?}", &data.read().await?[..3]);
    Ok(())
}
