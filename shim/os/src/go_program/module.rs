//! The runtime's `moduledata`, which says where a program's code, variables and tables are.

use std::ops::Range;

use super::memory::Memory;

/// As far as the last field that we need.
const WORDS: u64 = 44;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Go118,
    Go120,
}

pub struct Module {
    pub layout: Layout,
    /// The size of the smallest instruction, in which tables count.
    pub instruction_bytes: u64,
    pub function_names: u64,
    /// For each unit of compilation, the places of its files' names.
    pub units: u64,
    pub file_names: u64,
    /// The tables that give a value for each instruction of a function.
    pub value_tables: u64,
    /// It begins with an index, which is in the order of the functions' addresses.
    pub functions: u64,
    pub function_count: u64,
    pub code: Range<u64>,
    pub zeroed_variables: Range<u64>,
    /// Where the lists of inlined calls are counted from.
    pub function_data: u64,
}

impl Module {
    pub fn find(memory: &Memory) -> Option<Self> {
        memory.variables.iter().find_map(|range| memory.search(range.clone(), WORDS, |_, words| read(memory, words)))
    }
}

/// It begins with a pointer to the tables' header, and then a slice of the first table, which follows that header.
fn read(memory: &Memory, words: &[u64]) -> Option<Module> {
    let &[header, function_names, length, capacity, ..] = words else { return None };
    if !(64..=256).contains(&function_names.wrapping_sub(header)) || length != capacity || length == 0 {
        return None;
    }
    let (layout, instruction_bytes) = match memory.bytes(header, 8)?[..] {
        [0xf0, 0xff, 0xff, 0xff, 0, 0, size @ (1 | 4), 8] => (Layout::Go118, size),
        [0xf1, 0xff, 0xff, 0xff, 0, 0, size @ (1 | 4), 8] => (Layout::Go120, size),
        _ => return None,
    };
    Some(Module {
        layout,
        instruction_bytes: instruction_bytes.into(),
        function_names,
        units: words[4],
        file_names: words[7],
        value_tables: words[10],
        functions: words[13],
        function_count: words[17].checked_sub(1)?,
        code: words[22]..words[23],
        zeroed_variables: words[28]..words[29],
        function_data: words[place_of_function_data(layout, words)],
    })
}

/// Go 1.27 has the header of 1.20. It follows the address of the types with a length, and no longer with their end.
fn place_of_function_data(layout: Layout, words: &[u64]) -> usize {
    match layout {
        Layout::Go118 => 38,
        Layout::Go120 if words[38] < words[37] => 43,
        Layout::Go120 => 40,
    }
}
