//! Assertions on buffers and on errors.

use std::fmt::Debug;

use command_graph::bytemuck::Pod;
use command_graph::{Buffer, Error};

/// Reads `buffer` back and compares element `i` with `expected(i)`.
#[track_caller]
pub fn assert_each<T: Pod + PartialEq + Debug + Send + Sync>(
    buffer: &Buffer<T>,
    expected: impl Fn(i32) -> T,
) {
    assert_holds(buffer, &Vec::from_iter((0..buffer.len() as i32).map(expected)));
}

#[track_caller]
pub fn assert_holds<T: Pod + PartialEq + Debug + Send + Sync>(buffer: &Buffer<T>, expected: &[T]) {
    let found = buffer.read().wait().expect("the read succeeds");
    assert_eq!(found.len(), expected.len(), "the lengths differ");
    let mut wrong = (0..found.len()).filter(|&i| found[i] != expected[i]);
    if let Some(i) = wrong.next() {
        panic!(
            "element {i} is {:?}, not {:?}; {} more are wrong",
            found[i],
            expected[i],
            wrong.count()
        );
    }
}

/// The call must have failed, with a message that holds each of `mentions`.
#[track_caller]
pub fn refused<T>(result: Result<T, Error>, mentions: &[&str]) -> Error {
    let Err(error) = result else { panic!("accepted, where an error about {mentions:?} was due") };
    let message = error.to_string();
    for mention in mentions {
        assert!(message.contains(mention), "`{mention}` is missing from: {message}");
    }
    error
}

/// As [`refused`], and the error must name the node labelled `label`.
#[track_caller]
pub fn refused_at<T>(result: Result<T, Error>, label: &str, mentions: &[&str]) -> Error {
    let error = refused(result, &[&[label], mentions].concat());
    assert!(
        error.node().is_some_and(|node| node.contains(label)),
        "`node()` is {:?} for: {error}",
        error.node()
    );
    error
}
