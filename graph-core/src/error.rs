use std::fmt;
use std::sync::Arc;

/// The result of a call into this library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`Error`] of the given [`ErrorKind`] with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::error!($kind, $($message)+))
    };
}

/// Makes an [`Error`] of the given [`ErrorKind`] with a formatted message.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// What went wrong, for code that must tell errors apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No adapter was found, or none with the back end that was asked for.
    NoAdapter,
    /// An environment variable or an option has a value that means nothing.
    Config,
    /// A shader is invalid, or lacks the entry point or override that was named.
    Shader,
    /// The device, or this library, cannot do what was asked.
    Unsupported,
    /// A variable, input or upload was given nothing, or something that it cannot take.
    Binding,
    /// A Rust type does not match the type that it meets.
    Type,
    /// A launch, slice or length is out of range or does not fit.
    Range,
    /// A node asks for local memory that it cannot have.
    LocalMemory,
    /// A stated limit was passed.
    Limit,
    /// An edge would close a cycle.
    Cycle,
    /// In a strict graph, two nodes conflict and no explicit path orders them.
    Unordered,
    /// A handle belongs to another graph or device.
    Foreign,
    /// A node is of the wrong kind for the call, or for the place where it stands.
    Misplaced,
    /// A graph given as an update has another shape.
    Mismatch,
    /// A host task failed, panicked or had no runtime to run on.
    HostTask,
    /// A host task waited for work that waits for the task.
    Deadlock,
    /// The device or the host ran out of memory.
    OutOfMemory,
    /// The device was lost.
    DeviceLost,
    /// The driver, or a library below this one, failed.
    Internal,
}

/// An error that names its cause and, where there is one, the node that it concerns.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    node: Option<String>,
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    call_took_effect: bool,
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: String) -> Self {
        Self(Arc::new(Details { kind, node: None, message, source: None, call_took_effect: false }))
    }

    /// Names the node, unless a more precise name was given already.
    #[doc(hidden)]
    pub fn at(mut self, node: impl fmt::Display) -> Self {
        Arc::make_mut(&mut self.0).node.get_or_insert_with(|| node.to_string());
        self
    }

    #[doc(hidden)]
    pub fn caused_by(mut self, source: Box<dyn std::error::Error + Send + Sync>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(source.into());
        self
    }

    /// Appends `notes` to the message, for a call that returns this error of another call.
    #[doc(hidden)]
    pub fn with_notes(mut self, notes: &[String], call_took_effect: bool) -> Self {
        if !notes.is_empty() {
            let details = Arc::make_mut(&mut self.0);
            details.message = format!("{} ({})", details.message, notes.join("; "));
            details.call_took_effect = call_took_effect;
        }
        self
    }

    #[doc(hidden)]
    pub fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The message of a caught panic.
    #[doc(hidden)]
    pub fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the call that returned this error ran to completion itself, and only reports the
    /// failure of an earlier call that it depends on. Its writes have then been applied, but may
    /// have been computed from stale data.
    pub fn call_took_effect(&self) -> bool {
        self.0.call_took_effect
    }

    /// The node that the error concerns, as the message names it.
    pub fn node(&self) -> Option<&str> {
        self.0.node.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(node) = self.node() {
            write!(f, "{node}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

// `main` and `unwrap` print this form, so it has to be the readable one.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
