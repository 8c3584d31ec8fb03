//! Solves a sparse linear system by conjugate gradient. The graph is in `src/cg`.

use std::path::PathBuf;

use clap::Parser;
use command_graph_examples::cg::{ConjugateGradient, LinearSystem};
use command_graph_examples::{Problem, Size, demo};

/// Solves A x = b by conjugate gradient, for a b made from a random x.
#[derive(Parser)]
struct Options {
    /// A symmetric positive definite matrix in a Matrix Market file [default: a Poisson matrix]
    #[arg(conflicts_with = "size")]
    matrix: Option<PathBuf>,
    /// The size of the generated input. `large` wants a release build.
    #[arg(long, value_enum, default_value = "small")]
    size: Size,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let system = match options.matrix {
        Some(path) => LinearSystem::open(&path)?,
        None => LinearSystem::generate(options.size),
    };
    let solution = demo::run::<ConjugateGradient>(&system, 1).await?;
    println!(
        "{} unknowns, {} entries: residual {:.1e} after {} passes",
        system.b.len(),
        system.values.len(),
        system.relative_residual(&solution.x),
        solution.passes,
    );
    Ok(())
}
