//! Trains a perceptron. The graph is in `src/train`.

use clap::Parser;
use command_graph_examples::train::{Task, Trainer};
use command_graph_examples::{Problem, Size, demo};

/// Fits a four-layer perceptron to a batch of random samples with Adam.
#[derive(Parser)]
struct Options {
    /// The size of the generated input. `large` wants a release build.
    #[arg(long, value_enum, default_value = "small")]
    size: Size,
    /// Training steps.
    #[arg(long, default_value_t = 100)]
    steps: u32,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let task = Task::generate(options.size);
    let model = demo::run::<Trainer>(&task, options.steps).await?;
    let baseline = task.loss(&vec![0.0; task.targets.len()]);
    println!("loss {:.3}; always guessing zero gives {baseline:.3}", task.loss(&model.predictions));
    Ok(())
}
