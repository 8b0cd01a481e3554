//! Finds the runtime's list of goroutines, and walks the stack of each that waits.

use std::ops::Range;

use super::Frame;
use super::functions::Functions;
use super::memory::{Memory, WORD};

const MOST_GOROUTINES: u64 = 20_000;
const DEEPEST_STACK: usize = 512;
/// Every goroutine's stack ends in this function, so a walk that reaches it went right.
const LAST_FUNCTION: &str = "runtime.goexit";
/// A goroutine that has ended stays in the list, with this as its innermost function.
const ENDED_IN: &str = "runtime.goexit1";

/// The start of the runtime's `g`.
#[derive(PartialEq)]
struct Goroutine {
    stack_end: u64,
    /// Zero while it runs.
    stack_pointer: u64,
    resumes_at: u64,
}

impl Goroutine {
    fn at(memory: &Memory, address: u64) -> Option<Self> {
        let [_, stack_end, .., stack_pointer, resumes_at, itself] = memory.words(address, 10)?[..] else { return None };
        (itself == address).then_some(Self { stack_end, stack_pointer, resumes_at })
    }
}

/// The list is the one slice among the program's variables whose elements are goroutines.
pub fn find_list(memory: &Memory, variables: Range<u64>) -> Option<u64> {
    const CHECKED: u64 = 4;
    memory.search(variables, 3, |address, slice| {
        let &[elements, length, capacity] = slice else { return None };
        if length < CHECKED || capacity < length || capacity / 4 > length || elements <= capacity {
            return None;
        }
        let first = memory.words(elements, CHECKED)?;
        first.into_iter().all(|element| Goroutine::at(memory, element).is_some()).then_some(address)
    })
}

pub fn read(memory: &Memory, functions: &mut Functions, list: u64) -> Vec<Vec<Frame>> {
    let mut stacks = Vec::new();
    let Some(&[elements, length]) = memory.words(list, 2).as_deref() else { return stacks };
    for address in memory.words(elements, length.min(MOST_GOROUTINES)).unwrap_or_default() {
        let Some(goroutine) = Goroutine::at(memory, address) else { continue };
        let Some(frames) = walk(memory, functions, &goroutine) else { continue };
        let has_ended = frames.first().is_none_or(|frame| frame.function == ENDED_IN);
        let has_stayed = Goroutine::at(memory, address) == Some(goroutine);
        if has_stayed && !has_ended {
            stacks.push(frames);
        }
    }
    stacks
}

fn walk(memory: &Memory, functions: &mut Functions, goroutine: &Goroutine) -> Option<Vec<Frame>> {
    let stack_bytes = goroutine.stack_end.checked_sub(goroutine.stack_pointer)?;
    let stack = memory.words(goroutine.stack_pointer, stack_bytes / WORD)?;
    let calls_push = functions.calls_push();
    let mut frames = Vec::new();
    let mut position = 0;
    let mut address = goroutine.resumes_at;
    while frames.len() < DEEPEST_STACK {
        let call = functions.call_before(memory, address)?;
        if call.frames.last()?.function == LAST_FUNCTION {
            return Some(frames);
        }
        frames.extend_from_slice(&call.frames);
        let frame_words = (call.frame_bytes / WORD) as usize;
        address = *stack.get(if calls_push { position + frame_words } else { position })?;
        position += frame_words + usize::from(calls_push);
    }
    None
}
