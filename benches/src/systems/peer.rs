//! A rival that runs in a process of its own, which lives for the whole benchmark.
//!
//! The peer gets a folder as its argument and answers each line on its standard input with one
//! line of JSON. It starts by printing `{"adapter": ..}`, and fails by exiting.
//!
//! | Request | Effect | Answer |
//! |---|---|---|
//! | `prepare CASE` | builds the case from the input files in the folder | a [`Setup`] |
//! | `first ROUNDS` | runs that many rounds and writes the file `output` | `{}` |
//! | `tune 0` | adjusts the case before the timing | `{}` |
//! | `sample MICROS` | times rounds for that long | [`Samples`] |

use std::borrow::Cow;
use std::cell::RefCell;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::trial::{Samples, Setup, Trial};

/// The name of a case in a peer, and its input.
pub struct Job<'a> {
    case: &'static str,
    inputs: Vec<(&'static str, Cow<'a, [u8]>)>,
}

impl<'a> Job<'a> {
    pub fn new(case: &'static str) -> Self {
        Self { case, inputs: Vec::new() }
    }

    /// Read in CUDA with `input<T>(name)`.
    pub fn array<T: Pod>(mut self, name: &'static str, data: &'a [T]) -> Self {
        self.inputs.push((name, Cow::Borrowed(bytemuck::cast_slice(data))));
        self
    }

    /// Read in CUDA with `value<T>(name)`.
    pub fn value(self, name: &'static str, value: impl Pod) -> Self {
        self.bytes(name, bytemuck::bytes_of(&value).to_vec())
    }

    /// An array that was made for this job alone.
    pub fn bytes(mut self, name: &'static str, bytes: Vec<u8>) -> Self {
        self.inputs.push((name, Cow::Owned(bytes)));
        self
    }
}

pub struct Peer {
    pub adapter: String,
    program: PathBuf,
    process: RefCell<Process>,
}

impl Peer {
    pub fn start(program: PathBuf) -> Result<Self> {
        let (process, adapter) = Process::start(&program)?;
        Ok(Self { adapter, program, process: RefCell::new(process) })
    }

    /// Makes `job` the peer's current case, in place of the one before.
    pub fn prepare(&self, job: &Job<'_>) -> Result<Box<dyn Trial + '_>> {
        let mut process = self.process.borrow_mut();
        if process.child.try_wait()?.is_some() {
            (*process, _) = Process::start(&self.program)?;
        }
        let path = |name: &str| process.folder.path().join(name);
        let files = Vec::from_iter(job.inputs.iter().map(|(name, bytes)| (path(name), bytes)));
        files.iter().try_for_each(|(path, bytes)| fs::write(path, bytes))?;
        let setup = process.ask("prepare", job.case)?;
        files.iter().try_for_each(|(path, _)| fs::remove_file(path))?;
        Ok(Box::new(Remote { process: &self.process, setup }))
    }
}

struct Process {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    folder: TempDir,
}

impl Process {
    fn start(program: &Path) -> Result<(Self, String)> {
        #[derive(Deserialize)]
        struct Greeting {
            adapter: String,
        }

        let folder = TempDir::new()?;
        let mut child = Command::new(program)
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", program.display()))?;
        let requests = child.stdin.take().context("the peer has no input")?;
        let answers = BufReader::new(child.stdout.take().context("the peer has no output")?);
        let mut process = Self { child, requests, answers, folder };
        let Greeting { adapter } = process.answer()?;
        Ok((process, adapter))
    }

    fn ask<T: DeserializeOwned>(&mut self, verb: &str, argument: impl ToString) -> Result<T> {
        writeln!(self.requests, "{verb} {}", argument.to_string())?;
        self.answer()
    }

    fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        let answered = self.answers.read_line(&mut line)? > 0;
        ensure!(answered, "the peer ended with {}", self.child.wait()?);
        serde_json::from_str(&line).with_context(|| format!("the peer answered {line:?}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only when the peer has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Remote<'a> {
    process: &'a RefCell<Process>,
    setup: Setup,
}

impl Trial for Remote<'_> {
    fn first_rounds(&mut self, _: &Runtime, rounds: u32) -> Result<Vec<u8>> {
        let mut process = self.process.borrow_mut();
        process.ask::<IgnoredAny>("first", rounds)?;
        let path = process.folder.path().join("output");
        let output = fs::read(&path)?;
        fs::remove_file(&path)?;
        Ok(output)
    }

    fn tune(&mut self, _: &Runtime, _: Duration) -> Result<()> {
        self.process.borrow_mut().ask::<IgnoredAny>("tune", 0).map(drop)
    }

    fn sample(&mut self, _: &Runtime, budget: Duration) -> Result<Samples> {
        self.process.borrow_mut().ask("sample", budget.as_micros())
    }

    fn setup(&self) -> Setup {
        self.setup.clone()
    }
}
