//! Sorts key-value pairs. The graph is in `src/sort`.

use clap::Parser;
use command_graph_examples::sort::{Pairs, RadixSort};
use command_graph_examples::{Problem, Size, demo};

/// Radix-sorts random 32-bit keys, each carrying its original index.
#[derive(Parser)]
struct Options {
    /// The size of the generated input. `large` wants a release build.
    #[arg(long, value_enum, default_value = "small")]
    size: Size,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let pairs = Pairs::generate(Options::parse().size);
    let Pairs { keys, values } = demo::run::<RadixSort>(&pairs, 1).await?;
    println!("{} pairs; the least keys are {:?}, from {:?}", keys.len(), &keys[..3], &values[..3]);
    Ok(())
}
