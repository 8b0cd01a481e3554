//! What a Go program's own tables say of an instruction: its function, file and line, and the size of its frame.

use std::collections::HashMap;

use super::Frame;
use super::memory::Memory;
use super::module::{Layout, Module};

/// A table does not say its length, and nearly all are short.
const TABLE_LENGTHS: [usize; 2] = [1024, 256 * 1024];
const DEEPEST_INLINING: usize = 32;
/// The numbers that the runtime gives to a function's optional tables.
const INLINING_INDEX: u64 = 2;
const INLINED_CALLS: u64 = 3;

pub struct Instruction {
    /// One for each function that was inlined here, innermost first, and then the one that holds them.
    pub frames: Vec<Frame>,
    pub frame_bytes: u64,
}

pub struct Functions {
    module: Module,
    known: HashMap<u64, Option<Instruction>>,
}

impl Functions {
    pub fn new(module: Module) -> Self {
        Self { module, known: HashMap::new() }
    }

    /// On x86-64 a call pushes its return address. On arm64 the function that was called stores it.
    pub fn calls_push(&self) -> bool {
        self.module.instruction_bytes == 1
    }

    /// The call that will return to this address.
    pub fn call_before(&mut self, memory: &Memory, address: u64) -> Option<&Instruction> {
        let address = address.checked_sub(1).filter(|address| self.module.code.contains(address))?;
        let read = || Function::holding(memory, &self.module, address)?.instruction(address);
        self.known.entry(address).or_insert_with(read).as_ref()
    }
}

/// The runtime's `_func`. Its tables are given by their offsets.
struct Function<'a> {
    memory: &'a Memory,
    module: &'a Module,
    entry: u64,
    name: u32,
    frame_sizes: u32,
    files: u32,
    lines: u32,
    unit: u32,
    inlining_index: Option<u32>,
    inlined_calls: Option<u32>,
}

impl<'a> Function<'a> {
    fn holding(memory: &'a Memory, module: &'a Module, address: u64) -> Option<Self> {
        let mut range = 0..module.function_count;
        while range.end - range.start > 1 {
            let middle = range.start.midpoint(range.end);
            let entry = memory.half_word(module.functions.wrapping_add(middle.wrapping_mul(8)))?;
            range =
                if u64::from(entry) <= address - module.code.start { middle..range.end } else { range.start..middle };
        }
        let record = memory.half_word(module.functions.wrapping_add(range.start.wrapping_mul(8)).wrapping_add(4))?;
        Self::at(memory, module, past(module.functions, record))
    }

    fn at(memory: &'a Memory, module: &'a Module, record: u64) -> Option<Self> {
        let field = |number: u64| memory.half_word(record.wrapping_add(number * 4));
        let fixed_fields = if module.layout == Layout::Go118 { 10 } else { 11 };
        let value_tables = u64::from(field(7)?);
        let other_tables = u64::from(field(fixed_fields - 1)? >> 24);
        let inlining_index = if value_tables > INLINING_INDEX { field(fixed_fields + INLINING_INDEX) } else { None };
        let inlined_calls =
            if other_tables > INLINED_CALLS { field(fixed_fields + value_tables + INLINED_CALLS) } else { None };
        Some(Self {
            memory,
            module,
            entry: past(module.code.start, field(0)?),
            name: field(1)?,
            frame_sizes: field(4)?,
            files: field(5)?,
            lines: field(6)?,
            unit: field(8)?,
            inlining_index: inlining_index.filter(|&offset| offset != 0),
            inlined_calls: inlined_calls.filter(|&offset| offset != u32::MAX),
        })
    }

    fn instruction(&self, address: u64) -> Option<Instruction> {
        let frame_bytes = self.value(self.frame_sizes, address)?.into();
        let mut frames = Vec::new();
        let mut place = address;
        while let Some((name, call_site)) = self.inlined_at(place) {
            if frames.len() == DEEPEST_INLINING {
                return None;
            }
            frames.push(self.frame(name, place)?);
            place = call_site;
        }
        frames.push(self.frame(self.name, place)?);
        Some(Instruction { frames, frame_bytes })
    }

    /// The name of the function that was inlined here, and an instruction that stands for the call to it.
    fn inlined_at(&self, address: u64) -> Option<(u32, u64)> {
        let index = u64::from(self.value(self.inlining_index?, address)?);
        let (record_bytes, name_at) = if self.module.layout == Layout::Go118 { (20, 12) } else { (16, 4) };
        let name = past(self.module.function_data, self.inlined_calls?).wrapping_add(index * record_bytes + name_at);
        Some((self.memory.half_word(name)?, past(self.entry, self.memory.half_word(name.wrapping_add(4))?)))
    }

    fn frame(&self, name: u32, address: u64) -> Option<Frame> {
        let file = u64::from(self.unit) + u64::from(self.value(self.files, address)?);
        let path_at = self.memory.half_word(self.module.units.wrapping_add(file * 4))?;
        let path = self.memory.name(past(self.module.file_names, path_at))?;
        Some(Frame {
            function: without_type_arguments(&self.memory.name(past(self.module.function_names, name))?),
            file: path.rsplit('/').next()?.to_owned(),
            line: self.value(self.lines, address)?,
        })
    }

    /// A negative one stands for none.
    fn value(&self, table: u32, address: u64) -> Option<u32> {
        let table = past(self.module.value_tables, table);
        let instruction = address.checked_sub(self.entry)? / self.module.instruction_bytes;
        let read = |length| value_in_table(&self.memory.bytes_up_to(table, length)?, instruction);
        TABLE_LENGTHS.into_iter().find_map(read)?.try_into().ok()
    }
}

/// Those of a generic function can be longer than all the rest of its name.
fn without_type_arguments(name: &str) -> String {
    let mut depth = 0_usize;
    let is_outside = |&character: &char| {
        depth += usize::from(character == '[');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(character == ']'));
        is_outside
    };
    name.chars().filter(is_outside).collect()
}

/// The offset comes from the other process, so the sum may be no address at all. Reading it then fails.
fn past(start: u64, offset: u32) -> u64 {
    start.wrapping_add(offset.into())
}

/// A table is a list of pairs: a change of the value, and the number of instructions for which the new value holds.
fn value_in_table(mut table: &[u8], instruction: u64) -> Option<i64> {
    let mut value = -1_i64;
    let mut covered = 0;
    loop {
        let change = take_number(&mut table)?;
        if change == 0 && covered > 0 {
            return None;
        }
        // The lowest bit is the sign.
        value += i64::from(change >> 1) ^ -i64::from(change & 1);
        covered += u64::from(take_number(&mut table)?);
        if instruction < covered {
            return Some(value);
        }
    }
}

/// Seven bits to a byte, lowest first.
fn take_number(bytes: &mut &[u8]) -> Option<u32> {
    let mut number = 0;
    for shift in (0..32).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_gives_each_instruction_its_value_and_ends() {
        let table = [2, 3, 0x80, 0x01, 2, 5, 1, 0];
        let values = [0, 2, 3, 4, 5, 6].map(|instruction| value_in_table(&table, instruction));
        assert_eq!(values, [Some(0), Some(0), Some(64), Some(64), Some(61), None]);
        assert_eq!(value_in_table(&[0xff; 40], 0), None);
    }
}
