//! The `cubecl` peer: replays chains of kernels at the harness's request.
//! `../src/systems/peer.rs` has the protocol.

mod kernels;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use cpu_time::ProcessTime;
use cubecl::Device;
use cubecl::client::{Client, Graph};
use cubecl::future::block_on;
use cubecl::server::Handle;
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("`bench` starts this program")?);
    let client = Device::default().client();
    println!("{}", json!({ "adapter": client.properties().identity.name }));

    let mut current = None;
    for line in io::stdin().lines() {
        let line = line?;
        let answer = match (line.split_once(' '), &current) {
            (Some(("prepare", "shape")), _) => {
                drop(current.take());
                let (chain, setup) = Chain::capture(&client, &folder)?;
                current = Some(chain);
                setup
            }
            (Some(("first", rounds)), Some(chain)) => {
                for _ in 0..rounds.parse::<u32>()? {
                    chain.sample(Duration::ZERO)?;
                }
                fs::write(folder.join("output"), &*client.read_one(chain.data.clone())?)?;
                json!({})
            }
            (Some(("tune", _)), Some(_)) => json!({}),
            (Some(("sample", budget)), Some(chain)) => {
                chain.sample(Duration::from_micros(budget.parse()?))?
            }
            _ => return Err(format!("unexpected request {line:?}").into()),
        };
        println!("{answer}");
    }
    Ok(())
}

struct Chain {
    client: Client,
    graph: Graph,
    data: Handle,
}

impl Chain {
    fn capture(client: &Client, folder: &Path) -> Result<(Self, Value)> {
        let words = |name: &str| {
            fs::read(folder.join(name)).map(|bytes| bytemuck::pod_collect_to_vec::<u8, u32>(&bytes))
        };
        let (input, nodes) = (words("input")?, words("nodes")?);
        let replays = *words("replays")?.first().ok_or("no count of replays")?;
        // A batch of replays is unrolled into the one graph.
        let launch_all = |data: &Handle| {
            for _ in 0..replays {
                for &[kernel, value, ..] in nodes.as_chunks::<5>().0 {
                    kernels::launch(client, kernel, data, input.len(), value);
                }
            }
        };
        let data = client.create_from_slice(bytemuck::cast_slice(&input));

        // CubeCL needs a real run before a capture. It compiles the kernels, and must not
        // change the data that is checked.
        let spare = client.create_from_slice(bytemuck::cast_slice(&input));
        let cold = Instant::now();
        client.graph_prepare()?;
        launch_all(&spare);
        block_on(client.sync())?;
        let warm = Instant::now();
        client.start_capture()?;
        launch_all(&data);
        let graph = client.stop_capture()?;
        let setup = json!({
            "finalize_us": micros(warm.elapsed()),
            "finalize_cold_us": micros(cold.elapsed()),
        });
        Ok((Self { client: client.clone(), graph, data }, setup))
    }

    fn sample(&self, budget: Duration) -> Result<Value> {
        let (mut submit_us, mut round_us) = (Vec::new(), Vec::new());
        let cpu = ProcessTime::try_now()?;
        let deadline = Instant::now() + budget;
        while round_us.is_empty() || Instant::now() < deadline {
            let start = Instant::now();
            // SAFETY: `self.data` outlives the replay, and one thread does all the work.
            unsafe { self.graph.replay() }?;
            submit_us.push(micros(start.elapsed()));
            block_on(self.client.sync())?;
            round_us.push(micros(start.elapsed()));
        }
        let cpu_us = micros(cpu.try_elapsed()?);
        Ok(json!({ "round_us": round_us, "submit_us": submit_us, "cpu_us": cpu_us }))
    }
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}
