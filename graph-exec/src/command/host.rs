//! Tasks that run on the host, in the middle of a graph.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::sync::Arc;

use bytemuck::Pod;
use command_graph_core::Shared;
use command_graph_core::command::{Command, HostBuffer};
use command_graph_core::graph::NodeSpec;

use crate::frame::Payload;
use crate::{Buffer, Result};

/// What a host task returns. An error skips the task's dependants and fails the run.
pub type HostResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// Code that runs on the tokio runtime of the `submit` call, or else on that of `finalize`.
///
/// It sees only the buffers that it declares. Waiting for its own run, or for a later call on a
/// buffer of that run, gives an error instead of a deadlock.
#[derive(Clone, Debug)]
#[must_use]
pub struct HostTask(NodeSpec);

super::commands!(HostTask);

/// The memory of a task's buffers, in the order in which they were declared.
pub(crate) type Lent = std::vec::IntoIter<Payload>;
pub(crate) type HostJob = Pin<Box<dyn Future<Output = HostResult> + Send>>;

pub(crate) enum TaskBody {
    Blocking(Box<dyn Fn(Lent) -> HostResult + Send + Sync>),
    Async(Box<dyn Fn(Lent) -> Result<HostJob> + Send + Sync>),
}

impl HostTask {
    /// A task for tokio's blocking threads.
    pub fn blocking<B: HostBuffers>(
        buffers: B,
        task: impl Fn(B::Slices) -> HostResult + Send + Sync + 'static,
    ) -> Self {
        let shape = buffers.counts();
        let call = move |mut lent: Lent| task(B::take(&mut lent, &mut shape.iter())?);
        Self::new(&buffers, TaskBody::Blocking(Box::new(call)))
    }

    /// An async task. `task` makes a new future for each run.
    pub fn future<B: HostBuffers, F: Future<Output = HostResult> + Send + 'static>(
        buffers: B,
        task: impl Fn(B::Slices) -> F + Send + Sync + 'static,
    ) -> Self {
        let shape = buffers.counts();
        let call = move |mut lent: Lent| {
            Ok(Box::pin(task(B::take(&mut lent, &mut shape.iter())?)) as HostJob)
        };
        Self::new(&buffers, TaskBody::Async(Box::new(call)))
    }

    fn new(declared: &impl HostBuffers, body: TaskBody) -> Self {
        let mut buffers = Vec::new();
        declared.declare(&mut buffers, &mut Vec::new());
        Self(Command::Host { task: Shared(Arc::new(body)), buffers }.into())
    }
}

type Counts<'a> = std::slice::Iter<'a, usize>;

/// The buffers that a [`HostTask`] declares: a [`Reading`] or a [`Writing`], or a tuple or `Vec`
/// of those. The task is given slices in the same arrangement.
pub trait HostBuffers: 'static {
    /// What the task is given.
    type Slices;

    /// Lists the buffers, and the length of each `Vec` among them.
    #[doc(hidden)]
    fn declare(&self, buffers: &mut Vec<HostBuffer>, counts: &mut Vec<usize>);

    #[doc(hidden)]
    fn take(lent: &mut Lent, counts: &mut Counts<'_>) -> Result<Self::Slices>;

    #[doc(hidden)]
    fn counts(&self) -> Vec<usize> {
        let mut counts = Vec::new();
        self.declare(&mut Vec::new(), &mut counts);
        counts
    }
}

macro_rules! declaration {
    ($method:ident, $declaration:ident, $slice:ident, $writes:literal, $verb:literal) => {
        #[doc = concat!("Declares that a host task ", $verb, " a buffer.")]
        #[derive(Clone, Debug)]
        pub struct $declaration<T>(Buffer<T>);

        #[doc = concat!("The elements of a buffer that a host task ", $verb, ".")]
        #[derive(Debug)]
        pub struct $slice<T>(Payload, PhantomData<fn() -> T>);

        impl<T: Pod> Buffer<T> {
            #[doc = concat!("Declares that a [`HostTask`] ", $verb, " this buffer.")]
            pub fn $method(&self) -> $declaration<T> {
                $declaration(self.clone())
            }
        }

        impl<T: Pod> HostBuffers for $declaration<T> {
            type Slices = $slice<T>;

            fn declare(&self, buffers: &mut Vec<HostBuffer>, _: &mut Vec<usize>) {
                buffers.push(HostBuffer { view: self.0.view.clone(), writes: $writes });
            }

            fn take(lent: &mut Lent, _: &mut Counts<'_>) -> Result<Self::Slices> {
                Ok($slice(next_payload::<T>(lent)?, PhantomData))
            }
        }

        impl<T: Pod> Deref for $slice<T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                self.0.elements()
            }
        }
    };
}

declaration!(reading, Reading, HostRead, false, "reads");
declaration!(writing, Writing, HostWrite, true, "reads and writes");

impl<T: Pod> DerefMut for HostWrite<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.0.elements_mut()
    }
}

fn next_payload<T: Pod>(lent: &mut Lent) -> Result<Payload> {
    let payload =
        lent.next().ok_or_else(|| command_graph_core::error!(Internal, "a buffer is missing"))?;
    payload.check::<T>()?;
    Ok(payload)
}

impl<B: HostBuffers> HostBuffers for Vec<B> {
    type Slices = Vec<B::Slices>;

    fn declare(&self, buffers: &mut Vec<HostBuffer>, counts: &mut Vec<usize>) {
        counts.push(self.len());
        self.iter().for_each(|item| item.declare(buffers, counts));
    }

    fn take(lent: &mut Lent, counts: &mut Counts<'_>) -> Result<Self::Slices> {
        (0..counts.next().copied().unwrap_or(0)).map(|_| B::take(lent, counts)).collect()
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*)),*) => {$(
        #[allow(unused_variables, reason = "the empty tuple uses none")]
        impl<$($item: HostBuffers),*> HostBuffers for ($($item,)*) {
            type Slices = ($($item::Slices,)*);

            fn declare(&self, buffers: &mut Vec<HostBuffer>, counts: &mut Vec<usize>) {
                $(self.$index.declare(buffers, counts);)*
            }

            fn take(lent: &mut Lent, counts: &mut Counts<'_>) -> Result<Self::Slices> {
                Ok(($($item::take(lent, counts)?,)*))
            }
        }
    )*};
}

tuples!(
    (), (A 0), (A 0, B 1), (A 0, B 1, C 2), (A 0, B 1, C 2, D 3), (A 0, B 1, C 2, D 3, E 4),
    (A 0, B 1, C 2, D 3, E 4, F 5)
);
